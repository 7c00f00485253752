"""Read `--config`."""

import os
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..errors import InvalidArgument
from ..fs.discovery import is_url
from ..fs.faults import reason
from ..settings import unknown_name
from ..text.encoding import Encoding, detect, displayed, unmarked_utf16

FORMAT_VERSION = 1
_HOST_PATHS = ("root", "load", "history", "audit_log", "commands")


def read_config(file: Path, known: Collection[str]) -> dict[str, Any]:
    """Keys are spelled as flags are, with dashes or underscores. Relative paths start from the file's own folder."""
    table = _parsed(file)
    version = table.pop("version", FORMAT_VERSION)
    if type(version) is not int or version != FORMAT_VERSION:
        raise InvalidArgument(
            f"'{file}' has version {version!r}; this vfs-mcp reads {FORMAT_VERSION}. Upgrade vfs-mcp."
        )
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in known:
            raise InvalidArgument(f"In '{file}': {unknown_name('key', key, known)}")
        if name in values:
            raise InvalidArgument(f"'{file}' sets {name} twice. Remove one.")
        if name in _HOST_PATHS:
            if not isinstance(value, str) or not value or "\0" in value:
                raise InvalidArgument(f"In '{file}': {key} must be a path, in quotes.")
            value = value if is_url(value) else str(file.parent / os.path.expanduser(value))
        values[name] = value
    return values


def _parsed(file: Path) -> dict[str, Any]:
    try:
        data = file.read_bytes()
    except OSError as error:
        raise InvalidArgument(f"The config file '{file}' cannot be read: {reason(error)}. Check --config.") from None
    encoding = Encoding(codec) if (codec := unmarked_utf16(data)) and not detect(data).bom else detect(data)
    text = encoding.decode(data[len(encoding.bom) :])
    if displayed(text) != text:  # a rule with a damaged letter would quietly match nothing
        raise InvalidArgument(f"The config file '{file}' mixes encodings. Save it as UTF-8.")
    try:
        return tomllib.loads(text if "\n" in text else text.replace("\r", "\n"))
    except tomllib.TOMLDecodeError as error:
        raise InvalidArgument(f"The config file '{file}' is not valid TOML: {error}. Fix that line.") from None
