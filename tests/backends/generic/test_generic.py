import errno
import functools
import http.server
import io
import os
import socket
import stat
import subprocess
import sys
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import fsspec
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from support.mounts import MountsBox
from support.sftp import sftp_server
from vfs_mcp import limits
from vfs_mcp.errors import (
    Denied,
    InvalidArgument,
    LostRace,
    NotADirectory,
    NotAFile,
    NotFound,
    OutsideRoot,
    Unavailable,
    Unsupported,
    VfsError,
)
from vfs_mcp_backends.generic import GenericBackend, checked, secrecy
from vfs_mcp_backends.local import LocalBackend

LONG_AGO = 1_600_000_000
SECRET = "hunter2-s3cret"
ONLY_S3FS = {"version_aware": False}  # With an option that only it knows, s3fs itself serves the bucket.


def put(backend, path, data, replaces=None):
    backend.write(path, [data], replaces=replaces, attributes={}, tag="t")


def kinds(backend, folder=""):
    return sorted((entry.path, entry.kind) for entry in backend.entries(folder))


def cache_version(backend, path):
    with backend.scan(True) as scan:
        entry = scan.find(*path.rpartition("/")[::2])
        ((_, version),) = scan.read_many([entry], 100)
        assert scan.versions([entry]) == [version]
    return version


def private_memory():
    return MemoryFileSystem(global_store=False, skip_instance_cache=True)


def make_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def make_tar(path, members, mode="w"):
    """A member is its bytes, or (type, link target)."""
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                info.type, info.linkname = data
            elif name.endswith("/"):
                info.type = tarfile.DIRTYPE
            else:
                info.size = len(data)
            archive.addfile(info, io.BytesIO(data) if info.isreg() else None)
    return path


class Share(fsspec.AbstractFileSystem):
    """A driver with real folders and a rename that never overwrites, as SMB's."""

    protocol = "smb"
    root_marker = "/"
    cachable = False
    failure = None

    def __init__(self, folder):
        super().__init__()
        self.folder, self.disk = str(folder), fsspec.filesystem("file")

    def info(self, path, **kwargs):
        if self.failure:
            raise self.failure
        return self.disk.info(self.folder + path) | {"name": path}

    def ls(self, path, detail=True, **kwargs):
        return [self.info(f"{path.rstrip('/')}/{name}") for name in os.listdir(self.folder + path)]

    def _open(self, path, mode="rb", **kwargs):
        return open(self.folder + path, mode)

    def mv(self, old, new):
        if os.path.lexists(self.folder + new):
            raise FileExistsError(new)
        os.rename(self.folder + old, self.folder + new)

    def rm_file(self, path):
        os.unlink(self.folder + path)

    def mkdir(self, path):
        os.mkdir(self.folder + path)

    def rmdir(self, path):
        os.rmdir(self.folder + path)


@pytest.fixture
def opened():
    with ExitStack() as stack:

        def open_backend(url="", **options):
            backend = GenericBackend(url, **options)
            stack.callback(backend.close)
            return backend

        yield open_backend


@pytest.fixture
def server():
    with sftp_server() as running:
        yield running


@pytest.fixture
def home(tmp_path):
    (tmp_path / "ro[o]t").mkdir()
    return tmp_path / "ro[o]t"


@pytest.fixture
def sftp(server, home, opened):
    return opened(server.url(home), **server.options)


@pytest.fixture(scope="module")
def moto_options():
    from moto.server import ThreadedMotoServer

    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    yield {
        "endpoint_url": f"http://127.0.0.1:{moto.get_host_and_port()[1]}",
        "key": "testing",
        "secret": SECRET,
        "client_kwargs": {"region_name": "us-east-1"},
    }
    moto.stop()


@pytest.fixture
def bucket(moto_options):
    """s3fs stands in for the drivers of other object stores."""
    fs, name = fsspec.filesystem("s3", skip_instance_cache=True, **moto_options), f"b{os.urandom(6).hex()}"
    fs.call_s3("create_bucket", Bucket=name)
    return fs, name


