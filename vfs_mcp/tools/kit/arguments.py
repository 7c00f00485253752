"""Arguments as clients really send them, and schemas that strict clients accept.

A strict client makes every property required, so its model has to send something for each. For an optional argument,
`0` and `""` therefore mean "not given", unless the argument is one of `_BLANK_HAS_MEANING`. The forms that models know
from other file tools are accepted too, and are not listed in the schemas.
"""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import Field, model_validator

from ... import limits
from ...errors import BadEncoding, InvalidArgument, TooLarge
from ...metadata import Model
from ...settings import similar_name, validated

T = TypeVar("T")
Batch = Annotated[list[T], Field(min_length=1)]
Line = Annotated[int, Field(ge=1)]

_BLANK_HAS_MEANING = ("context_lines", "new_string", "replace_content")
_SCHEMA_KEYS = ("type", "description", "enum", "default", "required", "minItems", "minimum", "maximum")
_MEANT_AS_JSON = re.compile(r"""\s*\[\s*["'{]""")
_HASHES = ("expectedContentHash", "expectedContentHashes", "expected_content_hash")

_Names = dict[str, tuple[str, ...]]
# For each tool, the other names that it accepts. Each stands for the first of its arguments that the tool has.
_ALL_TOOLS = {"file_path": ("path", "paths"), "path": ("paths",), "sha256": _HASHES}
_OTHER_NAMES: dict[str, _Names] = {
    "search_files": _ALL_TOOLS
    | {"pattern": ("regex",), "query": ("regex",), "glob": ("file_pattern",), "include": ("file_pattern",)},
    "list_files": _ALL_TOOLS | {"pattern": ("file_pattern",), "glob": ("file_pattern",)},
    "edit_file": _ALL_TOOLS
    | {"old_str": ("old_string",), "new_str": ("new_string",), "oldText": ("old_string",), "newText": ("new_string",)}
    | {"edits": ("changes",), "dryRun": ("dry_run",)},
}

# Names that are refused, and the arguments that they usually mean. Spelling alone would often suggest the opposite.
_USUALLY_MEANS = {
    "include includes glob globs include_pattern include_patterns file_glob type extension": "file_pattern",
    "exclude_pattern exclude_patterns excludes ignore": "exclude",
    "pattern search_pattern query search find text old old_text old_str old_string search_string search_text": (
        "old_string regex search operations content file_pattern"
    ),
    "replacement replace replace_with new new_text new_str new_string replace_string": "new_string replace operations",
    "content contents file_text data body": "content new_string patch",
    "diff diffs input patch_text": "patch",
    "file files file_paths filename filepath target_file dir directory folder root": "path paths",
    "src from source_path old_path path1 file1 left a": "source old",
    "dest dst to target destination_path new_path path2 file2 right b": "destination new",
    "case_sensitive case_insensitive -i": "ignore_case",
    "context before after -a -b -c": "context_lines",
    "regex is_regex regexp": "use_regex",
    "fixed_strings": "literal",
    "depth": "max_depth",
    "output_mode": "output",
    "max_results head_limit max_count": "limit",
    "line line_number insert_line start from_line view_range range lines offset": "start_line",
    "end to_line": "end_line",
    "occurrence": "match_occurrence",
    "all global": "replace_all",
    "change_id": "id",
}


class Arguments(Model):
    @model_validator(mode="before")
    @classmethod
    def _as_sent(cls, given: Any) -> Any:
        given = _parsed(given)
        if not isinstance(given, dict):
            return given
        kinds, values = _kinds(cls), {}
        for name, value in given.items():
            # Some clients send null for what they leave out.
            if value is not None or name not in kinds:
                values[name] = _as_meant(cls, name, kinds[name], value) if name in kinds else value
                _check_unicode(name, values[name])
        return values


@cache
def _kinds(model: type[Arguments]) -> dict[str, Any]:
    """The plain type of each field, such as `list` or `int`."""
    kinds = {name: _without_none(field.annotation) for name, field in model.model_fields.items()}
    return {name: int if kind == Line else get_origin(kind) or kind for name, kind in kinds.items()}


@cache
def _item_models(model: type[Arguments]) -> dict[str, type[Arguments]]:
    """For each field that is a list of objects."""
    lists = (name for name, kind in _kinds(model).items() if kind is list)
    items = {name: get_args(_without_none(model.model_fields[name].annotation))[0] for name in lists}
    return {name: item for name, item in items.items() if isinstance(item, type) and issubclass(item, Arguments)}


def flat_schema(model: type[Arguments]) -> dict[str, Any]:
    """One type for each property, with no `$ref` and no union.

    It never says `additionalProperties: false`, which crashes google-genai. Unknown arguments are refused all the same.
    """
    whole = model.model_json_schema()

    def flatten(schema: dict[str, Any]) -> dict[str, Any]:
        if "anyOf" in schema:  # The only union that we use is `X | None`.
            schema = schema["anyOf"][0] | schema
        if "$ref" in schema:
            schema = whole["$defs"][schema["$ref"].rpartition("/")[2]] | schema
        flat = {key: schema[key] for key in _SCHEMA_KEYS if schema.get(key) not in (None, [], {})}
        if "properties" in schema:
            flat["properties"] = {name: flatten(one) for name, one in schema["properties"].items()}
            for name in flat["properties"].keys() - schema.get("required", ()):
                _admit_blank(flat["properties"][name])
        for key in ("items", "additionalProperties"):
            if schema.get(key):
                flat[key] = flatten(schema[key])
        return flat

    return flatten(whole)


