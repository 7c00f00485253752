"""Jupyter notebooks."""

import json
import re
from collections.abc import Iterator
from typing import Any

from vfs_mcp import limits
from vfs_mcp.errors import Unsupported

from .layout import clean, heading

_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*+\{")
_FORMAT, _CELLS, _CELL_TYPE = (re.compile(rb'"%b"\s*+:' % key) for key in (b"nbformat", b"cells", b"cell_type"))
_COLOURS = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]")


def is_evident(data: bytes) -> bool:
    """Whether this is a JSON object with a notebook's keys. It need not be whole."""
    return bool(_OBJECT.match(data) and ((_CELLS.search(data) and _CELL_TYPE.search(data)) or _FORMAT.search(data)))


def lines(data: bytes) -> Iterator[str]:
    """Yields nothing for JSON that is not a notebook."""
    try:
        notebook = json.loads(data.decode("utf-8-sig", "replace"))
        if "nbformat" not in notebook and not _has_cells(notebook):
            return
        if "worksheets" in notebook:
            raise Unsupported("predates format 4. Save it from a current Jupyter, or read its JSON.")
        if not _list(notebook["cells"]):
            yield "(no cells)"
        for number, cell in enumerate(notebook["cells"], 1):
            yield from _cell(number, cell)
    except (ValueError, RecursionError, KeyError, TypeError, AttributeError):
        raise Unsupported('is damaged or incomplete. Read it without format "text" to see its JSON.') from None


def source_lines(cells: list[dict[str, Any]]) -> list[int]:
    """For each cell, the line of the notebook's text at which its source begins."""
    first_lines, line = [], 0  # The text leaves out the empty line above the first heading.
    for number, cell in enumerate(_list(cells), 1):
        first_lines.append(line + len(heading("")))
        line += sum(clean(part).count("\n") + 1 for part in _cell(number, cell))
    return first_lines


def _has_cells(notebook: dict[str, Any]) -> bool:
    cells = notebook.get("cells")
    return isinstance(cells, list) and any(isinstance(c, dict) and {"cell_type", "source"} <= c.keys() for c in cells)


def _cell(number: int, cell: dict[str, Any]) -> Iterator[str]:
    yield from heading(f"Cell {number} ({_text(cell['cell_type'])})")
    if source := _text(cell["source"]).rstrip("\n"):
        yield source
    outputs = (_plain(_output(output)) for output in _list(cell.get("outputs", [])))
    if shown := "\n".join(filter(None, outputs)):
        yield "### Output"
        yield _shorten(shown)


def _output(output: dict[str, Any]) -> str:
    if output["output_type"] == "stream":
        return _text(output["text"])
    if output["output_type"] == "error":
        return f"{output['ename']}: {output['evalue']}"
    data = output.get("data", {})
    text = next((_text(data[kind]) for kind in ("text/markdown", "text/plain") if kind in data), "")
    omitted = [f"[{kind} not shown]" for kind in data if kind.startswith("image/") or not text]
    return "\n".join([text, *omitted])


def _plain(text: str) -> str:
    """As a terminal leaves it: no colours, and only the last state of a progress bar."""
    shown = (line.rstrip("\r").rpartition("\r")[2] for line in _COLOURS.sub("", text).split("\n"))
    return "\n".join(shown).strip("\n")


def _shorten(text: str) -> str:
    if len(text) <= limits.NOTEBOOK_OUTPUT_CHARS:
        return text
    half = limits.NOTEBOOK_OUTPUT_CHARS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters not shown]\n{text[-half:]}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "".join(_list(value))


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError
    return value