@pytest.fixture(params=["memory", "prefixed memory", "sftp", "share", "objects"])
def writable(request, opened, home):
    if request.param == "sftp":
        return request.getfixturevalue("sftp")
    if request.param == "objects":
        name = request.getfixturevalue("bucket")[1]
        return opened(f"simplecache::s3://{name}/ro[o]t", s3=request.getfixturevalue("moto_options") | ONLY_S3FS)
    if request.param == "share":
        return opened(filesystem=Share(home))
    fs = private_memory()
    if request.param == "prefixed memory":
        fs.mkdir("/ro[o]t")
        fs = DirFileSystem("/ro[o]t", fs, skip_instance_cache=True)
    return opened(filesystem=fs)


class TestWritableStores:
    def test_names_are_literal(self, writable):
        names = ["[id].tsx", "i.tsx", "a*", "ab", "q?x#y", "%2e", "é ü", "a::b"]
        for name in names:
            put(writable, name, name.encode())
        writable.remove_file(writable.entry("[id].tsx"))
        writable.move_entry(writable.entry("a*"), "b*", replaces=None, tag="t")
        found = {entry.path: writable.read(entry.path)[0].decode() for entry in writable.entries("")}
        assert found == {name: name for name in names if name not in ("[id].tsx", "a*")} | {"b*": "a*"}

    def test_ranges(self, writable):
        data = os.urandom(limits.CHUNK_BYTES + 12_345)
        put(writable, "big", data)
        put(writable, "empty", b"")
        for start, end in [(0, 0), (0, 5), (70_000, 3_000_001), (len(data) - 1, None), (len(data) + 1, None)]:
            assert writable.read("big", start, end)[0] == data[start:end]
        assert b"".join(writable.chunks(writable.entry("big"))) == data
        assert writable.read("empty", 0, 10)[0] == b""

    def test_a_stale_version_changes_nothing(self, writable):
        put(writable, "f", b"one")
        (stale,) = writable.entries("")
        put(writable, "f", b"two", stale)
        for change in (
            lambda: put(writable, "f", b"new"),
            lambda: put(writable, "f", b"new", stale),
            lambda: writable.remove_file(stale),
            lambda: writable.move_entry(stale, "g", replaces=None, tag="t"),
        ):
            with pytest.raises(LostRace):
                change()
        assert kinds(writable) == [("f", "file")]
        assert writable.read("f")[0] == b"two"

    def test_files_and_folders_are_never_confused(self, writable):
        writable.make_folder("d")
        put(writable, "f", b"x")
        with pytest.raises(LostRace):
            put(writable, "d", b"x")
        with pytest.raises(IsADirectoryError):
            put(writable, "d", b"x", writable.entry("d"))
        for path in ("f/x", "f/x/y"):
            with pytest.raises(NotADirectoryError):
                put(writable, path, b"x")
        with pytest.raises(FileExistsError):
            writable.make_folder("f")
        assert kinds(writable) == [("d", "directory"), ("f", "file")]

    def test_folders_outlive_their_files(self, writable):
        writable.make_folder("d")
        put(writable, "d/f", b"x")
        with pytest.raises(OSError, match=f"Errno {errno.ENOTEMPTY}"):
            writable.remove_folder("d")
        writable.remove_file(writable.entry("d/f"))
        assert kinds(writable, "d") == []
        writable.remove_folder("d")
        assert kinds(writable) == []

    def test_failing_content_leaves_the_old_file(self, writable):
        def chunks():
            yield b"half"
            raise KeyError

        put(writable, "f", b"old")
        with pytest.raises(KeyError):
            writable.write("f", chunks(), replaces=writable.entry("f"), attributes={}, tag="t")
        assert (kinds(writable), writable.read("f")[0]) == ([("f", "file")], b"old")

    def test_threads(self, writable):
        def round_trip(number):
            put(writable, f"f{number}", b"%d" % number * 20_000)
            return writable.read(f"f{number}")[0] == b"%d" % number * 20_000

        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(round_trip, range(24)))
        assert len(writable.entries("")) == 24

    def test_check_admits_the_window(self, writable):
        assert "small window, not atomically" in writable.diagnose(True)["preconditions"]
        assert ("no conditional writes" in (writable.replica_warning() or "")) != writable.capabilities.ephemeral

    def test_closed(self, writable):
        writable.close()
        with pytest.raises(Unavailable, match="closed"):
            writable.entry("f")


