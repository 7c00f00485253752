"""What a search says beside its results: what it passed over, and what its caller may have meant."""

import re
import unicodedata
from collections import Counter

from ...content.compressed import ARCHIVE_HINT, has_archive_name
from ...errors import VfsError
from ...fs.entry import order
from ...search.walk import Walk
from ..kit.notes import glob_notes, left_out_notes, no_outline_notes, walk_notes
from ..kit.reply import Item, with_hint
from .results import Search, SearchFiles

_NOT_A_LINE_END = re.compile(r"\[\^[^]]*\\n[^]]*\]")  # as in [^\n]*
# These match within a line too, but are seldom written unless the match is meant to cross lines.
_MAY_CROSS_LINES = re.compile(
    r"\[(?:\\s\\S|\\S\\s|\\w\\W|\\W\\w|\\d\\D|\\D\\d)\]|\(\?[a-zA-Z]*s|\\r|\[\^\\?[)}]\][*+]|[:;,{(]\\s[*+]"
)
_ANY_RUN = re.compile(r"(?<!\\)\.[*+]")
_CR_LINES = "lines end in CR alone and count as one, so hits may be missing. replace_content can convert CR to LF."
_ACROSS_LINES = "A match cannot span lines unless you pass multiline: true."


def search_notes(
    arguments: SearchFiles, regex: str, search: Search, walk: Walk, is_one_file: bool, end: bytes | None
) -> Item:
    """For a page that ends at the position `end`, or with the search if that is None."""
    is_whole = not (arguments.cursor or end)
    notes = walk_notes([(walk, end)])
    if is_one_file and "unreadable" in notes and isinstance(search.last_error, VfsError):
        notes["hint"] = str(search.last_error)
    elif arguments.extract and "unreadable" in notes:
        notes = with_hint(notes, "Hits in those may be missing. A slow document gets more time if path names it.")
    notes = _with_skipped(notes, search, end)
    if is_one_file and search.skipped:
        advice = ARCHIVE_HINT if has_archive_name(search.skipped[0][0].path) else "Try read_content."
        return notes | {"hint": f"This file is binary, so it was not searched. {advice}"}
    if is_whole and not is_one_file and not walk.has_found:
        notes = glob_notes(notes, arguments.file_pattern)
    not_outlined = [name for position, name in search.not_outlined if end is None or position <= end]
    needs_parsing = "definitions" if arguments.definitions else "code_only"
    notes = no_outline_notes(notes, not_outlined, f"search them without {needs_parsing}")
    left_out = (counts for position, counts in search.left_out if end is None or position <= end)
    notes = left_out_notes(notes, sum(left_out, Counter()))
    if with_cr_lines := [name for position, name in search.with_cr_lines.items() if end is None or position <= end]:
        others = f" and {len(with_cr_lines) - 1} more" if with_cr_lines[1:] else ""
        notes = with_hint(notes, f"In '{with_cr_lines[0][:200]}'{others}, {_CR_LINES}")
    if search.found_in_cells or (search.searched_cells and not search.found_any):
        notes = with_hint(notes, 'Notebooks are searched, and numbered, as read_content shows them with format "text".')
    hint = _pattern_hint(arguments, regex, search.found_any or not is_whole)
    return with_hint(notes, hint) if hint else notes


def _with_skipped(notes: Item, search: Search, end: bytes | None) -> Item:
    """Most trees have binaries, so those are counted only where they may explain an empty result."""
    kinds = Counter(kind for entry, kind in search.skipped if end is None or order(entry) <= end)
    counts = {"documents": kinds["document"], "compressed": kinds["compressed"]}
    can_extract = any(counts.values())
    counts["tables"] = kinds["table"]
    if not search.found_any:
        counts["binary"] = kinds["binary"]
    if not any(counts.values()):
        return notes
    notes = notes | {"skipped": notes.get("skipped", {}) | {name: count for name, count in counts.items() if count}}
    if counts["tables"]:
        notes = with_hint(notes, "Parquet and SQLite tables are not searched; try read_content.")
    if can_extract:
        return with_hint(notes, "extract: true also searches documents and compressed files.")
    if counts.get("binary"):
        notes = with_hint(notes, "Binary files are not searched.")
    has_archive = any(has_archive_name(entry.path) for entry, _ in search.skipped)
    return with_hint(notes, ARCHIVE_HINT) if has_archive else notes


def _pattern_hint(arguments: SearchFiles, regex: str, found_any: bool) -> str | None:
    """For a pattern that probably does not say what its writer meant."""
    syntax = "" if arguments.literal else _NOT_A_LINE_END.sub("", regex.replace("\\\\", ""))
    if not arguments.multiline:
        if "\n" in regex or r"\n" in syntax:
            return _ACROSS_LINES
        has_s_flag = "s" in arguments.regex.removeprefix(f"/{regex}/") and arguments.regex != regex
        if not found_any and (has_s_flag or _MAY_CROSS_LINES.search(syntax)):
            return _ACROSS_LINES
    elif not found_any and _ANY_RUN.search(syntax) and "(?s" not in syntax:
        return 'A "." stops at a line end unless the pattern begins with (?s).'
    if not found_any and _has_accents(regex):
        return "An accent may be stored as a separate mark, as macOS does: (é|e\\pM) finds both forms."
    if arguments.definitions and not found_any:
        if arguments.regex.isidentifier():
            return "definitions finds no local variable, field or import. For those, search without it."
        return "definitions matches a name in the line that defines it: give name or Class.name, with no ^ or $."
    return None


def _has_accents(regex: str) -> bool:
    return any(map(unicodedata.combining, unicodedata.normalize("NFD", regex)))
