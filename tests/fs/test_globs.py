"""A walk skips the rules for a folder in which no glob can match, so that look must never miss."""

import random

import pytest

from vfs_mcp.globs import GlobSet


@pytest.mark.parametrize("as_rules", [False, True])
def test_the_look_at_a_whole_folder_misses_no_match(as_rules):
    rng = random.Random(0)
    parts, names = (
        ["a", "B", "*", "**", "?", "[ab]", "a*", "*b", "é", "\n"],
        ["a", "b", "B", "ab", "é", "a\n", "\udce9"],
    )
    found = 0
    for _ in range(500):
        glob = rng.choice(["", "/", "!"]) + "/".join(rng.choices(parts, k=rng.randint(1, 3))) + rng.choice(["", "/"])
        globs = GlobSet.parse([glob], as_rules=as_rules)
        listed = ["/".join(rng.choices(names, k=rng.randint(1, 4))) for _ in range(3)]
        if any(globs.decide(path, is_folder) is not None for path in listed for is_folder in (False, True)):
            found += 1
            assert globs.may_match_any("\0" + "\0".join(listed) + "\0"), (glob, listed)
    assert found > 50 and not GlobSet.parse(["*.pem"]).may_match_any("\0a.pem.txt\0b\0")