class TestSftp:
    def test_description(self, server, home, opened):
        backend = opened(server.url(home, SECRET), passphrase=SECRET, **server.options)
        assert backend.metadata.model_dump() == {
            "extras": {"backend": "sftp"},
            "open_world": True,
            "service_domains": ("cloud_storage",),
        }
        assert SECRET not in repr((backend, backend.title, backend.identity, backend.spellings))
        assert server.url(home) in backend.spellings
        assert backend.identity == opened(server.url(f"{home}/"), timeout=3, **server.options).identity
        assert backend.identity != opened(server.url(home.parent), **server.options).identity

    def test_a_ready_filesystem_stays_open(self, server, home, opened):
        (home / "f").write_text("x")
        options = {key: value for key, value in server.options.items() if key != "known_hosts"}
        fs, path = fsspec.url_to_fs(server.url(home), skip_instance_cache=True, **options)
        with fs.client:
            backend = opened(filesystem=DirFileSystem(path, fs, skip_instance_cache=True))
            assert backend.read("f")[0] == b"x"
            backend.close()
            assert fs.cat_file(f"{path}/f") == b"x"

    def test_a_write_keeps_the_mode_and_replaces_the_file_whole(self, sftp, home):
        (home / "run").write_text("old")
        (home / "run").chmod(0o750)
        with (home / "run").open() as reader:
            put(sftp, "run", b"newer", sftp.entry("run"))
            assert reader.read() == "old"
        assert ((home / "run").read_text(), stat.S_IMODE((home / "run").stat().st_mode)) == ("newer", 0o750)
        assert os.listdir(home) == ["run"]

    def test_a_rewrite_that_keeps_size_and_time_is_caught(self, sftp, home):
        (home / "f").write_text("one")
        before, entry = (home / "f").stat(), sftp.read("f")[1]
        (home / "f").write_text("two")
        os.utime(home / "f", ns=(before.st_atime_ns, before.st_mtime_ns))
        with pytest.raises(LostRace):
            put(sftp, "f", b"mine", entry)
        assert (os.listdir(home), (home / "f").read_text()) == (["f"], "two")

    def test_young_versions_are_not_cached(self, sftp, home, monkeypatch):
        (home / "f").write_text("one")
        lagging = (home / "f").stat().st_mtime - 3_600
        for path in (home / "f", home):
            os.utime(path, (lagging, lagging))
        monkeypatch.setattr(checked, "_TICK_SECONDS", 600)
        assert cache_version(sftp, "f") is None
        monkeypatch.setattr(checked, "_TICK_SECONDS", -1)
        assert cache_version(sftp, "f") is not None

    def test_a_renamed_twin_has_another_cache_version(self, sftp, home):
        for name in "ab":
            (home / name).write_text(name)
        for path in (home / "a", home / "b", home):
            os.utime(path, (LONG_AGO, LONG_AGO))
        before = cache_version(sftp, "a")
        (home / "b").rename(home / "a")
        assert before is not None
        assert cache_version(sftp, "a") != before

    def test_odd_entries(self, sftp, home):
        os.mkfifo(home / "pipe")
        (home / os.fsdecode(b"caf\xe9")).write_text("x")
        assert kinds(sftp) == [("caf\udce9", "file"), ("pipe", "other")]
        assert sftp.read("caf\udce9")[0] == b"x"
        with pytest.raises(NotAFile):
            sftp.read("pipe")

    def test_links_inside_resolve(self, sftp, home):
        (home / "d").mkdir()
        targets = {"relative": "d", "absolute": f"{home}/d", "round": f"../{home.name}/d", "twice": "relative"}
        for name, target in targets.items():
            sftp.symlink(name, target, replaces=None, tag="t")
            assert (os.readlink(home / name), sftp.readlink(name)) == (target, target)
            assert (sftp.resolve(f"{name}/new", True), sftp.resolve(name, False)) == ("d/new", name)
        (home / "loop").symlink_to("loop")
        with pytest.raises(NotFound, match="loop"):
            sftp.resolve("loop", True)

    def test_tidy_takes_only_its_tag(self, sftp, home):
        for name in (".t.1.vfs-tmp", ".u.1.vfs-tmp"):
            (home / name).touch()
        sftp.tidy(["f", "gone/f"], "t")
        assert os.listdir(home) == [".u.1.vfs-tmp"]

    def test_an_outage_is_unavailable_and_ends(self, server, sftp, home):
        put(sftp, "f", b"x")
        server.stop()
        for call in (sftp.entry, sftp.entries, sftp.read, sftp.make_folder, lambda path: sftp.resolve(path, True)):
            with pytest.raises(Unavailable):
                call("f")
        server.start()
        assert sftp.read("f")[0] == b"x"

    def test_failures_at_start(self, server, home):
        (home / "f").touch()
        wrong_key = server.options | {"key_filename": server.new_key("other_key")}
        cases = [(home / "no", server.options, NotFound), (home / "f", server.options, NotADirectory)]
        for path, options, expected in [*cases, (home, wrong_key, Denied)]:
            with pytest.raises(expected) as caught:
                GenericBackend(server.url(path, SECRET), **options)
            assert SECRET not in str(caught.value)
        server.stop()
        with pytest.raises(Unavailable, match="Unable to connect"):
            GenericBackend(server.url(home), **server.options)

    def test_an_archive_on_the_server(self, server, home, opened):
        data = os.urandom(600_000)
        backend = opened(f"zip://::{server.url(make_zip(home / 'a.zip', {'f': data}), SECRET)}", **server.options)
        assert (backend.metadata.open_world, backend.metadata.extras) == (True, {"backend": "zip"})
        assert SECRET not in backend.identity + backend.title
        server.stop()
        with pytest.raises(Unavailable):
            backend.read("f")
        server.start()
        assert backend.read("f")[0] == data


