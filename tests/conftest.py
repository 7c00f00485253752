"""Fixtures for all tests. VFS_MCP_TEST_S3 picks the S3 server behind `box` and `bucket`: moto (default) or minio."""

import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings

from support.box import Box, DiskBox, S3Box
from support.s3 import is_installed, s3_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _nothing_of_this_user(tmp_path_factory):
    """No test may reach the developer's own AWS settings or undo history."""
    home = tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", str(home / "config"))
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(home / "credentials"))
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        yield


@pytest.fixture(scope="session")
def s3_servers(_nothing_of_this_user):
    """`s3_servers("minio")` starts that server at first use, or skips the test if it is not installed."""
    running = {}
    with contextlib.ExitStack() as stack:

        def get(kind):
            if not is_installed(kind):
                pytest.skip(f"{kind} is not installed")
            if kind not in running:
                running[kind] = stack.enter_context(s3_server(kind))
            return running[kind]

        yield get


@pytest.fixture
def memory(tmp_path):
    with contextlib.closing(Box(tmp_path / "memory")) as box:
        box.home.mkdir()
        yield box


@pytest.fixture
def disk(tmp_path):
    with contextlib.closing(DiskBox(tmp_path / "disk")) as box:
        yield box


@pytest.fixture
def bucket_on(tmp_path_factory, s3_servers):
    with contextlib.ExitStack() as stack:
        yield lambda kind: stack.enter_context(
            contextlib.closing(S3Box(tmp_path_factory.mktemp("s3"), s3_servers(kind)))
        )


@pytest.fixture
def bucket(bucket_on):
    return bucket_on(os.environ.get("VFS_MCP_TEST_S3", "moto"))


@pytest.fixture
def minio(bucket_on):
    return bucket_on("minio")


@pytest.fixture(params=["disk", "memory", "bucket"])
def box(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def anyio_backend():
    return "asyncio"
