"""Real S3 servers on loopback: moto, MinIO and SeaweedFS."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import botocore.config
import botocore.session

KEY_ID, KEY = "dummy-id", "dummy-secret-key"
PROGRAMS = {"moto": sys.executable, "minio": "minio", "seaweedfs": "weed"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_installed(kind):
    return shutil.which(PROGRAMS[kind]) is not None


class S3Server:
    def __init__(self, kind, endpoint):
        self.kind, self.endpoint = kind, endpoint
        config = botocore.config.Config(retries={"total_max_attempts": 1}, max_pool_connections=32, proxies={})
        self.client = botocore.session.Session().create_client(
            "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id=KEY_ID, aws_secret_access_key=KEY, config=config
        )

    @property
    def options(self):
        """For `open_root(..., storage_options=)`."""
        return {"endpoint_url": self.endpoint, "key": KEY_ID, "secret": KEY}

    @property
    def env(self):
        """For a server process."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def new_bucket(self):
        name = f"test-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return name

    def keys(self, bucket, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]


@contextlib.contextmanager
def s3_server(kind):
    with tempfile.TemporaryDirectory() as home:
        port, argv, env = {"moto": _moto, "minio": _minio, "seaweedfs": _seaweedfs}[kind](home)
        process = subprocess.Popen(argv, env=os.environ | env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        server = S3Server(kind, f"http://127.0.0.1:{port}")
        try:
            _wait_until_it_stores(server, process)
            yield server
        finally:
            server.client.close()
            process.kill()
            process.wait()


def _wait_until_it_stores(server, process):
    deadline = time.monotonic() + 90
    while True:
        try:
            server.client.put_object(Bucket=server.new_bucket(), Key="ready", Body=b"x")
            return
        except Exception:
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _moto(home):
    port = free_port()
    return port, [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], {}


def _minio(home):
    port = free_port()
    argv = ["minio", "server", f"{home}/data", "--address", f"127.0.0.1:{port}", "--certs-dir", f"{home}/certs"]
    quiet = dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    return port, [*argv, "--quiet"], quiet | {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": KEY}


def _seaweedfs(home):
    identity = {"name": "test", "credentials": [{"accessKey": KEY_ID, "secretKey": KEY}], "actions": ["Admin"]}
    Path(home, "s3.json").write_text(json.dumps({"identities": [identity]}))
    port = next(port for port in range(11_000 + os.getpid() % 900 * 10, 22_000, 10) if _are_free(port))
    flags = {
        "dir": home, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false", "master.peers": "none",
        "master.port": port, "volume.port": port + 1, "filer.port": port + 2, "s3": "true", "s3.port": port + 3,
        "s3.port.iceberg": 0, "s3.config": f"{home}/s3.json", "master.volumeSizeLimitMB": 64, "volume.max": 2000,
        "volume.preStopSeconds": 0,
    }  # fmt: skip
    return port + 3, ["weed", "server", *(f"-{name}={value}" for name, value in flags.items())], {}


def _are_free(first):
    """SeaweedFS takes four ports, and each of them plus 10,000."""
    try:
        for port in (first + step + lift for step in range(4) for lift in (0, 10_000)):
            socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