@pytest.mark.parametrize("kind", ["sftp", "cached folder", "share"])
def test_no_operation_goes_through_a_link(kind, request, home, opened):
    outside = home.parent / "outside"
    (outside / "d").mkdir(parents=True)
    (outside / "f").write_text("private")
    (outside / "f").chmod(0o600)
    (home / "own").write_text("own")
    (home / "out").symlink_to("../outside")
    (home / "leak").symlink_to(outside / "f")
    if kind == "sftp":
        backend = request.getfixturevalue("sftp")
    else:
        backend = opened(filesystem=Share(home)) if kind == "share" else opened(f"simplecache::file://{home}")
    assert kinds(backend) == [("leak", "link"), ("out", "link"), ("own", "file")]
    own = backend.entry("own")
    for path in ("leak", "out", "out/f", "out/d/new"):
        with pytest.raises(Unsupported if kind == "share" else OutsideRoot):
            backend.resolve(path, True)
    calls = [backend.read, backend.entries, backend.make_folder, backend.remove_folder]
    calls += [lambda path: backend.chmod(path, 0o777), lambda path: put(backend, path, b"x")]
    calls += [lambda path: backend.move_entry(own, path, replaces=None, tag="t")]
    calls += [lambda path: backend.symlink(path, "own", replaces=None, tag="t")]
    for call in calls:
        for path in ("leak", "out", "out/f", "out/d", "out/new", "out/d/new"):
            with pytest.raises(OSError):
                call(path)
    put(backend, "leak", b"mine", backend.entry("leak"))
    backend.remove_file(backend.entry("out"))
    assert sorted(path.name for path in outside.rglob("*")) == ["d", "f"]
    assert ((outside / "f").read_text(), stat.S_IMODE((outside / "f").stat().st_mode)) == ("private", 0o600)


@pytest.fixture(params=["zip", "tar", "tar:gz", "tar:bz2", "tar:xz"])
def archive(request, tmp_path):
    """Writes the members, and gives the URL of a folder among them."""
    protocol, _, compression = request.param.partition(":")

    def write(members, root=""):
        path = tmp_path / "a[1].bin"
        make_zip(path, members) if protocol == "zip" else make_tar(path, members, f"w:{compression}")
        return f"{protocol}://{root}::{path}"

    return write


