"""The cells of a Jupyter notebook, and where their sources lie in its JSON, so that an edit changes nothing else."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..content.documents import notebook
from .diffs import split_lines
from .splicing import Splice, flatten

_VALUE_START = re.compile(r"[^\s,:]")
_ESCAPED_LETTER = re.compile(r"(?<!\\)\\u(?!00[0-7]|202[89])")
# The values of these keys are the format's own words, or files in base64.
_NOT_TEXT = re.compile(r"cell_type|output_type|id|application/pdf|(?:image|audio|video)/(?!svg).*")
_DECODER = json.JSONDecoder()


class JsonText(NamedTuple):
    """A text that the notebook holds as a string, or as a list of lines."""

    source: str
    file: str  # the whole notebook, with LF line ends
    start: int  # of the source's JSON value
    end: int

    def with_source(self, source: str) -> Splice:
        """The source is written as the notebook spelled it, and each line that stays keeps its bytes."""
        file = self.file
        only_ascii = not source.isascii() and file.isascii() and _ESCAPED_LETTER.search(file) is not None
        if file[self.start] == '"':
            return Splice(self.start, self.end, json.dumps(source, ensure_ascii=only_ascii))
        old = list(_values(file, self.start))
        spelled = {value: file[start:end] for value, start, end in old}
        lines = [spelled.get(line) or json.dumps(line, ensure_ascii=only_ascii) for line in split_lines(source)]
        if not (lines and old):
            return Splice(self.start, self.end, f"[{', '.join(lines)}]")
        first, last = old[0].start, old[-1].end
        before_first = file[self.start + 1 : first] or (" " if file[self.start - 1] == " " else "")
        between = file[old[0].end : old[1].start] if len(old) > 1 else "," + before_first
        return Splice(first, last, between.join(lines))


class _Value(NamedTuple):
    value: Any
    start: int
    end: int


def cells_of(text: str) -> dict[int, JsonText]:
    """Each source by its first line in the text that a read gives. It is empty if this is not a whole notebook."""
    if not (text[:100].lstrip().startswith("{") and '"cell_type"' in text):
        return {}
    file = flatten(text)
    try:
        first_lines = notebook.source_lines(json.loads(file)["cells"])
        cells = _values(file, dict(_members(file, file.index("{")))["cells"].start)
        sources = [dict(_members(file, cell.start))["source"] for cell in cells]
        texts = (JsonText("".join(one.value), file, one.start, one.end) for one in sources)
        return dict(zip(first_lines, texts, strict=True))
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return {}


def texts_of(text: str) -> list[JsonText] | None:
    """All that a notebook says in its sources, outputs and metadata, without its structure. None for other files."""
    if not (text[:100].lstrip().startswith("{") and '"nbformat"' in text):
        return None
    file = flatten(text)
    try:
        whole = json.loads(file)
        if not {"cells", "nbformat"} <= whole.keys():
            return None
        return list(_texts_in(file, _Value(whole, file.index("{"), len(file))))
    except (ValueError, RecursionError):
        return None


def searchable_texts(data: bytes) -> list[bytes]:
    """`texts_of` for a search. It decodes only a file that may be a notebook."""
    if not (data[:100].lstrip().startswith(b"{") and b'"nbformat"' in data):
        return []
    texts = texts_of(data.decode("utf-8", "replace")) or []
    return [flatten(one.source).encode("utf-8", "surrogatepass") for one in texts]


def structure_of(text: str) -> list[Any] | None:
    """A notebook's keys, and the types of its cells and outputs. None if it does not parse."""
    found: list[Any] = []
    try:
        json.loads(text, object_hook=lambda one: found.extend([*one, one.get("cell_type"), one.get("output_type")]))
    except (ValueError, RecursionError):
        return None
    return found


def _texts_in(file: str, found: _Value) -> Iterator[JsonText]:
    value = found.value
    if isinstance(value, str) or _is_lines(value):
        yield JsonText("".join(value), file, found.start, found.end)
    elif isinstance(value, list):
        for item in _values(file, found.start):
            yield from _texts_in(file, item)
    elif isinstance(value, dict):
        for key, item in _members(file, found.start):
            if not _NOT_TEXT.fullmatch(key) and not (key == "name" and "output_type" in value):
                yield from _texts_in(file, item)


def _is_lines(value: Any) -> bool:
    """Jupyter stores a long text as the list of its lines."""
    if not (isinstance(value, list) and value and all(isinstance(item, str) for item in value)):
        return False
    return all(line.endswith("\n") for line in value[:-1])


def _members(text: str, start: int) -> Iterator[tuple[str, _Value]]:
    """The keys and values of the object that begins at `start`."""
    parts = _values(text, start)
    return ((key.value, next(parts)) for key in parts)


def _values(text: str, start: int) -> Iterator[_Value]:
    """The items of the array that begins at `start`; or an object's keys and values, in turn. The JSON is valid."""
    end = start + 1
    while (found := _VALUE_START.search(text, end)) and found[0] not in "]}":
        value, end = _DECODER.raw_decode(text, found.start())
        yield _Value(value, found.start(), end)
