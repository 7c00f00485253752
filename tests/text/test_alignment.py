"""Long texts are compared section by section. The diff must stay right, and short."""

import random

import pytest

from vfs_mcp.text import diffs
from vfs_mcp.text.diffs import changed_blocks, split_lines, unified


def rebuilt(old, new):
    lines, new_lines = split_lines(old), split_lines(new)
    for block in reversed(list(changed_blocks(old, new))):
        lines[block.start : block.end] = new_lines[block.new_start : block.new_end]
    return "".join(lines)


@pytest.mark.parametrize("section_lines", [2, 7, 100_000])
def test_the_blocks_turn_the_old_text_into_the_new(monkeypatch, section_lines):
    monkeypatch.setattr(diffs, "_SECTION_LINES", section_lines)
    monkeypatch.setattr(diffs, "_ANCHOR_CHARS", 2)
    chance = random.Random(section_lines)
    for _ in range(2_000):
        old = "".join(chance.choices(["a", "b", "\n", "\n", "c\n"], k=chance.randrange(60)))
        new = "".join(chance.choice(["", "a", "\n"]) if chance.random() < 0.15 else char for char in old)
        assert rebuilt(old, new) == new and rebuilt(new, old) == old


def test_scattered_changes_in_a_long_text_give_the_shortest_diff():
    lines = [f"line {number}\n" for number in range(200_000)]
    changed = [line.upper() if number % 29 == 0 else line for number, line in enumerate(lines)]
    changed[150_000:150_000] = changed[1_000:1_500]
    del changed[1_000:1_500]
    blocks = list(changed_blocks("".join(lines), "".join(changed)))
    assert sum(block.end - block.start for block in blocks) == sum(
        number % 29 == 0 or 1_000 <= number < 1_500 for number in range(200_000)
    )


def test_changes_at_both_ends_of_equal_lines_give_two_small_hunks():
    middle = "x\n" * 500_000
    assert unified(f"a\n{middle}b\n", f"A\n{middle}B\n", "f", "f", context=0) == (
        "--- f\n+++ f\n@@ -1,1 +1,1 @@\n-a\n+A\n@@ -500002,1 +500002,1 @@\n-b\n+B\n"
    )
