import pytest

from vfs_mcp import VfsError


@pytest.mark.parametrize(("typo", "meant"), [("deny_secret", "deny_secrets"), ("readonly", "read_only")])
def test_a_misspelt_option_is_matched_against_those_of_root_and_server(vfs, typo, meant):
    with pytest.raises(VfsError, match=f"Did you mean '{meant}'"):
        vfs({}, **{typo: True})
