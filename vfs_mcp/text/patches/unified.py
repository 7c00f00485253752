"""Read a unified diff's files. Text before and between them, such as a commit message, is passed over."""

import codecs
import re
from itertools import accumulate, takewhile

from ...errors import Unsupported
from .envelope import marker_of
from .model import (
    ADDED,
    CONTEXT,
    NOT_A_HUNK_LINE,
    REMOVED,
    FilePatch,
    Hunk,
    PatchLines,
    hunk_lines,
    is_bullet,
    is_hunk_line,
    without_last_blanks,
)

_GIT_FIELD = re.compile(
    r"((?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)|(?:dis)?similarity index|index) (.+)"
)
_EMPTY_FILE_IDS = ("e69de29", "473a0f4")  # git's names for no bytes, by SHA-1 and by SHA-256
_FILE_KIND, _PLAIN_FILE = 0o170000, 0o100000
_GIT = "diff --git "
_CUT_SHORT = "the patch was cut short here. Send all of it."
_HEADER = re.compile(r"@@ *-(\d{1,12})(?:,(\d{1,12}))? +\+\d{1,12}(?:,(\d{1,12}))? *@@(.*)")
# Nothing after one of these can be a part of the hunk above it.
_BOUNDARY = re.compile(
    r"@@|```|~~~|diff |Index: |={10}|Only in |Common subdirectories|Binary files |\*\*\*|(?:commit|From) [0-9a-f]{7}"
)
_GIT_SIGNATURE = re.compile(r"-- ?\n\d+\.\d+")  # `git format-patch` ends each commit with this and its version.
_RULE = re.compile(r"-- ?|-{3,}")  # It stands above a mail's signature, or between paragraphs.

Counts = tuple[int, int]  # of old and of new lines
_QUOTED = r'"(?:[^"\\]|\\[0-3][0-7][0-7]|\\["\\abfnrtv])*"'
# `diff -N` and Subversion mark a missing file so.
_MISSING = re.compile(r"(?:1970-01-01|1969-12-31) \d\d:(?:00|15|30|45):00|Jan +0?1 00:00:00 1970|\t\(nonexistent\)")
_BITBUCKET_PREFIX = re.compile(r"^(?:(src)|dst)://")
_DATE = re.compile(r"\t.*| +\d{4}-\d\d-\d\d \d\d:\d\d:\d\d.*")
_GIT_PREFIXES = {("a/", "b/"), ("b/", "a/"), ("i/", "w/"), ("c/", "w/"), ("c/", "i/"), ("o/", "w/"), ("1/", "2/")}
_BACKUP = re.compile(r"(?:\.(?:orig|old|new|bak)|~)$")


def parse_unified(lines: PatchLines) -> list[FilePatch]:
    patches: list[FilePatch] = []
    while lines:
        line = lines.peek()
        if line.startswith(_GIT) or _at_file_header(lines):
            patches.append(_git_file(lines) if line.startswith(_GIT) else _plain_file(lines))
            continue
        _refuse_binary(lines)
        if line.startswith("@@"):
            raise lines.malformed("this hunk has no file. Put '--- a/PATH' and '+++ b/PATH' above it.")
        if line == "*" * 15 or line.startswith(("diff --cc ", "diff --combined ")) or marker_of(line):
            raise lines.malformed("this is another form of diff. Send one unified diff, as diff -u writes it.")
        if line.startswith("--- ") and patches and not any(lines.all[lines.taken + 1 :]):
            raise lines.malformed(_CUT_SHORT)
        lines.take()
    if not patches:
        raise lines.malformed("no file is named. Send a unified diff, or the '*** Begin Patch' form.", 1)
    return patches


def _refuse_binary(lines: PatchLines) -> None:
    if lines.peek().startswith(("GIT binary patch", "Binary files ")):
        raise Unsupported(
            f"Line {lines.taken + 1} of the patch changes a binary file. Leave it out; write it as base64."
        )


def _plain_file(lines: PatchLines) -> FilePatch:
    header = lines.taken + 1
    patch = _named_file(lines.take()[4:], lines.take()[4:], lines.peek())
    if not patch or "" in (patch.old_path, patch.new_path) or not (patch.old_path or patch.new_path):
        raise lines.malformed("it is not clear which file is meant. Write '--- a/PATH' and '+++ b/PATH'.", header)
    patch.hunks = _read_hunks(lines)
    if not patch.hunks:
        raise lines.malformed(_no_hunk(patch.new_path), header + 1)
    return patch


