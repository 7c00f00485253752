"""A text is parsed once, and the cache keeps to its size."""

import pytest

from vfs_mcp import outline as outlining
from vfs_mcp.outline import outline_of
from vfs_mcp.recent import Recent


@pytest.fixture
def parsed(monkeypatch):
    """The texts that reach the parser."""
    texts, parse = [], outlining.parse
    monkeypatch.setattr(outlining, "parse", lambda language, text: texts.append(text) or parse(language, text))
    return texts


def test_a_repeated_search_parses_only_the_file_that_changed(memory, parsed):
    memory.fill({f"{number}.py": f"def cached_{number}(): pass\n" for number in range(30)})
    assert len(memory.call("search_files", regex="cached", definitions=True).data) == len(parsed) == 30
    memory.fill({"0.py": "cached_0()\n"})
    assert len(memory.call("search_files", regex="cached", definitions=True).data) == 29
    assert parsed[30:] == [b"cached_0()\n"]


def test_the_least_recently_used_is_dropped_and_a_huge_outline_drops_none(monkeypatch, parsed):
    monkeypatch.setattr(outlining, "_cache", Recent(1500, outlining._size_of))  # room for two small outlines
    for name in ["a", "b", "a", "c", "H" * 2000, "a", "b"]:
        assert outline_of("a.py", f"def {name}(): pass\n".encode() * (5 if len(name) > 1 else 1)).definitions
    assert b"".join(text[4:5] for text in parsed) == b"abcHb"


def test_the_same_text_in_another_language_is_parsed_again():
    assert outline_of("a.md", b"# a\n").definitions and not outline_of("a.py", b"# a\n").definitions