class TestArchives:
    def test_reading(self, archive, opened):
        data = os.urandom(50_000)
        backend = opened(archive({"./top": b"t", "s[u]b/deep/[id].tsx": data, "s[u]b/empty/": b""}))
        assert kinds(backend) == [("s[u]b", "directory"), ("top", "file")]
        assert kinds(backend, "s[u]b/empty") == []
        for start, end in [(40_000, None), (5, 10), (0, 0)]:
            assert backend.read("s[u]b/deep/[id].tsx", start, end)[0] == data[start:end]
        assert (backend.capabilities.writable, backend.metadata.open_world) == (False, False)
        assert backend.metadata.service_domains == ()
        with pytest.raises(Unsupported):
            put(backend, "new", b"x")

    def test_odd_members(self, archive, opened):
        members = dict.fromkeys(["../up", "/abs", "s/a//b", "s/../secret", "s/ok", "secret", "s/ok/under"], b"x")
        assert kinds(opened(archive(members))) == [
            ("../up", "unnamable"), ("/abs", "unnamable"), ("s", "directory"), ("secret", "file")
        ]  # fmt: skip
        backend = opened(archive(members, "s"))
        assert kinds(backend) == [("../secret", "unnamable"), ("a", "directory"), ("ok", "directory"), ("ok", "file")]
        assert kinds(backend, "a") == [("a//b", "unnamable")]
        assert (backend.read("ok/under")[0], backend.folder("ok").kind) == (b"x", "directory")
        with pytest.raises(InvalidArgument):
            backend.read("../secret")

    def test_a_replaced_archive_is_seen(self, archive, opened, tmp_path):
        backend = opened(archive({"f": b"one"}))
        before = backend.entry("f").version
        (tmp_path / "a[1].bin").rename(tmp_path / "old")
        with pytest.raises(Unavailable):
            backend.entry("f")
        archive({"f": b"two"})
        assert backend.read("f")[0] == b"two"
        assert backend.entry("f").version != before

    def test_failures_at_start(self, archive, tmp_path):
        url = archive({"f": b"x"})
        for root, expected in [("no", NotFound), ("f", NotADirectory)]:
            with pytest.raises(expected):
                GenericBackend(url.replace("://", f"://{root}"))
        (tmp_path / "a[1].bin").write_text("not an archive")
        with pytest.raises(Unsupported, match="damaged"):
            GenericBackend(url)
        (tmp_path / "a[1].bin").unlink()
        with pytest.raises(NotFound):
            GenericBackend(url)
        os.mkfifo(tmp_path / "a[1].bin")
        with pytest.raises(NotAFile):
            GenericBackend(url)

    def test_links_and_devices_in_a_tar(self, tmp_path, opened):
        members = {"secret": b"s", "s/f": b"f", "s/hard": (tarfile.LNKTYPE, "s/f"), "s/pipe": (tarfile.FIFOTYPE, "")}
        links = {"in": "f", "up": "../secret", "abs": "/secret"}
        members |= {f"s/{name}": (tarfile.SYMTYPE, target) for name, target in links.items()}
        backend = opened(f"tar://s::{make_tar(tmp_path / 'a.tar', members)}")
        assert dict(kinds(backend)) == {"f": "file", "hard": "file", "pipe": "other"} | dict.fromkeys(links, "link")
        assert (backend.resolve("in", True), backend.read("hard")[0]) == ("f", b"f")
        for name in ("up", "abs"):
            with pytest.raises(OutsideRoot):
                backend.resolve(name, True)

    def test_a_damaged_member_spoils_no_other(self, tmp_path, opened):
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as file:
            file.writestr("bad", b"CONTENT")
            file.writestr("good", b"fine")
        (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes().replace(b"CONTENT", b"GARBAGE"))
        backend = opened(f"zip://::{tmp_path}/a.zip")
        with pytest.raises(Unsupported, match="damaged"):
            backend.read("bad")
        assert backend.read("good")[0] == b"fine"

    def test_ready_and_nested(self, tmp_path, opened):
        inner = make_zip(tmp_path / "a.zip", {"d/f": b"x"})
        outer = make_tar(tmp_path / "b.tar", {"a.zip": inner.read_bytes()})
        by_path, by_file = (fsspec.filesystem("zip", fo=fo) for fo in (str(inner), io.BytesIO(inner.read_bytes())))
        assert opened(filesystem=by_path).identity == opened("zip://", fo=str(inner)).identity
        assert opened(filesystem=DirFileSystem("d", by_file, skip_instance_cache=True)).read("f")[0] == b"x"
        assert opened(f"zip://d::tar://a.zip::{outer}").read("f")[0] == b"x"

    def test_identity_is_the_same_from_anywhere(self, tmp_path, opened):
        path = make_zip(tmp_path / "a.zip", {"d/f": b"x"})
        code = "from vfs_mcp_backends.generic import GenericBackend as G; print(G('zip://::a.zip').identity)"
        there = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
        assert there.stdout.strip() == opened(f"zip://::file://{path}").identity != opened(f"zip://d::{path}").identity