def _git_file(lines: PatchLines) -> FilePatch:
    header, path = lines.taken + 1, _git_path(lines.take().removeprefix(_GIT).rstrip())
    fields = {}
    while found := _GIT_FIELD.fullmatch(lines.peek()):
        fields[found[1]] = _unquoted(found[2])
        lines.take()
    _refuse_binary(lines)
    patch = FilePatch(path, path, mode=_mode(lines, fields, header), copies="copy from" in fields)
    ends = [fields.get(f"rename {end}") or fields.get(f"copy {end}") for end in ("from", "to")]
    if _at_file_header(lines) and not (path or all(ends)):
        return _plain_file(lines)
    if all(ends):
        patch.old_path, patch.new_path = ends
    elif any(ends) or not path:
        raise lines.malformed("it is not clear which file is meant. Give 'rename from' and 'rename to'.", header)
    has_header = _at_file_header(lines)
    old_header, new_header = (lines.take(), lines.take()) if has_header else ("", "")
    if "new file mode" in fields or old_header.startswith("--- /dev/null"):
        patch.old_path = None
    elif "deleted file mode" in fields or new_header.startswith("+++ /dev/null"):
        patch.new_path = None
    patch.hunks = _read_hunks(lines)
    if not patch.hunks and (has_header or _promises_hunks(patch, fields)):
        raise lines.malformed(_no_hunk(patch.new_path), header)
    return patch


def _no_hunk(new_path: str | None) -> str:
    if new_path is None:
        return "no hunk follows. To remove a file, quote all of its lines, or use delete_items."
    return f"no hunk follows, so {_CUT_SHORT}"


def _promises_hunks(patch: FilePatch, fields: dict[str, str]) -> bool:
    if "index" in fields:
        return all(empty not in fields["index"] for empty in _EMPTY_FILE_IDS) or bool(patch.old_path and patch.new_path)
    does_nothing = patch.old_path == patch.new_path and "new mode" not in fields
    return does_nothing or fields.get("similarity index", "100%") != "100%"


def _mode(lines: PatchLines, fields: dict[str, str], header: int) -> int | None:
    modes = {name: text.rpartition(" ")[2] for name, text in fields.items() if "mode" in name or name == "index"}
    for name, text in modes.items():
        if re.fullmatch("[0-7]{6}", text):
            if int(text, 8) & _FILE_KIND != _PLAIN_FILE:
                raise Unsupported(f"Line {header} of the patch is about a link or a submodule. Leave that part out.")
        elif name != "index":
            raise lines.malformed(f"its {name} must be 100644 or 100755.", header)
    new_mode = modes.get("new mode") or modes.get("new file mode")
    return int(new_mode, 8) & 0o777 if new_mode else None


def _at_file_header(lines: PatchLines) -> bool:
    return lines.peek().startswith("--- ") and lines.peek(1).startswith("+++ ")


def _read_hunks(lines: PatchLines) -> list[Hunk]:
    while lines and not lines.peek():
        lines.take()
    hunks = []
    while lines.peek().startswith("@@"):
        hunks.append(_hunk(lines))
    return hunks


def _hunk(lines: PatchLines) -> Hunk:
    """Models get the counts in `@@` wrong, so those alone do not say where a hunk ends."""
    hunk, header = Hunk(lines.taken + 1), lines.take()
    counts, heading = None, header[2:].rpartition("@@")[2]
    if found := _HEADER.match(header):
        counts, heading = (int(found[2] or 1), int(found[3] or 1)), found[4]
        hunk.old_start = int(found[1]) + (counts[0] == 0)
    hunk.headings = [heading.strip()] if re.search(r"\w", heading) else []
    text = _text_of_hunk(lines, counts)
    run = list(takewhile(is_hunk_line, text))
    counted = _counted(run, counts)
    body = _uncounted_body(run) if counted is None else _counted_body(run, counted)
    hunk.lines, hunk.after = hunk_lines(body), text[len(body) :]
    _check_lines(lines, hunk, len(run) < len(text))
    if counted is None:
        _check_whole(lines, hunk, counts, text, len(run))
    elif len(run) < len(text) and lines.peek().startswith("@@"):  # That text may name another file.
        raise lines.malformed(NOT_A_HUNK_LINE, hunk.patch_line + len(run) + 1)
    return hunk


def _text_of_hunk(lines: PatchLines, left: Counts | None) -> list[str]:
    """Take the lines up to the next hunk, file or commit."""
    text = []
    while lines and not _at_boundary(lines, left):
        text.append(lines.take())
        left = left and _without(left, text[-1])
    return text


def _without(counts: Counts, line: str) -> Counts:
    mark = line[:1]
    return counts if mark == "\\" else (counts[0] - (mark != ADDED), counts[1] - (mark != REMOVED))


def _at_boundary(lines: PatchLines, left: Counts | None) -> bool:
    line, following = lines.peek(), lines.peek(1)
    if _at_file_header(lines):
        # It may instead be a removed line that begins with "-- ", and an added one that begins with "++ ".
        is_counted = left is not None and min(left) >= 1
        names_a_file = _named_file(line[4:], following[4:]) is not None
        before_hunk = lines.peek(2).startswith("@@")
        return (before_hunk and names_a_file) or (not is_counted and (before_hunk or names_a_file))
    if (left is None or max(left) <= 0) and line.startswith(("--- a/", "+++ b/")):
        return True  # It is half of a file's header.
    return bool(_BOUNDARY.match(line) or _GIT_SIGNATURE.match(f"{line}\n{following}"))


