"""read_content: files, line ranges, definitions and outlines, a page at a time."""

from collections.abc import Iterator, Sequence

from ... import limits
from ...errors import VfsError
from ..kit.paging import Cursor
from ..kit.reply import Reply
from ..kit.tool import READS, Call, tool
from .opening import Opened, ReadContent, Target, is_notebook, open_file, open_page, pieces_of, targets_of
from .outlines import read_outlines
from .page import HINT, Mark, Page

DESCRIPTION = """
Read files, several in one call. Read little: first format "outline" (depth limits it), which lists a file's or folder's
definitions or headings; then paths like "a.py::Class.method" or "a.py:10-20", which give `12|text` lines. If you know
the name, skip the outline. A tail is start_line -50 with format "raw". With no range, text is exact. Images, audio
and "a.pdf#page=3" come as media; PDF, Office and compressed files as text; a notebook's cells with format "text".
"""


def read_content(call: Call, arguments: ReadContent) -> Reply:
    targets = targets_of(call.fs, arguments.paths)
    if arguments.format == "outline":
        return read_outlines(call, arguments, targets)
    first_path, first_piece, *numbers = Cursor.decode(arguments.cursor, arguments, 5).numbers
    mark: Mark | None = Mark(*numbers)
    form = arguments.form(has_parts=any(target.names_lines for target in targets))
    page = Page(call, form)
    far = (arguments.start_line or 0) < 0 or numbers[0] >= limits.WHOLE_READ_BYTES
    for place, name, file, last in _pieces(call, arguments, targets, (first_path, first_piece), far):
        mark = Mark() if page.texts and call.progress.overdue else page.add(name, file, mark or Mark(), last)
        if mark:
            page.reply.notes = {"next_cursor": Cursor(b"", (*place, *mark)).encode(arguments), "hint": HINT}
            break
    reply = page.reply
    failed = len(page.failures) == len(page.texts)
    # Only a page that is the whole call can say that every item failed.
    reply.is_error = failed and (len(arguments.paths) == 1 or not (arguments.cursor or reply.notes))
    if form == "numbered" and not failed:
        reply.text = "\n".join(page.texts)
    else:
        reply.text = f"[{','.join(page.failures if failed else page.texts)}]"
    return reply


def _pieces(
    call: Call, arguments: ReadContent, targets: list[Target], start: tuple[int, int], far: bool
) -> Iterator[tuple[tuple[int, int], str, Opened | VfsError, bool]]:
    """Each item from `start` on: its place, its name, its file, and whether it is the call's last.

    A place is the index of a path and of a piece. A path has several pieces if its name fits several definitions.
    """

    def opened(target: Target) -> Sequence[Opened | VfsError]:
        call.progress.check()
        as_text = arguments.format == "text" or bool(target.definition and is_notebook(target.path))
        try:
            if "#" in target.given and (picture := open_page(call, target.given, arguments)):
                return [picture]
            file = open_file(call, target.path, arguments.encoding, as_text=as_text, far=far)
            return pieces_of(target, file, arguments)
        except VfsError as error:
            return [error]

    files = call.fs.each(opened, targets[start[0] :]) if len(targets) > 1 else map(opened, targets[start[0] :])
    for index, pieces in enumerate(files, start[0]):
        name = targets[index].label(call.fs)
        done = min(start[1], len(pieces) - 1) if index == start[0] else 0
        for number, piece in enumerate(pieces[done:], done):
            yield (index, number), name, piece, index == len(targets) - 1 and number == len(pieces) - 1


TOOL = tool("read_content", "Read files", DESCRIPTION, READS, ReadContent, read_content)
