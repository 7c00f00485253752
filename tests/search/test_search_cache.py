"""A cached search gives what an uncached one gives."""

import os
import random

import pytest

from vfs_mcp import limits
from vfs_mcp.fs.entry import Entry
from vfs_mcp.search.cache import HeldTexts
from vfs_mcp_backends.local import scan, status


@pytest.fixture
def aged(monkeypatch):
    """Trust every timestamp at once, so that the caches are used without waiting for files to age."""
    monkeypatch.setattr(scan, "cacheable_version", lambda found, now=None: status.version_of(found))


def files_with(box, regex, **more):
    return [hit["file"] for hit in box.call("search_files", regex=regex, output="files", **more).data]


def test_it_agrees_with_the_files_while_they_change(box):
    rng, truth = random.Random(1), {}
    for _ in range(40):
        path = f"d{rng.randrange(3)}/f{rng.randrange(4)}"
        if path in truth and rng.random() < 0.2:
            box.call("delete_items", paths=[path])
            del truth[path]
        else:
            truth[path] = rng.choice(["one", "two"])  # the same size, and within one tick of the clock
            box.fill({path: truth[path]})
        assert files_with(box, "one") == sorted(path for path, text in truth.items() if text == "one")


@pytest.mark.unix("dir_fd, which the cache of listings needs")
def test_a_second_search_reads_nothing(disk, aged, monkeypatch):
    disk.fill({"d/a": "needle", "d/b": b"\0", ".gitignore": "x"})
    assert files_with(disk, "needle") == ["d/a"]
    monkeypatch.delattr(scan, "read_file")
    with monkeypatch.context() as patch:
        patch.delattr(os, "scandir")
        assert files_with(disk, "e+dle") == ["d/a"]


@pytest.mark.unix("dir_fd, with which a scan reads ahead")
def test_reading_ahead_keeps_each_file_and_error_in_its_place(disk):
    sizes = {"a": 700_000, "b": 700_000, "c": 0, "e": 2_000_000, "g": 1}
    disk.fill({name: name * size for name, size in sizes.items()})
    with disk.root.fs.scan() as walk:
        reads = list(walk.read_many([Entry(name, "file") for name in "abcdefg"], limits.CHUNK_BYTES))
    found = [type(read) if isinstance(read, OSError) else read[0] for read in reads]
    assert found == [name.encode() * sizes[name] if name in sizes else FileNotFoundError for name in "abcdefg"]


@pytest.mark.unix("a ctime in stat")
def test_a_rewrite_that_restores_size_and_mtime_is_seen(disk, aged):
    disk.fill({"a": "old"})
    file, before = disk.dir / "a", (disk.dir / "a").stat()
    assert files_with(disk, "old") == ["a"]
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_text("new")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (files_with(disk, "old"), files_with(disk, "new")) == ([], ["a"])


def test_a_cached_folder_that_became_a_link_is_not_entered(disk, aged):
    disk.fill({"d/secret.txt": "marker inside"})
    assert files_with(disk, "marker") == ["d/secret.txt"]
    (disk.dir / "d").rename(disk.home / "moved")
    (disk.dir / "d").symlink_to(disk.outside)
    assert files_with(disk, "marker") == []


def test_a_young_version_is_not_trusted(tmp_path):
    found = tmp_path.stat()
    assert status.cacheable_version(found, found.st_ctime_ns + 10**6) is None
    assert status.cacheable_version(found, found.st_ctime_ns + 4 * 10**9) == status.version_of(found)


def test_text_that_was_cached_undecoded_still_matches(memory):
    memory.fill({"legacy": "café\r\n".encode("cp1252"), "wide": "café\r\n".encode("utf-16")})
    assert files_with(memory, "absent") == []
    for _ in range(2):
        assert files_with(memory, "^café$") == files_with(memory, "é$") == ["legacy", "wide"]


def test_an_edit_never_takes_its_text_from_the_cache(memory):
    memory.fill({"a": "x real\n"})
    files_with(memory, "x")
    memory.root.cache.texts.keep("a", memory.root.cache.texts.held["a"][0], b"x stale\n", True)
    memory.call("replace_content", paths=["."], operations=[{"search": "x", "replace": "y"}])
    assert memory.get("a") == b"y real\n"


def test_a_full_cache_stays_in_bounds_and_prefers_small_files():
    cache = HeldTexts(limits.MIB)
    for name, size in [*((f"large{n}", 100_000) for n in range(20)), *((f"small{n}", 1000) for n in range(300))]:
        cache.keep(name, 1, bytes(size), True)
        assert sum(len(text) for _, text, _ in cache.held.values()) <= limits.MIB
    assert sum(name.startswith("small") for name in cache.held) == 300
    assert sum(name.startswith("large") for name in cache.held) == 5


def test_a_full_cache_follows_the_work_elsewhere():
    cache = HeldTexts(limits.MIB)
    for folder in ["old", *["new"] * 10]:
        for n in range(10):
            cache.keep(f"{folder}/{n}", 1, bytes(100_000), True)
    assert sorted(cache.held) == [f"new/{n}" for n in range(10)]
