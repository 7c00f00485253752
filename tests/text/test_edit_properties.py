"""Seeded properties: bytes outside an edit never change, and a diff applies back."""

import codecs
import hashlib
import re

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from vfs_mcp.content.encoding import detect
from vfs_mcp.text.diffs import unified
from vfs_mcp.text.substitution import Substitution

# The codec, the bytes that begin the file, and its awkward characters. "\udcff" is the stray byte FF.
FORMS = [
    ("utf-8", b"", "é界😀\u2028\x85"),
    ("utf-8", "é".encode(), "\udcff\udce9\ufffd"),
    ("utf-8", codecs.BOM_UTF8, "é\udcff\ufeff"),
    ("latin-1", b"\xe9 ", "\xfc\xff"),
    ("latin-1", b"\x81 ", "\x81\x8d\x99"),
    ("utf-16-le", codecs.BOM_UTF16_LE, "é😀\u0a0d\u0d0a"),
    ("utf-16-be", codecs.BOM_UTF16_BE, "é😀\u0a0d\u0d0a"),
    ("utf-32-le", codecs.BOM_UTF32_LE, "é😀"),
    ("utf-32-be", codecs.BOM_UTF32_BE, "é😀"),
]
ENDS = st.sampled_from(["\n", "\r\n"])


@st.composite
def surroundings(draw):
    """The whole lines before a place, those after it, and how the file's text is saved."""
    codec, start, awkward = draw(st.sampled_from(FORMS))
    words = st.text("ab \t\x0c\r" + awkward, max_size=5)
    lines = st.lists(st.builds(str.__add__, words, ENDS), max_size=4).map("".join)
    before, after = "first" + draw(ENDS) + draw(lines), draw(lines) + draw(words)
    return before, after, lambda text: start + text.encode(codec, "surrogateescape")


def replace(box, **operation):
    return box.call("replace_content", paths=["f"], operations=[operation])


def by_number(box, line, new):
    sha256 = hashlib.sha256(box.get("f")).hexdigest()
    change = {"path": "f", "start_line": line, "end_line": line, "replace_content": new, "sha256": sha256}
    return box.call("edit_file", changes=[change])


def by_diff(box, line, new):
    diff = {"search": "OLD", "replace": new, "start_line": line, "end_line": line}
    return box.call("apply_diff", changes=[{"path": "f", "diffs": [diff]}])


WAYS = [
    lambda box, line, new: box.edit("f", "OLD", new),
    lambda box, line, new: box.edit("f", "^O.D$", new, use_regex=True),
    lambda box, line, new: replace(box, search="OLD", replace=new),
    lambda box, line, new: replace(box, search="old", replace=new, ignore_case=True, whole_word=True),
    lambda box, line, new: replace(box, search="^O[^\\r\\n]+$", replace=new, use_regex=True),
    by_number,
    by_diff,
]


@settings(max_examples=500)
@given(surroundings(), ENDS, st.sampled_from(["N", "N\nM", "N\r\n\nM"]), st.sampled_from(WAYS))
def test_replacing_a_line_changes_no_other_byte(memory, around, end, new, way):
    before, after, saved = around
    memory.fill({"f": saved(before + "OLD" + end + after)})
    answer = way(memory, before.count("\n") + 1, new)
    assert memory.get("f") == saved(before + re.sub("\r?\n", end, new) + end + after), answer


@settings(max_examples=300)
@given(surroundings(), st.sampled_from(["", "N"]), st.sampled_from(["", "\r", "x"]), st.booleans())
def test_replacing_part_of_a_line_changes_no_other_byte(memory, around, new, lead, as_edit):
    before, after, saved = around
    before += "x" + lead
    memory.fill({"f": saved(before + "OLD" + after)})
    answer = memory.edit("f", "OLD", new) if as_edit else replace(memory, search="old", replace=new, ignore_case=True)
    assert memory.get("f") == saved(before + new + after), answer