class TestOtherDrivers:
    def test_memory(self, opened):
        fs = private_memory()
        fs.pipe_file("/d/f", b"x")
        backend = opened(filesystem=fs)
        assert (backend.metadata.open_world, backend.metadata.extras) == (False, {"backend": "memory"})
        assert backend.identity != opened(filesystem=private_memory()).identity
        assert cache_version(backend, "d/f") is None
        backend.remove_file(backend.entry("d/f"))
        assert kinds(backend) == [("d", "directory")]
        with pytest.raises(NotFound):
            GenericBackend("", filesystem=DirFileSystem("/no", fs, skip_instance_cache=True))

    def test_a_wrapped_folder_is_the_disk_backend(self, home, opened):
        assert isinstance(opened(f"simplecache::file://{home}"), LocalBackend)
        assert opened(f"dir://{home.name}::{home.parent}").host_folder == home

    def test_objects(self, bucket, moto_options, opened):
        fs, name = bucket
        moto_options = moto_options | ONLY_S3FS
        backend = opened(f"s3://{name}/p", **moto_options)
        assert (backend.capabilities.implicit_folders, kinds(backend)) == (True, [])
        for key in ("f", "v?versionId=1", "x", "x/y"):
            fs.call_s3("put_object", Bucket=name, Key=f"p/{key}", Body=b"one")
        assert kinds(backend) == [("f", "file"), ("v?versionId=1", "unnamable"), ("x", "directory"), ("x", "file")]
        assert kinds(backend, "x") == [("x/y", "file")]
        before = cache_version(backend, "f")
        fs.pipe_file(f"{name}/p/f", b"two")
        assert None is not before != cache_version(backend, "f")
        for path in ("f?versionId=1", "a\\..\\..\\q"):
            with pytest.raises(Unsupported):
                backend.read(path)
        assert backend.identity == opened(f"s3://{name}/p/", **moto_options | {"secret": "rotated"}).identity
        assert backend.identity != opened(f"s3://{name}/q", **moto_options).identity
        with pytest.raises(NotFound):
            GenericBackend(f"s3://{name}-missing/p", **moto_options)

    def test_an_s3fs_object_or_a_chain_gets_conditions_and_keeps_headers(self, bucket, moto_options, opened):
        fs, name = bucket
        roots = [opened(filesystem=DirFileSystem(name, fs)), opened(f"simplecache::s3://{name}", **moto_options)]
        for backend in roots:
            fs.call_s3("put_object", Bucket=name, Key="f", Body=b"old", CacheControl="private")
            put(backend, "f", b"new", backend.entry("f"))
            assert fs.call_s3("head_object", Bucket=name, Key="f")["CacheControl"] == "private"
            assert backend.replica_warning() is None
            assert backend.identity == secrecy.address_and_identity(fs, name, "s3")[1]

    @pytest.mark.parametrize("listed", [0, 4, 99])
    def test_a_file_of_another_size_than_listed_is_not_moved_by_half(self, home, disk, listed):
        class Misinformed(Share):
            def info(self, path, **kwargs):
                return super().info(path) | {"size": listed}

        (home / "f").write_text("0123456789")
        share = SimpleNamespace(url=Misinformed(home), options={}, env={}, kind="share")
        with closing(MountsBox(home.parent / "both", share=share, disk=disk)) as both:
            for answer in (both.move("share/f", "disk/f"), both.call("read_content", paths=["share/f"])):
                assert answer.codes == ["UNAVAILABLE"] and "more or fewer bytes" in answer.text
        assert ((home / "f").read_text(), disk.tree()) == ("0123456789", {})

    def test_a_write_that_the_store_cuts_short_replaces_nothing(self, home, opened):
        fs = Share(home)
        fs.pipe_file = lambda path, data: (home / path.lstrip("/")).write_bytes(data[:-1])
        backend = opened(filesystem=fs)
        (home / "f").write_text("old")
        with pytest.raises(Unavailable, match="did not keep all of 'f'"):
            put(backend, "f", b"newer", backend.entry("f"))
        assert (os.listdir(home), (home / "f").read_text()) == (["f"], "old")

    def test_a_web_server(self, home, opened):
        (home / "a b").mkdir()
        (home / "a b" / "q?.txt").write_text("0123456789")
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=home)
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as web:
            threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
            try:
                backend = opened(f"http://127.0.0.1:{web.server_port}/")
                assert (backend.capabilities.writable, kinds(backend)) == (False, [("a b", "directory")])
                assert kinds(backend, "a b") == [("a b/q?.txt", "file")]
                assert backend.read("a b/q?.txt", 2, 5)[0] == b"234"
                with pytest.raises(FileNotFoundError):
                    backend.entry("no")
            finally:
                web.shutdown()
        with pytest.raises(Unavailable):
            backend.entry("no")

    def test_any_exception_becomes_ours(self, home, opened):
        fs = Share(home)
        backend = opened(filesystem=fs)
        disguised = FileNotFoundError(SECRET)
        disguised.__cause__ = ConnectionResetError()
        for fs.failure in (RuntimeError(SECRET), OSError(SECRET), disguised):
            with pytest.raises(Unavailable) as caught:
                backend.entry("f")
            assert SECRET not in str(caught.value)


