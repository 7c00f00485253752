"""The command file: the `tools` list of Docker's MCP catalogue, plus `sandbox` and `timeout`."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import yaml
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from pydantic import BaseModel, BeforeValidator, Field
from referencing.jsonschema import DRAFT202012

from .. import limits
from ..errors import InvalidArgument, TooLarge
from ..settings import validated

_PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}")
_RAW = "raw"
FORMAT_VERSION = 1
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_UNIONS = ("anyOf", "oneOf", "allOf")
_SHOWN_CHARS = 300


class Template(NamedTuple):
    """A word of a `command`. It is parsed once, at start, so that an argument's text is never expanded."""

    pieces: list[str]  # literal text at even indexes, parameter names at odd ones
    spreads: bool = False  # It is one parameter, which gives any number of words.

    def fill(self, values: Mapping[str, Any]) -> list[str]:
        if not self.spreads:  # It gives one word, even an empty one, so that the words after it keep their places.
            known = {**values, _RAW: values}
            return ["".join(_text(known.get(piece, "")) if i % 2 else piece for i, piece in enumerate(self.pieces))]
        value = values.get(name := self.pieces[1], [])
        if not isinstance(value, str):
            return [_text(item) for item in (value if isinstance(value, list) else [value])]
        try:
            return shlex.split(value)
        except ValueError as error:
            raise InvalidArgument(
                f"`{name}` cannot be split into words: {str(error).lower()}. Quote it as you would for a shell."
            ) from None


def parse_template(word: str, parameters: Collection[str]) -> Template:
    pieces = _PLACEHOLDER.split(word)
    if any("{{" in literal for literal in pieces[::2]):
        raise InvalidArgument(f"{word!r} opens a placeholder that it does not close. Write it as {{{{name}}}}.")
    alone = pieces[::2] == ["", ""]
    for i in range(1, len(pieces), 2):
        name, *filters = (part.strip() for part in pieces[i].split("|"))
        for unknown in filters:
            if unknown not in ("safe", "into"):
                raise InvalidArgument(f"{word!r} uses the unknown filter `{unknown}`. Use `safe`, `into` or none.")
        if name == _RAW and name in parameters:
            raise InvalidArgument("{{raw}} means all the arguments as JSON. Rename the parameter `raw`.")
        if name != _RAW and name not in parameters:
            raise InvalidArgument(f"{word!r} names no parameter. Add `{name}` to `parameters.properties`.")
        if "into" in filters and (name == _RAW or not alone):
            raise InvalidArgument(f"{word!r} cannot be spread. `into` takes one parameter, as a word of its own.")
        pieces[i] = name
        if "into" in filters or (alone and name == "args"):
            return Template(pieces, spreads=True)
    return Template(pieces)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _quoted(value: Any) -> str:
    if not isinstance(value, str):  # YAML has already turned 010 into 8 and `no` into false
        raise ValueError("it is not a string. Put it in quotes")
    if re.search("[\0\ud800-\udfff]", value):  # YAML's escapes can spell these
        raise ValueError("it holds a NUL or a lone surrogate. Remove that")
    return value


class _File(BaseModel, strict=True, extra="forbid"):
    version: int = Field(FORMAT_VERSION, ge=1)
    tools: list[Any]
    # Docker's files carry these, and an entry's `source`, for people to read; they change nothing about a run.
    name: Any = None
    description: Any = None


class _Sandbox(BaseModel, strict=True, extra="forbid"):
    command: list[Annotated[str, BeforeValidator(_quoted)]] = []


class _Container(_Sandbox):
    image: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:/@-]*$")  # written out, since a model may not choose it


class CommandEntry(BaseModel, strict=True, extra="forbid"):
    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")  # what every model API takes as a tool's name
    description: Annotated[str, BeforeValidator(_quoted)]
    parameters: Any = {"type": "object", "properties": {}}
    sandbox: _Sandbox | None = None
    container: _Container | None = None
    timeout: float = Field(limits.COMMAND_SECONDS, gt=0, le=limits.COMMAND_MAX_SECONDS)
    source: Any = None
    _command: list[Template]

    @property
    def image(self) -> str | None:
        return self.container.image if self.container else None

    @property
    def program(self) -> str:
        """The program of a `sandbox` entry."""
        return self._command[0].fill({})[0]

    def argv(self, arguments: Mapping[str, Any]) -> list[str]:
        """Check a call's arguments and fill the command with them."""
        values = check_arguments(self.parameters, arguments)
        return [word for template in self._command for word in template.fill(values)]


def load_entries(path: Path) -> list[CommandEntry]:
    """Read a command file. Any fault in it is an `InvalidArgument` that names the file, the entry and the fix."""
    entries: dict[str, CommandEntry] = {}
    place = f"Command file {path}"
    try:
        for number, tool in enumerate(_tools(_read(path)), 1):
            label = repr(tool["name"]) if isinstance(tool, dict) and "name" in tool else number
            place = f"Command file {path}, entry {label}"
            entry = _entry(tool)
            if entries.setdefault(entry.name, entry) is not entry:
                raise InvalidArgument("an earlier entry has this name. Rename one of them.")
    except InvalidArgument as error:
        raise InvalidArgument(f"{place}: {error}") from None
    return list(entries.values())


