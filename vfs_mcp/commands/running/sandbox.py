"""The sandbox of `run_command`: which runner, what it shows of the machine, and what to do when that is too little."""

import os
import re
import shutil
from collections.abc import Iterator
from glob import glob
from pathlib import Path

from ... import limits
from ...errors import InvalidArgument, Unavailable, Unsupported
from ...host_files import user_cache_folder, user_state_folder
from ...root import Root
from ...settings import ServerSettings
from ..sandboxes import (
    SYSTEM,
    Bind,
    BubblewrapSandbox,
    ContainerSandbox,
    Layout,
    Sink,
    Watch,
    deadline,
    hidden_folders,
    scratch_layout,
)
from .copies import Copy

WORK = Path("/work")  # The copy sits here, unless the root is a folder of this machine.
# This is the first process. It joins stderr to stdout, and ends all others when the server's end of stdin closes.
# In a session of its own, the command's `kill 0` reaches neither that watcher nor bubblewrap.
_FIRST = """exec 3<&0 </dev/null 2>&1; (read _ <&3; kill -9 -1) & exec 3<&-
apart=$(command -v setsid); PATH="$1$PATH"; $apart /bin/sh -c "$2"; exit $?"""
# Compilers, interpreters and network programs read these. None of them is a place for secrets.
_PUBLIC = (
    "os-release", "mime.types", "protocols", "services", "timezone", "ld.so.conf*", "ssl/certs", "ssl/openssl.cnf",
    "ssl/cert.pem", "ca-certificates", "pki/ca-trust", "pki/tls/certs", "crypto-policies", "java*", "python3*", "R",
)  # fmt: skip
_FOR_THE_NETWORK = ("resolv.conf", "hosts", "nsswitch.conf")
_USUAL_PROGRAMS = ("python3", "uv", "node", "npm", "cargo", "go", "java", "ruby", "make", "cc")
_NO_PROGRAM = re.compile(
    r": (command )?not found$|bad interpreter|error while loading shared|^(\S*/)?env: .*No such", re.M
)
_NO_NETWORK = re.compile(
    r"could not resolve|name resolution|name or service not known|network is unreachable|EAI_AGAIN|ENOTFOUND|"
    r"ENETUNREACH|dns error|bad address '|dial tcp",
    re.I,
)


