"""A history is filed under its root's identity. These are the ones that the release before the real backends gave."""

import pytest

from support.clouds import ACCOUNT_KEY, connection_string
from vfs_mcp_backends.generic import driver_root

UNUSED = "http://127.0.0.1:9"  # no request is sent
ROOTS = [
    ("az://lake/p", {"connection_string": connection_string(UNUSED)}, "az://lake/p#44136fa355b3678a"),
    (
        "abfs://lake@dummy.dfs.core.windows.net/p/q/",
        {"account_key": ACCOUNT_KEY, "account_host": "127.0.0.1:9/dummy"},
        "abfs://lake/p/q#9d1a9a19092f1850",
    ),
    ("gs://lake/p", {"token": "anon", "project": "dummy", "endpoint_url": UNUSED}, "gs://lake/p#691b6012066f547f"),
    ("simplecache::gcs://lake", {"token": "anon", "endpoint_url": UNUSED}, "gcs://lake#286cd681c95f833a"),
]


@pytest.mark.parametrize(("url", "options", "identity"), ROOTS)
def test_a_root_keeps_its_identity(url, options, identity):
    assert driver_root(url, None, options).identity == identity
