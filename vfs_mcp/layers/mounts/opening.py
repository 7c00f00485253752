"""From a table of mounts to an open `Mounts`. A bad set-up is refused here, by the mount's name."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import permutations
from pathlib import Path
from typing import Any

from ...errors import Denied, InvalidArgument, NotFound, Unavailable, VfsError
from ...fs.backend import Backend
from ...fs.discovery import host_path, open_backend, scheme_of
from ...fs.paths import TEMP_SUFFIX, differ_only_in_spelling, is_within
from ...host_files import make_private_folder
from ...settings import MountSettings, RootSettings, validated
from .backend import Mounts
from .mount import Mount, Unreachable
from .rules import check_rules_can_match

log = logging.getLogger(__name__)
IDENTITY_PREFIX = "mounts under "
_USUAL_SCHEMES = {"gcs": "gs", "abfs": "az", "abfss": "az", "s3a": "s3"}
_NAME_BYTES = 255  # as on a disk
# A colon would make a path look like a URL or a drive. A surrogate stands for a byte that is not UTF-8.
_UNUSABLE = re.compile(r"[/\\:\x00-\x1f\x7f-\x9f\ud800-\udfff]|^\s|\s$|^\.{0,2}$")


def mount_settings(table: Mapping[str, Any], whole: RootSettings) -> dict[str, MountSettings]:
    """Each value is a root, or a table that has one. It opens nothing."""
    if not table:
        raise InvalidArgument("There are no mounts. Name at least one.")
    check_names(table)
    mounts = {}
    is_demanded = whole.deny_secrets and "deny_secrets" in whole.model_fields_set
    for name, value in table.items():
        try:
            mounts[name] = validated(MountSettings, value if isinstance(value, Mapping) else {"root": value}, "option")
        except InvalidArgument as error:
            raise in_mount(name, error) from None
        if is_demanded or "deny_secrets" not in mounts[name].model_fields_set:
            mounts[name] = mounts[name].model_copy(update={"deny_secrets": whole.deny_secrets})
    if whole.storage_options:
        _share_storage_options(mounts, whole.storage_options)
    if whole.load:
        in_memory = [name for name, one in mounts.items() if _scheme(one) == "memory"]
        if len(in_memory) != 1 or mounts[in_memory[0]].load:
            raise InvalidArgument("--load needs exactly one memory:// mount to fill. Set load under [mounts.NAME].")
        mounts[in_memory[0]] = mounts[in_memory[0]].model_copy(update={"load": whole.load})
    return mounts


def open_mounts(settings: Mapping[str, MountSettings], state_folder: Path | None) -> Mounts:
    stores = _open_stores(settings)
    with ExitStack() as on_failure:
        for store in stores.values():
            if isinstance(store, Backend):
                on_failure.callback(store.close)
        mounts = [_mount(name, stores[name], one) for name, one in settings.items()]
        _check_overlap(mounts)
        missing = [mount for mount in mounts if mount.failure]
        if len(missing) == len(mounts):
            raise Unavailable(" ".join(["No mount can be reached.", *(f"'{m.name}': {m.failure}" for m in missing)]))
        for mount in missing:
            log.warning("The mount '%s' cannot be reached, so it answers UNAVAILABLE. %s", mount.name, mount.failure)
        backend = Mounts(mounts, IDENTITY_PREFIX + _history_home(mounts, state_folder))
        on_failure.pop_all()
    return backend


def check_without_opening(table: Mapping[str, Any], whole: RootSettings) -> None:
    """Refuse what can be seen to be wrong from the names and addresses alone."""
    unopened = Unavailable("It has not been opened.")
    mounts = [_mount(name, unopened, one) for name, one in mount_settings(table, whole).items()]
    _check_overlap([mount for mount in mounts if _scheme(mount.settings) == "file"])
    check_rules_can_match(whole, Mounts(mounts, "").folder_spellings())


def in_mount(name: str, error: VfsError) -> VfsError:
    return type(error)(f"In the mount '{name}': {error}")


def _scheme(settings: MountSettings) -> str | None:
    """None for a ready filesystem."""
    if isinstance(settings.root, os.PathLike):
        return "file"
    if not isinstance(settings.root, str):
        return None
    scheme = scheme_of(settings.root)
    return _USUAL_SCHEMES.get(scheme, scheme)


def _is_remote(settings: MountSettings) -> bool:
    return _scheme(settings) not in (None, "file", "memory")


def _share_storage_options(mounts: dict[str, MountSettings], options: Mapping[str, Any]) -> None:
    """They go to the remote mounts, if those are of one kind: a key for one service must not reach another."""
    takers = {name: one for name, one in mounts.items() if _is_remote(one)}
    if len({_scheme(one) for one in takers.values()}) != 1:
        why = f"the mounts {', '.join(takers)} are stores of different kinds" if takers else "no mount takes any"
        raise InvalidArgument(f"Storage options were given for the whole, but {why}. Set them under [mounts.NAME].")
    for name, one in takers.items():
        mounts[name] = one.model_copy(update={"storage_options": {**options, **one.storage_options}})


def _open_stores(settings: Mapping[str, MountSettings]) -> dict[str, Backend | VfsError]:
    """Remote stores are opened side by side, so that several dead endpoints delay the start no longer than one."""

    def open_one(one: MountSettings) -> Backend | VfsError:
        try:
            return open_backend(one.root, one.storage_options)
        except VfsError as error:
            return error

    stores = {name: open_one(one) for name, one in settings.items() if not _is_remote(one)}
    if remote := {name: one for name, one in settings.items() if name not in stores}:
        with ThreadPoolExecutor(len(remote), "vfs-mcp mount") as pool:
            stores |= zip(remote, pool.map(open_one, remote.values()), strict=True)
    return stores


def _mount(name: str, store: Backend | VfsError, settings: MountSettings) -> Mount:
    """A store that is away may come back, so the others are served. A mistake in the options will not mend itself."""
    if isinstance(store, NotFound | Unavailable | Denied):
        url = os.fspath(settings.root) if _scheme(settings) else f"fsspec://{name}"
        store = Unreachable(name, url, store)
    if isinstance(store, VfsError):
        raise in_mount(name, store)
    return Mount(name, store, settings)


def _check_overlap(mounts: Sequence[Mount]) -> None:
    """One file under two names would get round the rules of either, and a move could land on its own source."""
    for inner, outer in permutations(mounts, 2):
        if inner.store is outer.store or (inner.lasts and outer.lasts and _lies_within(inner.store, outer.store)):
            raise InvalidArgument(
                f"The mounts '{inner.name}' and '{outer.name}' overlap: the first is, or lies inside, the second. "
                f"Serve only '{outer.name}'; --protect and --deny set a part of it apart."
            )


def _lies_within(inner: Backend, outer: Backend) -> bool:
    if inner.identity == outer.identity:
        return True
    if (folder := _folder_of(inner)) and (top := _folder_of(outer)):
        # Folders are also compared as files, since a bind mount or another letter case gives one folder two paths.
        return any(one == top or _is_same_folder(one, top) for one in (folder, *folder.parents))
    if not (inner.spellings and outer.spellings):
        return False
    # An identity is an address and whatever else tells stores apart, such as a bucket's endpoint.
    inner_address, outer_address = inner.spellings[0].rstrip("/"), outer.spellings[0].rstrip("/")
    is_same_store = _without(inner_address, inner.identity) == _without(outer_address, outer.identity)
    return is_same_store and is_within(_with_usual_scheme(inner_address), _with_usual_scheme(outer_address))


def _without(address: str, identity: str) -> str:
    """Only the last one goes, since the folder `/me` also stands at the start of `sftp://me@host/me`."""
    return ("".join(identity.rsplit(address, 1)) if address else identity).strip("/")


def _with_usual_scheme(address: str) -> str:
    scheme, separator, rest = address.partition("://")
    return _USUAL_SCHEMES.get(scheme, scheme) + separator + rest


def _folder_of(store: Backend) -> Path | None:
    is_missing_folder = isinstance(store, Unreachable) and not store.metadata.open_world
    return Path(store.identity) if is_missing_folder else store.host_folder


def _is_same_folder(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return one.samefile(other)
    return False


def _history_home(mounts: Sequence[Mount], state_folder: Path | None) -> str:
    """The identity of the first store that lasts and can be written, even while that store is away."""
    for mount in mounts:
        if mount.lasts and mount.writable:
            identity = _remote_identity(mount, state_folder) if _is_remote(mount.settings) else mount.store.identity
            if identity:
                return identity
    return mounts[0].store.identity


def _remote_identity(mount: Mount, state_folder: Path | None) -> str | None:
    """A remote store tells its identity only once it is open, so the last one that its URL had is remembered."""
    identity = None if mount.failure else mount.store.identity
    if state_folder is None:
        return identity
    url = os.fsencode(mount.settings.root.rstrip("/"))
    note = state_folder / "mounts" / hashlib.sha256(url).hexdigest()[:16]
    remembered = None
    with suppress(OSError):
        remembered = os.fsdecode(note.read_bytes())
    if identity and identity != remembered:
        with suppress(OSError):
            make_private_folder(note.parent)
            note.write_bytes(os.fsencode(identity))
    return identity or remembered


def name_for(root: str) -> str:
    """The last part of a folder's path or of a URL. It never holds the URL's password or query."""
    last = root.rpartition("::")[2] if scheme_of(root) != "file" else root
    if scheme_of(last) == "file":
        return os.path.basename(os.path.abspath(host_path(last)))
    scheme, _, rest = last.partition("://")
    host, _, path = re.sub(r"\?[^?]*=.*", "", rest).partition("/")
    return path.rstrip("/").rpartition("/")[2] or host.rpartition("@")[2].partition(":")[0] or scheme


def check_names(names: Iterable[object]) -> None:
    """Names that differ only in case count as one, because path rules ignore case."""
    seen: list[str] = []
    for name in names:
        if not isinstance(name, str) or not _is_usable(name):
            raise InvalidArgument(
                f"{name!r} cannot be a mount's name. Give one plain folder name, with no slash, colon or control "
                "character: --mount NAME=ROOT."
            )
        if any(differ_only_in_spelling(name, other) for other in seen):
            raise InvalidArgument(f"The mount name '{name}' is repeated. Give each its own: --mount NAME=ROOT.")
        seen.append(name)


def _is_usable(name: str) -> bool:
    return not (_UNUSABLE.search(name) or name.endswith(TEMP_SUFFIX) or len(name.encode()) > _NAME_BYTES)