class TestStart:
    def test_unknown_protocol(self):
        with pytest.raises(InvalidArgument, match="Unknown protocol 'nope'"):
            GenericBackend("zip://::nope://x/a.zip")

    @pytest.mark.parametrize(("protocol", "package"), [("gs", "gcsfs"), ("az", "adlfs"), ("sftp", "paramiko")])
    def test_missing_driver(self, protocol, package, monkeypatch):
        def missing(protocol):
            raise ImportError

        monkeypatch.setattr(fsspec, "get_filesystem_class", missing)
        with pytest.raises(Unsupported, match=f"pip install '{package}'"):
            GenericBackend(f"{protocol}://127.0.0.1/x")

    @pytest.mark.parametrize("password", ["hun/ter2", "hun#ter2", "hun?ter2", "hun::ter2", "hun@ter2/x"])
    def test_a_password_that_breaks_the_url_is_not_shown(self, password):
        with pytest.raises(InvalidArgument, match="-o password") as caught:
            GenericBackend(f"sftp://me:{password}@127.0.0.1:1/x")
        assert "hun" not in str(caught.value)

    def test_a_driver_that_quotes_its_secrets(self, monkeypatch):
        class Talkative(fsspec.AbstractFileSystem):
            def __init__(self, **options):
                raise ValueError(f"quota exceeded for {options} and in-the-url")

        monkeypatch.setattr(fsspec, "get_filesystem_class", lambda _: Talkative)
        with pytest.raises(VfsError, match="quota exceeded") as caught:
            GenericBackend("talk://me:in-the-url@h/p?sig=signature", token="t0k", extra={"unheard_of": SECRET})
        assert not [secret for secret in ("in-the-url", "signature", "t0k", SECRET) if secret in str(caught.value)]

    def test_a_silent_server(self, monkeypatch):
        monkeypatch.setattr(limits, "START_SECONDS", 0.2)
        with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Unavailable, match="no answer within"):
            GenericBackend(f"ftp://127.0.0.1:{silent.getsockname()[1]}/x")