def _counted(run: list[str], counts: Counts | None) -> int | None:
    """How many of the lines the header counts, if it is right about both sides."""
    lefts = list(accumulate(run, _without, initial=counts)) if counts else []
    return lefts.index((0, 0), 1) if (0, 0) in lefts[1:] else None


def _counted_body(run: list[str], counted: int) -> list[str]:
    """Changes that follow with no gap belong to the hunk too."""
    joined = takewhile(lambda line: line.rstrip("\r") and not _RULE.fullmatch(line), run[counted:])
    more = list(joined) if run[counted - 1] else []
    return run[: counted + len(more)] if any(line[0] != CONTEXT for line in more) else run[:counted]


def _uncounted_body(run: list[str]) -> list[str]:
    """It ends where a signature or a list begins."""
    for number, line in enumerate(run[1:], 1):
        if line == "-- " or (not run[number - 1] and (is_bullet(line) or _RULE.fullmatch(line))):
            return without_last_blanks(run[:number])
    return without_last_blanks(run)


def _check_lines(lines: PatchLines, hunk: Hunk, has_prose: bool) -> None:
    if not hunk.lines:
        why = NOT_A_HUNK_LINE if has_prose else f"this hunk has no lines, so {_CUT_SHORT}"
        raise lines.malformed(why, hunk.patch_line + has_prose)
    for side in (ADDED, REMOVED):
        if any(not line.end for line in [line for line in hunk.lines if line.mark != side][:-1]):
            raise lines.malformed("in this hunk, lines follow the end of the file.", hunk.patch_line)


def _check_whole(lines: PatchLines, hunk: Hunk, counts: Counts | None, text: list[str], prose_start: int) -> None:
    """For a hunk whose header does not vouch for its end. The text after it may be lines that lost their marks."""
    is_short = counts is not None and (len(hunk.old_lines) < counts[0] or len(hunk.new_lines) < counts[1])
    if prose := text[prose_start:]:
        has_changes = any(
            line.startswith((ADDED, REMOVED)) and not (is_bullet(line) or _RULE.fullmatch(line)) for line in prose
        )
        is_joined = bool(text[prose_start - 1]) and len(hunk.after) == len(prose)
        if is_joined or has_changes or lines.peek().startswith("@@"):
            raise lines.malformed(NOT_A_HUNK_LINE, hunk.patch_line + prose_start + 1)
    rest = map(lines.peek, range(len(lines.all) - lines.taken))
    is_last = not any(line.startswith(("@@", _GIT, "--- ", "-- ")) for line in rest)
    if is_short and hunk.lines[-1].mark != CONTEXT and is_last:
        why = "this last hunk is shorter than its header says and does not end in context, so it was cut short."
        raise lines.malformed(f"{why} Send all of it, or correct the counts.", hunk.patch_line)


def _unquoted(name: str) -> str:
    """Git quotes an unusual name as C does, with its bytes in octal."""
    if not re.fullmatch(_QUOTED, name):
        return name
    return codecs.escape_decode(name[1:-1].encode())[0].decode("utf-8", "surrogateescape")


def _git_path(names: str) -> str | None:
    """The path after `diff --git`, if both sides name the same. It may hold spaces, so it is split in the middle."""
    half = len(names) // 2
    old, new = _unquoted(names[:half]), _unquoted(names[half + 1 :])
    if names[half : half + 1] != " ":
        return None
    if old == new:
        return old
    return old.partition("/")[2] if "/" in old and old.partition("/")[2] == new.partition("/")[2] else None


def _named_file(old_header: str, new_header: str, hunk_header: str = "") -> FilePatch | None:
    """The file that `---` and `+++` mean, or None if their paths are unrelated."""
    old, new = (_unquoted(_DATE.sub("", header).strip()) for header in (old_header, new_header))
    old, new = (_BITBUCKET_PREFIX.sub(lambda found: "a/" if found[1] else "b/", name) for name in (old, new))
    if old == "/dev/null":
        return FilePatch(None, new.removeprefix("b/")) if new != old else None
    if new == "/dev/null":
        return FilePatch(old.removeprefix("a/"), None)
    if (old[:2], new[:2]) in _GIT_PREFIXES:
        old, new = old[2:], new[2:]
    elif _BACKUP.sub("", old) == _BACKUP.sub("", new):
        old = new = old if old == new else _BACKUP.sub("", old)
    elif "/" in old and old.partition("/")[2] == new.partition("/")[2]:  # Two folders were compared.
        old = new = old.partition("/")[2]
    elif old.removeprefix("a/") == new.removeprefix("b/"):
        old = new = old.removeprefix("a/")
    else:
        return None
    # A file that exists can have that date too, as in a reproducible build.
    was_missing = _MISSING.search(old_header) and " -0,0 " in hunk_header
    is_missing = _MISSING.search(new_header) and " +0,0 " in hunk_header
    return FilePatch(None if was_missing else old, None if is_missing else new)
