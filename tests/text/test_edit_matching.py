"""Which place an edit picks, and what it puts there."""

import pytest

from vfs_mcp.errors import Ambiguous, InvalidArgument, NoMatch
from vfs_mcp.text.edits import Edit, apply_edits

TWICE = "def f():\n    return 1\ndef g():\n    return 1\n"


def edited(text, pattern, replacement, **more):
    return apply_edits(text, [Edit(pattern=pattern, replacement=replacement, **more)], lambda: None).text


@pytest.mark.parametrize(
    ("text", "pattern", "replacement", "more", "result"),
    [
        ("max = 1\nx = 1\n", "x = 1", "x = 2", {}, "max = 1\nx = 2\n"),  # a whole line beats a part
        ("f(a, b)\n", "a, b", "b, a", {}, "f(b, a)\n"),
        ("f(a, b)\n", ", b", None, {}, "f(a)\n"),
        ("a\nb\nc\n", "b", None, {}, "a\nc\n"),
        ("a\nb\nc\n", "b", "", {}, "a\n\nc\n"),
        ("a\nb\nc\n", "b\n", "", {}, "a\nc\n"),
        ("a\nb\nc\n", "b\n", "B\n", {}, "a\nB\nc\n"),
        ("a\nb\nc\n", "b\n", "B", {}, "a\nB\nc\n"),
        ("a\nb", "b", "B\nC", {}, "a\nB\nC"),
        ("a\nb", "b", None, {}, "a"),
        ("a\n", "a", None, {}, ""),
        ("a\n  \nb\n", "a\n\nb", "a\n\nc", {}, "a\n  \nc\n"),
        ("a\nb\n", "b", "B", {"start_line": 99}, "a\nB\n"),  # one match needs no line
        ("x\nx\nx\n", "x", "y", {"start_line": 2}, "x\ny\nx\n"),
        ("x\nx\nx\n", "x", "y", {"start_line": 2, "occurrence": 2}, "x\nx\ny\n"),
        ("x + x\n", "x", "y", {"occurrence": 2}, "x + y\n"),
        ("x\n  x\n", "  x", "  y", {"ignore_leading_whitespace": False}, "x\n  y\n"),
        ("a\x0cb\u2028c\nd\nd\n", "d", "e", {"start_line": 2}, "a\x0cb\u2028c\ne\nd\n"),
        ("a\rb", "b", "", {}, "a\r"),
        ("k = 1\n", "k = 1", r"$& $1 \1", {}, "$& $1 \\1\n"),
        ("k = 1\n", r"(\w) = (\d)", "$2$1 $& $$ $$3 $10", {"use_regex": True}, "1k k = 1 $ $3 k0\n"),
        ("a\r\nb\r\n", "^a$", "x\ny", {"use_regex": True}, "x\r\ny\r\nb\r\n"),
        ("a\r\nb\r\n", r"a\r\nb", "c", {"use_regex": True}, "c\r\n"),
        ("a\nb\n", "^a$", None, {"use_regex": True}, "b\n"),
    ],
)
def test_the_place_and_the_result(text, pattern, replacement, more, result):
    assert edited(text, pattern, replacement, **more) == result


@pytest.mark.parametrize(
    ("text", "line", "new", "more", "result"),
    [
        ("", 1, "x", {}, "x\n"),
        ("a\n", 1, "x", {}, "x\na\n"),
        ("a\n", 9, "x", {}, "a\nx\n"),
        ("a\r\nb", 3, "x", {}, "a\r\nb\r\nx"),
        ("a\nb\n", 2, "", {}, "a\n\nb\n"),
        ("  a\nb\n", 2, "x\n\n  y", {}, "  a\n  x\n\n    y\nb\n"),
        ("  a\nb\n", 2, "  x", {}, "  a\n  x\nb\n"),
        ("  a\nb\n", 2, "x", {"preserve_indentation": False}, "  a\nx\nb\n"),
    ],
)
def test_inserts(text, line, new, more, result):
    assert edited(text, None, new, start_line=line, **more) == result


