"""Read `--config`."""

import logging
import os
import re
import tomllib
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..content.encoding import Encoding, detect, displayed, is_binary, unmarked_utf16
from ..errors import InvalidArgument
from ..fs.discovery import is_url
from ..fs.faults import reason
from ..settings import MountSettings, unknown_name
from .flags import HOST_PATHS, SERVER_OPTIONS

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_PATHS = ("root", *HOST_PATHS)
_OPTIONS = {flag[2:].replace("-", "_"): one for group in SERVER_OPTIONS.values() for flag, one in group.items()}
_LISTS = [name for name, option in _OPTIONS.items() if option.get("action") == "append"]
_RULES = ("deny", "protect", "unprotect")
_GUARDS = (*_RULES, "deny_secrets", "deny_operation")
_BACKSLASHES = "Write paths with /, since a backslash in double quotes starts an escape."


def read_config(file: Path, known: Collection[str]) -> dict[str, Any]:
    """Keys are spelled as flags are, with dashes or underscores. Relative paths start from the file's own folder."""
    table = _parsed(file)
    version = table.pop("version", FORMAT_VERSION)
    if type(version) is not int or version < 1:
        raise InvalidArgument(f"In '{file}': {version!r} is not a version. Write version = {FORMAT_VERSION}.")
    if version > FORMAT_VERSION:
        raise InvalidArgument(f"'{file}' has version {version}; this vfs-mcp reads {FORMAT_VERSION}. Upgrade vfs-mcp.")
    values = _values(file, table, known)
    if "mounts" in values:
        values["mounts"] = _mounts(file, values["mounts"])
    return values


def _mounts(file: Path, tables: Any) -> dict[str, dict[str, Any]]:
    """A mount is a table, or only its root."""
    if not isinstance(tables, dict) or not tables:
        raise InvalidArgument(f"In '{file}': write each mount as a table, [mounts.NAME], with a root.")
    mounts = {}
    for name, value in tables.items():
        table = value if isinstance(value, dict) else {"root": value}
        try:
            mounts[name] = _values(file, table, MountSettings.model_fields)
        except InvalidArgument as error:
            raise InvalidArgument(f"{error} (It is under [mounts.{name}].)") from None
    return mounts


def _values(file: Path, table: dict[str, Any], known: Collection[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in known:
            raise InvalidArgument(f"In '{file}': {unknown_name('key', key, known)}")
        if name in values:
            raise InvalidArgument(f"'{file}' sets {name} twice. Remove one.")
        if name in _LISTS and isinstance(value, str):
            value = [value]
        if name in (*_PATHS, *_RULES) and re.search(r"[\x00-\x1f]", "".join(map(str, _each(value)))):
            raise InvalidArgument(f"In '{file}': {key} holds a control character. {_BACKSLASHES}")  # As "build\new".
        if name in _PATHS:
            if not all(one and isinstance(one, str) for one in (_each(value) if name in _LISTS else [value])):
                raise InvalidArgument(f"In '{file}': {key} must be a path, in quotes.")
            paths = [one if is_url(one) else str(file.parent / os.path.expanduser(one)) for one in _each(value)]
            value = paths if name in _LISTS else paths[0]
        if name in ("storage_options", "metadata"):
            _refuse_misplaced_rules(file, name, value)
        values[name] = value
    return values


def _refuse_misplaced_rules(file: Path, where: str, table: Any) -> None:
    """TOML gives every later key to the last table. Some tables take any key, so a rule there would guard nothing."""
    for key, value in table.items() if isinstance(table, dict) else ():
        guards = (*_GUARDS, "read_only", "draft", "tools") if where == "storage_options" else _GUARDS
        if key.replace("-", "_") in guards:
            raise InvalidArgument(f"In '{file}': {key} has no effect under [{where}]. Move it above the first [table].")
        _refuse_misplaced_rules(file, f"{where}.{key}", value)


def _parsed(file: Path) -> dict[str, Any]:
    try:
        data = file.read_bytes()
    except OSError as error:
        raise InvalidArgument(f"The config file '{file}' cannot be read: {reason(error)}. Check --config.") from None
    codec = unmarked_utf16(data) if is_binary(data) else None
    encoding = Encoding(codec) if codec else detect(data)
    text = encoding.decode_file(data)
    if displayed(text) != text:  # a rule with a damaged letter would quietly match nothing
        raise InvalidArgument(f"The config file '{file}' mixes encodings. Save it as UTF-8.")
    text = text if "\n" in text else text.replace("\r", "\n")
    table = _table(file, text)
    if encoding.guessed:
        # With a mark before each guessed character, a value differs just if it holds one. A comment does no harm.
        marked = _table(file, re.sub(r"(?=[^\x00-\x7f])", "?", text))
        unsure = [key for key in table if table[key] != marked.get(key)]
        if keys := [key for key in unsure if key != "metadata"]:
            raise InvalidArgument(
                f"The config file '{file}' is not UTF-8, and {keys[0]} holds a character outside ASCII. Its encoding "
                f"can only be guessed ({encoding.label}), and a wrong guess would name other files. Save it as UTF-8."
            )
        if unsure:
            log.warning("The config file '%s' is read as %s, which is a guess. Save it as UTF-8.", file, encoding.label)
    return table


def _table(file: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InvalidArgument(f"The config file '{file}' is not valid TOML: {error}. {_advice(text, error)}") from None
    except RecursionError:
        raise InvalidArgument(f"The config file '{file}' is nested too deeply. Flatten it.") from None


def _advice(text: str, error: Exception) -> str:
    """Point out a character that is easy to overlook. The line itself is not shown: it may hold a secret."""
    line = ""
    if position := re.search(r"line (\d+), column (\d+)", str(error)):
        row, column = int(position[1]), int(position[2])
        line = "".join(text.split("\n")[row - 1 : row])
        if not (char := line[column - 1 : column]).isascii():
            return f"Replace the {unicodedata.name(char, 'character').lower()} there with plain ASCII."
    if line.startswith("```"):
        return "Remove the Markdown fence around it."
    return _BACKSLASHES if "\\" in line else "Fix that line."


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
