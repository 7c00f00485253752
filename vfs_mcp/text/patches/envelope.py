"""Read the form that lies between `*** Begin Patch` and `*** End Patch`."""

import re

from .model import (
    ADDED,
    CONTEXT,
    NOT_A_HUNK_LINE,
    FilePatch,
    Hunk,
    HunkLine,
    PatchLines,
    hunk_lines,
    is_bullet,
    is_hunk_line,
    without_last_blanks,
)

_BEGIN, _END, _END_OF_FILE, _MOVE = "*** Begin Patch", "*** End Patch", "*** End of File", "*** Move to:"
_MARKER = re.compile(
    r"\s*\*{3}\s*(?:(Begin Patch|End Patch|End of File)[\s*]*|((?:Add|Delete|Update) File:|Move to:)(.*))"
)
_FILE = re.compile(r"\*\*\* (Add|Delete|Update) File:(.+)")
_QUOTES_A_PATCH = re.compile(r"[ +-](?:\*\*\* Begin Patch|@@)|[+-]\*\*\* ")
_NUMBERS = re.compile(r"-(\d{1,12})(,\d+)? \+\d+(?:,\d+)? @@")


def marker_of(line: str) -> str | None:
    """A `***` marker, without the white space round its parts."""
    found = _MARKER.fullmatch(line)
    return found and "*** " + "".join(part.strip() for part in found.groups(""))


def parse_envelope(lines: PatchLines) -> list[FilePatch]:
    _tidy_markers(lines)
    while lines.peek() != _BEGIN:
        if not lines or marker_of(lines.peek()):
            raise lines.malformed(f"this form must start with '{_BEGIN}'.")
        lines.take()
    patches = []
    while lines:  # Several such patches may follow one another, with prose or a shell's here-document round them.
        if (line := lines.take()) == _BEGIN:
            patches += _files(lines)
        elif (
            line not in (_END, "---") and (marker_of(line) or line.startswith(("@@", "+", "-"))) and not is_bullet(line)
        ):
            raise lines.malformed(f"it comes after '{_END}'.", lines.taken)
    if not patches:
        raise lines.malformed("the patch names no file.")
    return patches


def _tidy_markers(lines: PatchLines) -> None:
    """In a patch to a text about patches, a marker after one space is a context line."""
    markers = list(map(marker_of, lines.all))
    later = lines.all[markers.index(_BEGIN) + 1 :] if _BEGIN in markers else []
    is_nested = markers.count(_END) > max(markers.count(_BEGIN), 1) or any(map(_QUOTES_A_PATCH.match, later))
    has_context_markers = is_nested and _BEGIN in lines.all and _END in lines.all
    for number, (line, marker) in enumerate(zip(lines.all, markers, strict=True)):
        if marker and not (has_context_markers and line.startswith(" *")):
            lines.all[number] = marker


def _files(lines: PatchLines) -> list[FilePatch]:
    patches = []
    while (line := marker_of(lines.peek()) or lines.peek().strip()) != _END:
        if not lines:
            raise lines.malformed(f"the patch was cut short, since '{_END}' is missing. Send all of it.")
        if found := _FILE.fullmatch(line):
            lines.take()
            patches.append(_file(lines, *found.groups()))
        elif line:
            raise lines.malformed("expected '*** Add File:', '*** Update File:' or '*** Delete File:', with a path.")
        else:
            lines.take()
    lines.take()
    return patches


def _file(lines: PatchLines, verb: str, path: str) -> FilePatch:
    header = lines.taken
    if verb == "Delete":
        return FilePatch(path, None, is_unified=False)
    if verb == "Add":
        body = _body(lines)
        # An empty line in the middle can only be an added one whose + was left out.
        if bad := next((n for n, line in enumerate(body, 1) if line.mark != ADDED and line[:2] != (CONTEXT, "")), None):
            raise lines.malformed("each line of a new file must begin with +.", header + bad)
        added = [line._replace(mark=ADDED) for line in body]
        return FilePatch(None, path, [Hunk(header, added)] if added else [], is_unified=False)
    new_path = lines.take().removeprefix(_MOVE).strip() if lines.peek().startswith(_MOVE) else path
    hunks = []
    while lines and not lines.peek().startswith("*** "):
        if hunk := _hunk(lines):
            hunks.append(hunk)
    if lines and (not new_path or (not hunks and new_path == path)):
        raise lines.malformed("this update has no hunk, and moves the file nowhere.", header)
    return FilePatch(path, new_path, hunks, is_unified=False)


def _hunk(lines: PatchLines) -> Hunk | None:
    hunk, start = Hunk(lines.taken + 1, needs_headings=True), None
    while lines.peek().startswith("@@"):
        heading = lines.take()[2:].strip()
        if numbers := _NUMBERS.match(heading):
            start = int(numbers[1]) + (numbers[2] == ",0")
            if hint := heading[numbers.end() :].strip():  # As in a unified diff, this is only a hint.
                hunk.headings, hunk.needs_headings = [hint], False
        elif heading := heading.removesuffix("@@").strip():
            hunk.headings.append(heading)
    hunk.old_start, hunk.lines = start, _body(lines)
    if lines.peek() == _END_OF_FILE:
        hunk.is_last = bool(lines.take())
    return hunk if hunk.lines else None


def _body(lines: PatchLines) -> list[HunkLine]:
    """The lines up to the next header."""
    body = []
    while lines and not lines.peek().startswith(("@@", "*** ")):
        if not is_hunk_line(lines.peek()):
            raise lines.malformed(NOT_A_HUNK_LINE)
        body.append(lines.take())
    return hunk_lines(without_last_blanks(body))