def _parsed(value: Any) -> Any:
    """Some clients send arrays and objects as JSON strings."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _as_list(value: Any) -> Any:
    """One value stands for a list of one. A broken JSON array is left as it is, to be refused."""
    if isinstance(value, list) or value is None:
        return value
    if value == "":
        return []
    if isinstance(found := _parsed(value), list):
        return found
    return value if isinstance(value, str) and _MEANT_AS_JSON.match(value) else [value]


def _as_meant(model: type[Arguments], name: str, kind: Any, value: Any) -> Any:
    if kind is list:
        value = _as_list(value)
        if isinstance(value, list) and len(value) > limits.BATCH_ITEMS:
            raise TooLarge(f"'{name}' has {len(value):,} items; a call takes {limits.BATCH_ITEMS:,}. Split it.")
        return value
    if kind is int and isinstance(value, bool):
        raise ValueError(f"'{name}' takes a number, not true or false")
    is_blank = value == "" or (kind is int and value in (0, "0"))
    if is_blank and name not in _BLANK_HAS_MEANING and not model.model_fields[name].is_required():
        return model.model_fields[name].default
    return _parsed(value) if kind is dict else value


def _admit_blank(schema: dict[str, Any]) -> None:
    """Let an optional property be `0` or `[]`. Its other bounds are checked when it arrives."""
    schema.pop("minItems", None)
    if schema.get("minimum") == 1:
        del schema["minimum"]


def _without_none(kind: Any) -> Any:
    return get_args(kind)[0] if type(None) in get_args(kind) else kind


def _check_unicode(name: str, value: Any) -> None:
    for text in [name, *value] if isinstance(value, list | dict) else [name, value]:
        if isinstance(text, str) and not text.isascii():
            try:
                text.encode()
            except UnicodeEncodeError:
                why = "holds half of a surrogate pair, which is no character"
                raise BadEncoding(f"'{name[:40]}' {why}. Remove it.") from None


class _LineWindow(Arguments):
    """The ways to ask `read_content` for lines, beside its own."""

    start_line: int | None = None
    offset: int | None = None
    limit: Line | None = None
    head: Line | None = None
    tail: Line | None = None


def standard_form(tool: str, model: type[Arguments], given: dict[str, Any]) -> dict[str, Any]:
    """A call's arguments under the names that the tool's schema lists."""
    names, listed = _OTHER_NAMES.get(tool, _ALL_TOOLS), _kinds(model).keys()
    values = given if given.keys() <= listed else _renamed(given, model, names)
    if tool == "read_content" and not values.keys() <= listed:
        values = _with_line_range(values)
    for name in _item_models(model):
        values = _with_items(values, model, name, names)
    return values


def meant_name(name: str, known: Collection[str]) -> str | None:
    """The argument that an unknown name probably meant."""
    plain = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    usual = [
        meant for names, meanings in _USUALLY_MEANS.items() if plain in names.split() for meant in meanings.split()
    ]
    if found := next((one for one in (plain, *usual) if one in known), None):
        return found
    # A name that we know to mean something else is no misspelling, and nor is one that begins with another letter.
    return None if usual else similar_name(plain, [one for one in known if one[0] == plain[:1]])


def _renamed(given: dict[str, Any], model: type[Arguments], names: _Names) -> dict[str, Any]:
    values, fields = dict(given), model.model_fields
    for other in [name for name in given if name in names and name not in fields]:
        if name := next((one for one in names[other] if one in fields), None):
            _put(values, name, other, values.pop(other))
    return values


def _put(values: dict[str, Any], name: str, other_name: str, value: Any) -> None:
    if values.get(name) in (None, ""):
        if value is not None:
            values[name] = value
    elif value not in (None, "", values[name]):
        raise InvalidArgument(f"'{other_name}' is another way to give '{name}', and the two differ. Pass one.")


def _with_items(values: dict[str, Any], model: type[Arguments], list_name: str, names: _Names) -> dict[str, Any]:
    """One item's keys at the top level stand for a list of that item. Beside a list, `path` is each item's path."""
    item_model = _item_models(model)[list_name]
    own = {name: value for name, value in values.items() if name in model.model_fields}
    loose = _renamed({name: value for name, value in values.items() if name not in own}, item_model, names)
    items = _as_list(own.get(list_name))
    if items is None and loose.keys() & item_model.model_fields.keys():
        for name in loose.keys() - item_model.model_fields.keys():
            if not meant_name(name, item_model.model_fields):
                own[name] = loose.pop(name)  # It is refused there, with a hint from the top level's names.
        return own | {list_name: [loose]}
    if not isinstance(items, list) or len(items) > limits.BATCH_ITEMS:
        return values
    shared = {"path": loose.pop("path")} if "path" in loose and "path" in item_model.model_fields else {}
    items = [
        shared | _renamed(item, item_model, names) if isinstance(item, dict) else item for item in map(_parsed, items)
    ]
    return own | loose | {list_name: items}


def _with_line_range(values: dict[str, Any]) -> dict[str, Any]:
    asked = {name: value for name, value in values.items() if name in _LineWindow.model_fields}
    window = validated(_LineWindow, asked, "argument")
    if sum(map(bool, (window.offset or window.limit, window.head, window.tail))) > 1:
        raise InvalidArgument("Give one of head, tail, or offset with limit. For both ends of a file, make two calls.")
    values = {name: value for name, value in values.items() if name not in asked} | {"start_line": window.start_line}
    _put(values, "start_line", "offset", window.offset)
    if window.tail:
        _put(values, "start_line", "tail", -window.tail)
    if window.head:
        _put(values, "start_line", "head", 1)
    if count := window.head or window.limit:
        first = values["start_line"] or 1
        last = first + count - 1
        _put(values, "end_line", "head" if window.head else "limit", min(last, -1) if first < 0 else last)
    return values
