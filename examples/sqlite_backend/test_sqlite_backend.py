import pytest

from vfs_mcp import open_root
from vfs_mcp.testing import BackendConformance


class TestSqlite(BackendConformance):
    @pytest.fixture
    def root(self, tmp_path):
        with open_root(f"sqlite://{tmp_path}/tree.db", history=tmp_path / "history") as root:
            yield root