@pytest.mark.parametrize(
    ("text", "pattern", "replacement", "result"),
    [
        ("    a\n", "    a", "  b", "  b\n"),
        ("    a\n", "a", "if x:\n    a\n\nb", "    if x:\n        a\n\n    b\n"),
        ("  a\n", "      a", "      b\n    c", "  b\nc\n"),
        ("\ta\n", "    a", "    if x:\n        a", "\tif x:\n\t\ta\n"),
        ("\tif x {\n\t\ta\n", "if x {\n  a", "if x {\n  if y {\n    a", "\tif x {\n\t\tif y {\n\t\t\ta\n"),
        ("  if x:\n    a\n", "\tif x:\n\t\ta", "\tif y:\n\t\tif z:\n\t\t\ta", "  if y:\n    if z:\n      a\n"),
        ("\t\ta\n", "        a", "        f(a,\n          b)", "\t\tf(a,\n\t\t  b)\n"),
        (
            "    if x:\n        a\n",
            "if x:\n        a",
            "if y:\n        a\n        b",
            "    if y:\n        a\n        b\n",
        ),
        ("def f():\n    return 1\n", "def f():\nreturn 1", "def g():\nreturn 2", "def g():\n    return 2\n"),
    ],
)
def test_indentation_follows_the_file(text, pattern, replacement, result):
    assert edited(text, pattern, replacement) == result


def test_indentation_can_be_left_to_the_caller():
    assert edited("    a\n", "a", "b", preserve_indentation=False) == "b\n"


@pytest.mark.parametrize("more", [{}, {"start_line": 1}, {"start_line": 3}, {"start_line": 5}])
def test_two_matches_are_refused_with_their_lines(more):
    with pytest.raises(Ambiguous, match="lines 2, 4"):
        edited(TWICE, "return 1", "return 2", **more)


@pytest.mark.parametrize("occurrence", [3, 10**30])
def test_an_occurrence_that_is_not_there(occurrence):
    with pytest.raises(NoMatch, match="lines 2, 4"):
        edited(TWICE, "return 1", "return 2", occurrence=occurrence)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("total = price*count", "only in white space"),
        ("total = cost * count", "2|    total = price * count"),
        ("name = 'caf\u00e9'", "look alike"),
        ("2|    total = price * count", "Leave out the line numbers"),
        ("@@@@@@@@", "Nothing in the file is like it"),
    ],
)
def test_a_miss_explains_itself(pattern, words):
    with pytest.raises(NoMatch) as raised:
        edited("def f():\n    total = price * count\nname = 'cafe\u0301'\n", pattern, "x")
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("first\rsecond\r", "CR alone"),
        ("first \nsecond\n", "end of a line"),
        ("sent\nx = first_value + other_value + the_secnd + yet_another_value\n", "2|x = "),
    ],
)
def test_a_miss_in_an_unusual_file_names_the_cause(text, words):
    with pytest.raises(NoMatch) as raised:
        edited(text, "the_second" if "secnd" in text else "first\nsecond", "x")
    assert words in str(raised.value)


def test_changes_refer_to_the_text_as_it_was():
    edits = [
        Edit(pattern="b", replacement="a"),
        Edit(pattern="a", replacement="b\nb"),
        Edit(replacement="1", start_line=2),
        Edit(replacement="2", start_line=2),
    ]
    assert apply_edits("a\nb\n", edits, lambda: None).text == "b\nb\n1\n2\na\n"


@pytest.mark.parametrize("second", [Edit(pattern="b\nc"), Edit(pattern="a\nb"), Edit(replacement="x", start_line=2)])
def test_overlapping_changes_are_refused(second):
    with pytest.raises(InvalidArgument, match="overlap"):
        apply_edits("a\nb\nc\n", [Edit(pattern="a\nb"), second], lambda: None)


def test_a_failure_says_which_change_it_was():
    with pytest.raises(NoMatch, match="Change 2 of 3"):
        apply_edits("a\nb\n", [Edit(pattern="a"), Edit(pattern="z"), Edit(pattern="b")], lambda: None)
