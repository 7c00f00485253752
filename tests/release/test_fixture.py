from pathlib import Path

import pytest

from vfs_mcp import VfsError


@pytest.mark.parametrize(("typo", "meant"), [("deny_secret", "deny_secrets"), ("readonly", "read_only")])
def test_a_misspelt_option_is_matched_against_those_of_root_and_server(vfs, typo, meant):
    with pytest.raises(VfsError, match=f"Did you mean '{meant}'"):
        vfs({}, **{typo: True})


@pytest.mark.parametrize(
    ("files", "why"), [({Path("a"): "x"}, "keys of files must be str"), ({"a": {}}, "str or bytes")]
)
def test_files_of_the_wrong_type_are_named(vfs, files, why):
    with pytest.raises(VfsError, match=why):
        vfs(files)