@settings(max_examples=200)
@given(surroundings(), ENDS)
def test_deleting_and_inserting_a_line_change_no_other_byte(memory, around, end):
    before, after, saved = around
    memory.fill({"f": saved(before + "OLD" + end + "next" + end + after)})
    memory.edit("f", "OLD", None)
    assert memory.get("f") == saved(before + "next" + end + after)
    memory.call("read_content", paths=["f"])  # An earlier example's line numbers have gone stale.
    memory.edit("f", None, "NEW", start_line=before.count("\n") + 1, preserve_indentation=False)
    assert memory.get("f") == saved(before + "NEW" + end + "next" + end + after)


@settings(max_examples=100)
@given(surroundings())
def test_appending_keeps_the_encoding_and_the_line_ends_given(memory, around):
    before, after, saved = around
    memory.fill({"f": saved(before + after)})
    added = "u\r\nx\n" if detect(memory.get("f")).guessed else "ü\r\nx\n"
    memory.write("f", added, append=True)
    assert memory.get("f") == saved(before + after + added)


@settings(max_examples=300)
@given(st.text("ab_é界 .\n", max_size=30), st.sampled_from(["a", "ab", "é", "a.", ".a", "a a"]))
def test_whole_words_agree_with_lookaround(text, word):
    step = Substitution(word, "X", use_regex=False, ignore_case=False, whole_word=True)
    assert step.apply("a", text, lambda: None)[:2] == re.subn(rf"(?<!\w){re.escape(word)}(?!\w)", "X", text)


def patched(old, diff, context):
    """Apply a diff strictly: its numbers, counts and context must all be right."""
    lines, out, done = re.findall(r"[^\n]*\n|[^\n]+", old), [], 0
    parts = re.split(r"(?m)^@@ -(\d+),(\d+) \+(\d+),(\d+) @@\n", diff)
    assert parts[0] == "--- old\n+++ new\n"
    for at in range(1, len(parts), 5):
        first, count, new_first, new_count = map(int, parts[at : at + 4])
        marked = re.findall(r"([ +-])([^\n]*)\n(\\ No newline at end of file\n)?", parts[at + 4])
        body = [(mark, line + "\n" * (not bare)) for mark, line, bare in marked]
        start = first - bool(count)
        assert start >= done
        assert [line for mark, line in body if mark != "+"] == lines[start : start + count]
        marks = "".join(mark for mark, _ in body)
        assert marks.startswith(" " * context) or start == 0
        assert marks.endswith(" " * context) or start + count == len(lines)
        out += lines[done:start]
        assert len(out) == new_first - bool(new_count)
        out += [line for mark, line in body if mark != "-"]
        assert len(out) == new_first - bool(new_count) + new_count
        done = start + count
    return "".join(out + lines[done:])


TEXTS = st.lists(st.sampled_from(["a\n", "a\n", "a\n", "b\n", "\n", "a\r\n", "a", "-\n", "\x0c\n"]), max_size=14)


@settings(max_examples=1500)
@given(TEXTS, TEXTS, TEXTS, TEXTS, st.integers(0, 3))
def test_a_diff_applies_back(head, one, other, tail, context):
    old, new = "".join(head + one + tail), "".join(head + other + tail)
    assume(old != new)
    assert patched(old, unified(old, new, "old", "new", context), context) == new


def test_a_diff_of_long_files_applies_back_and_stays_short():
    lines = [f"line {n}\n" for n in range(30_000)]
    old, new = "".join(lines), "".join(["top\n", *lines[:15_000], *lines[15_002:], "end"])
    diff = unified(old, new, "old", "new")
    assert patched(old, diff, 3) == new
    assert len(diff) < 400


def test_a_long_line_is_cut_to_where_it_differs():
    diff = unified("a" * 5000 + "OLD" + "b" * 5000, "a" * 5000 + "NEW" + "b" * 5000, "old", "new", width=200)
    assert "aOLDb" in diff
    assert "aNEWb" in diff
    assert len(diff) < 500