def _read(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())  # given bytes, YAML goes by the BOM
    except OSError as error:
        raise InvalidArgument(f"it cannot be read ({error.strerror}). Check the path.") from None
    except yaml.reader.ReaderError:
        raise InvalidArgument("it is not text that YAML allows. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        place = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = ' Put placeholders in quotes: "{{args}}".' if "unhashable" in str(error.problem) else ""
        raise InvalidArgument(f"invalid YAML{place}: {error.problem}.{hint}") from None
    except (ValueError, RecursionError) as error:  # such as a date with month 13
        raise InvalidArgument(f"invalid YAML: {error}.") from None


def _tools(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        raise InvalidArgument("it must be a mapping with a `tools` list.")
    version = document.get("version", FORMAT_VERSION)
    if type(version) is int and version > FORMAT_VERSION:
        raise InvalidArgument(f"it has version {version}, and this release reads {FORMAT_VERSION}. Upgrade vfs-mcp.")
    return validated(_File, document, "key").tools


def _entry(tool: Any) -> CommandEntry:
    if not isinstance(tool, dict):
        raise InvalidArgument("an entry must be a mapping, with a `name`.")
    entry = validated(CommandEntry, tool, "key")
    if not entry.description.strip() or len(entry.description.encode()) > limits.COMMAND_DESCRIPTION_BYTES:
        most = limits.in_words(limits.COMMAND_DESCRIPTION_BYTES)
        raise InvalidArgument(f"`description` must tell the model what the tool does, in at most {most}.")
    if not (section := entry.sandbox or entry.container) or (entry.sandbox and entry.container):
        raise InvalidArgument("give exactly one of `sandbox` and `container`.")
    check_schema(entry.parameters)
    words = section.command
    if entry.sandbox and (not words or not words[0] or "{{" in words[0]):
        raise InvalidArgument("`command` must start with a program's name, written out: a model may not choose it.")
    entry._command = [parse_template(word, entry.parameters.get("properties", {})) for word in words]
    return entry


def check_schema(schema: Any) -> None:
    """Refuse what is not a flat object schema. It is published as given, and many clients take nothing else."""
    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise InvalidArgument("`parameters` must be a JSON Schema with `type: object`.")
    if not _is_json(schema):
        raise InvalidArgument("`parameters` is not JSON. Quote dates, and names such as `on`, `no` or `1`.")
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise InvalidArgument(f"`parameters` is not valid JSON Schema at {error.json_path}: {error.message}.") from None
    for part in _parts(schema):
        # With no references, and no inner part in another dialect, validation has nothing to fetch.
        for key in _REFERENCES:
            if key in part:
                raise InvalidArgument(f"`parameters` uses {key}, which many clients reject. Write that schema inline.")
        if part is not schema and "$schema" in part:
            raise InvalidArgument("`parameters` has an inner $schema. Remove it.")
        if any(key in part for key in _UNIONS) or isinstance(part.get("type"), list):
            raise InvalidArgument(
                "`parameters` uses a union (anyOf, oneOf, allOf or a list of types), which many clients reject. "
                "Give each parameter one type."
            )
    properties = schema.get("properties", {})
    for name, part in properties.items():
        if not isinstance(part, dict) or "type" not in part:
            raise InvalidArgument(f"parameter `{name}` has no type. Add one, such as `type: string`.")
        if part.get("default") is not None and (problem := _problem(part, part["default"])):
            raise InvalidArgument(f"the default of `{name}` does not fit its schema: {problem}.")
    for name in schema.get("required", ()):
        if name not in properties:
            raise InvalidArgument(f"`required` names `{name}`, which is not in `properties`. Add it there.")


def check_arguments(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, decoded and with defaults. Models send null for what they mean to leave out."""
    properties = schema.get("properties", {})
    if unknown := [name for name in arguments if name not in properties]:
        raise InvalidArgument(
            f"Unknown argument {_short(', '.join(map(repr, unknown)))}. "
            f"This tool takes {', '.join(properties) or 'no arguments'}."
        )
    values = {}
    for name, part in properties.items():
        value = part.get("default") if arguments.get(name) is None else arguments[name]
        if value is not None:
            values[name] = _decoded(value, part["type"])
    # The size is checked first, because the schema's patterns can take very long on a large value.
    if sum(_checked_size(name, value) for name, value in values.items()) > limits.COMMAND_ARGUMENT_BYTES:
        raise TooLarge(f"The arguments exceed {limits.in_words(limits.COMMAND_ARGUMENT_BYTES)}. Send less.")
    if problem := _problem(schema, values):
        raise InvalidArgument(f"Invalid arguments: {problem}.")
    return values


def _decoded(value: Any, kind: str) -> Any:
    if isinstance(value, str) and kind != "string":
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return value
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)  # JSON Schema calls 3.0 an integer; programs do not
    return value


def _checked_size(name: str, value: Any) -> int:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
        size = len(text.encode())
    except UnicodeEncodeError:
        raise InvalidArgument(f"`{name}` holds a lone surrogate. Send valid Unicode.") from None
    except (ValueError, RecursionError):
        raise InvalidArgument(f"`{name}` holds NaN or Infinity, or is nested too deeply. Send plain JSON.") from None
    if "\\u0000" in text.replace("\\\\", ""):
        raise InvalidArgument(f"`{name}` holds a NUL character, which no program can be given. Remove it.")
    return size


def _problem(schema: Mapping[str, Any], value: Any) -> str | None:
    error = best_match(Draft202012Validator(schema).iter_errors(value))
    if error is None:
        return None
    place = ".".join(map(str, error.absolute_path))
    return _short(f"`{place}`: {error.message}" if place else error.message)


def _short(text: str) -> str:
    """Cut the middle: jsonschema quotes the value first and gives the reason last."""
    half = _SHOWN_CHARS // 2
    return text if len(text) <= _SHOWN_CHARS else f"{text[:half]}…{text[-half:]}"


def _is_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value, ensure_ascii=False, allow_nan=False).encode()) == value)
    except (TypeError, ValueError, RecursionError):
        return False


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema and those inside it. Not every mapping is one: a parameter may be called `oneOf`."""
    if isinstance(schema, dict):
        yield schema
        for inner in DRAFT202012.subresources_of(schema):
            yield from _parts(inner)