class Sandbox:
    def __init__(self, root: Root, settings: ServerSettings) -> None:
        """It raises unless a shell runs in it. There is no other way to run one."""
        self.settings, self._folders = settings, root.fs.backend.host_folders()
        own = (root.state_folder, root.cache_folder, user_state_folder(), user_cache_folder())
        self._private = {_real(folder) for folder in (*own, *self._folders.values()) if folder}
        # They are resolved now, so that nobody can redirect one by replacing a link on the way.
        self._reads = {Path(os.path.normpath(path)): _real(path) for path in settings.run_read}
        for given, real in self._reads.items():
            if not real.exists() or real == real.parent:
                raise InvalidArgument(f"--run-read {given} is missing, or is the whole machine. Name a folder.")
        self.covered = {
            path for real in self._reads.values() if real not in self._private for path in root.fs.inside(real)
        }
        try:
            self._runner = (
                ContainerSandbox(settings.run_image, limits.COMMAND_MAX_SECONDS)
                if settings.run_image
                else BubblewrapSandbox("sh", hidden_folders(root), "--run-image IMAGE with docker or podman")
            )
            if settings.run_image:
                self._check_image()
        except OSError as error:
            raise Unsupported(f"--run has no sandbox: {error}") from None

    def run(self, command: str, copy: Copy, watch: Watch, output: Sink) -> int:
        folders = (path if path.name == "bin" else path / "bin" for path in self._reads)
        programs = "".join(f"{folder}:" for folder in folders if folder.is_dir())
        working_folder, size = self._folders.get("", WORK), self.settings.run_size
        binds = self._binds(copy, working_folder)
        layout = Layout(copy.tmp.top, binds, working_folder, size, self.settings.run_network, limits.RUN_PROCESSES)
        ended = self._runner.launch(["/bin/sh", "-c", _FIRST, "sh", programs, command], layout, watch, output)
        if ended.status < 0 or (ended.status and re.search(r"^(bwrap|Error|docker)\b", ended.stderr, re.M)):
            why = layout.without_host_paths(ended.stderr).strip() or "it was killed"
            raise Unavailable(f"The sandbox failed, and nothing was changed: {why}. Tell the user.")
        return ended.status

    def hints(self, output: str) -> Iterator[str]:
        if _NO_PROGRAM.search(output):
            yield (
                "If a program is installed outside the sandbox, as a virtual environment's Python may be, ask the user "
                "for --run-read DIR. `vfs-mcp check --run` names such folders."
            )
        if _NO_NETWORK.search(output) and not self.settings.run_network:
            yield "The sandbox has no network. If the command needs it, ask the user for --run-network."
        if "not a git repository" in output.lower():
            yield "The copy has no .git. If the command needs it, ask the user for --run-read ROOT/.git."

    def describe(self) -> dict[str, str]:
        """For `vfs-mcp check`. It names folders that files in the root point to, but only the owner can add them."""
        settings = self.settings
        runner = f"the image {settings.run_image}" if settings.run_image else "bubblewrap"
        network = "the network" if settings.run_network else "no network (--run-network gives it)"
        facts = {"run": f"in {runner}, with {network}, on a copy of up to {limits.in_words(settings.run_size)}"}
        facts["run reads"] = ", ".join(map(str, self._reads))
        needs = {} if settings.run_image else {name: shutil.which(name) for name in _USUAL_PROGRAMS}
        for folder in self._folders.values():
            if (git := folder / ".git").exists() and not self._is_read(git):
                facts[f"run lacks {git}"] = f"add --run-read {git} for commands that need it"
        for folder in (*self._folders.values(), *self._reads):
            pythons = (path / "bin" / "python" for path in (folder, *folder.glob("*")))
            needs |= {str(python): str(python) for python in pythons if os.path.lexists(python)}
        for name, place in needs.items():
            shown = (*self._folders.values(), *map(Path, SYSTEM))
            if place and not (self._is_read(real := _real(place)) or any(map(real.is_relative_to, shown))):
                home = next((one.parent for one in real.parents if one.name in ("bin", "shims", "lib")), real.parent)
                facts[f"run lacks {name}"] = f"add --run-read {home} for commands that need it"
        return facts

    def _is_read(self, path: Path) -> bool:
        """A folder round the root shows nothing of the root itself."""
        top = next((folder for folder in self._folders.values() if path.is_relative_to(folder)), None)
        return any(
            path.is_relative_to(real) and not (top and top.is_relative_to(real)) for real in self._reads.values()
        )

    def _binds(self, copy: Copy, working_folder: Path) -> list[Bind]:
        (empty := copy.folder / "empty").mkdir(exist_ok=True)
        binds = [] if self.settings.run_image else list(self._etc(copy))
        for given, real in self._reads.items():
            if _real(real) != real or not real.exists():
                raise Unavailable(
                    "A --run-read folder is gone, or has become a link. Ask the user to restart the server."
                )
            places = {real} if any(map(given.is_relative_to, self._folders.values())) else {given, real}
            for place in places:
                binds.append(Bind(real, place))
                private = (one for one in self._private if one.is_relative_to(real) and one.exists())
                binds += [Bind(empty, place / one.relative_to(real)) for one in private]
        binds.append(Bind(copy.files.top, working_folder, writable=True))
        for name, folder in self._folders.items():  # A mount is at its own path too, for its virtual environment.
            if name and name in copy.index and not copy.index[name].aside:
                binds.append(Bind(copy.files.top / name, folder, writable=True))
                inner = (Path(path) for path in self.covered if path.startswith(name + "/"))
                binds += [Bind(folder / path.relative_to(name), WORK / path) for path in inner]
        return sorted({bind.inside: bind for bind in binds}.values(), key=lambda bind: len(bind.inside.parts))

    def _etc(self, copy: Copy) -> Iterator[Bind]:
        """Many programs fail if their user or `localhost` has no name."""
        own = {
            "passwd": f"user:x:{os.getuid()}:{os.getgid()}::/tmp:/bin/sh\n",
            "group": f"user:x:{os.getgid()}:\n",
            "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
        }
        for name, text in own.items():
            (copy.folder / name).write_text(text)
            yield Bind(copy.folder / name, Path("/etc", name))
        for pattern in (*_PUBLIC, *(_FOR_THE_NETWORK if self.settings.run_network else ())):
            yield from (Bind(path, path) for path in map(Path, glob(f"/etc/{pattern}")) if path.exists())

    def _check_image(self) -> None:
        watch = deadline(limits.COMMAND_STOP_SECONDS, Unsupported("the image did not start in time. Pull it first."))
        with scratch_layout() as layout:
            ended = self._runner.launch(
                ["/bin/sh", "-c", ":"], layout._replace(shell_processes=limits.RUN_PROCESSES), watch
            )
        if ended.status:
            raise Unsupported(f"the image cannot run /bin/sh ({ended.stderr.strip()}). Choose one that has it.")


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
