"""Real sandboxes for tests. Each helper skips the test, saying why, where its programs are absent or cannot work.

No image is pulled: images are imported from this host's programs into a private podman store.
"""

import contextlib
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

# These settings also work inside a VM or container with no systemd, no overlay mounts and low hard limits.
CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "{folder}/tmp"
[network]
network_config_dir = "{folder}/networks"
"""
STORAGE_CONF = """
[storage]
driver = "vfs"
graphroot = "{folder}/store"
rootless_storage_path = "{folder}/store"
runroot = "{folder}/run"
"""


def require_programs(*names: str) -> None:
    if missing := [name for name in names if shutil.which(name) is None]:
        pytest.skip(f"not installed: {', '.join(missing)}")


def require_bubblewrap(*programs: str) -> None:
    require_programs("bwrap", *programs)
    if problem := _bubblewrap_problem():
        pytest.skip(f"bubblewrap cannot make a sandbox here: {problem}")


@functools.cache
def _bubblewrap_problem() -> str | None:
    command = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return f"exit status {ended.returncode}: {ended.stderr.strip()}" if ended.returncode else None


def decode_qr(png: bytes) -> str:
    require_programs("zbarimg")
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder, "code.png")
        image.write_bytes(png)
        ended = subprocess.run(["zbarimg", "--quiet", "--raw", "--nodbus", image], capture_output=True, check=True)
    return ended.stdout.decode().removesuffix("\n")


@dataclass(frozen=True)
class Podman:
    folder: Path
    env: dict[str, str]  # add these to the server's environment

    def __call__(self, *words: str) -> str:
        ended = subprocess.run(
            ["podman", *words], env=os.environ | self.env, capture_output=True, text=True, timeout=120
        )
        if ended.returncode:
            raise RuntimeError(f"podman {words[0]}: {ended.stderr.strip()}")
        return ended.stdout

    def containers(self) -> list[str]:
        return self("ps", "--all", "--quiet").split()

    def import_image(self, name: str, programs: Sequence[str], *changes: str) -> str:
        """An image with these host programs in /bin. `changes` are Dockerfile lines. Returns its full name."""
        require_programs("ldd", *programs)
        files = {f"/bin/{program}": str(shutil.which(program)) for program in programs}
        for program in list(files.values()):
            libraries = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
            files |= {path: path for path in re.findall(r"(/\S+) \(0x", libraries)}
        archive = self.folder / f"{name}.tar"
        with tarfile.open(archive, "w", dereference=True) as tar:
            for inside, source in files.items():
                tar.add(source, inside)
        image = f"localhost/{name}:test"
        self("import", *(f"--change={change}" for change in ("ENV PATH=/bin", *changes)), str(archive), image)
        return image

    def qrencode_image(self) -> str:
        return self.import_image("qrencode", ["qrencode"], f"ENTRYPOINT {json.dumps(['/bin/qrencode'])}")


@contextlib.contextmanager
def private_podman() -> Iterator[Podman]:
    """A podman that has been seen to run a container, with a store of its own that is removed afterwards."""
    if sys.platform != "linux":
        pytest.skip("images are built from this host's programs, which needs Linux")
    require_programs("podman", "runc")
    # Not pytest's tmp_path: podman refuses a runroot of more than 50 characters.
    with tempfile.TemporaryDirectory(prefix="podman-", dir="/tmp") as name:
        folder = Path(name)
        (folder / "containers.conf").write_text(CONTAINERS_CONF.format(folder=folder))
        (folder / "storage.conf").write_text(STORAGE_CONF.format(folder=folder))
        env = {
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
            # The server asks docker first. This keeps it away from the machine's daemon, which lacks our images.
            "DOCKER_HOST": f"unix://{folder}/no-docker.sock",
        }
        podman = Podman(folder, env)
        try:
            try:
                podman("run", "--rm", "--network=none", podman.import_image("probe", ["true"]), "true")
            except RuntimeError as error:
                pytest.skip(f"podman cannot run a container here: {error}")
            yield podman
        finally:
            with contextlib.suppress(RuntimeError):
                podman("rmi", "--all", "--force")  # without root, only podman can remove its layers
