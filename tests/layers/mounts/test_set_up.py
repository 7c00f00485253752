"""The forms in which mounts are named, and the set-ups that are refused at start."""

import json
from pathlib import Path

import fsspec
import pytest

from support.s3 import free_port
from support.sftp import rclone_server
from support.wire import StdioClient, run, server_env
from vfs_mcp import VfsError, open_root
from vfs_mcp.cli.parsing import parse
from vfs_mcp.cli.setup import Setup
from vfs_mcp.layers.mounts.opening import name_for


@pytest.fixture
def here(tmp_path, monkeypatch):
    for name in ("app/sub", "lib", "other/app", "year=2024"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "lib/f").write_text("in lib")
    (tmp_path / "alias").symlink_to("app")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def setup_of(line):
    return Setup(parse(line.split())[1])


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("app", []),
        ("app lib/", ["app", "lib"]),
        ("--mount only=app", ["only"]),
        ("--read-only-mount b=lib --deny x ./app --mount=c=memory://", ["b", "app", "c"]),
        ("--mount year=2024 --mount lib --mount y=app", ["year=2024", "lib", "y"]),
        ("call list_files --root lib --mount t=memory:// --root=app", ["lib", "t", "app"]),
        ("history app --limit 3 lib", ["app", "lib"]),
    ],
)
def test_mounts_keep_the_order_of_the_command_line(here, line, names):
    assert list(setup_of(line).mounts) == names


@pytest.mark.parametrize(
    ("root", "name"),
    [
        ("s3://bucket", "bucket"),
        ("s3://bucket/a/docs/", "docs"),
        ("memory://", "memory"),
        ("sftp://me:secret@host:22", "host"),
        ("zip://d::https://host/r.zip?sig=a/secret", "r.zip"),
        (Path("/a/my app").absolute().as_uri(), "my app"),
        ("/a/b/..", "a"),
    ],
)
def test_a_mount_is_named_after_its_last_part(root, name):
    assert name_for(root) == name


def test_a_config_file_has_mounts_and_flags_add_to_them(here):
    (here / "other/vfs.toml").write_text(
        'root = "app"\n[mounts]\nshort = "../app"\n[mounts.tmp]\nroot = "memory://"\nload = "../lib"\n'
        'read-only = true\ndeny = "private/"\nmetadata = { extras = { data_classification = "internal" } }\n'
    )
    with setup_of("--config other/vfs.toml --mount lib").opened() as root:
        assert list(root.mounts) == ["app", "short", "tmp", "lib"]
        assert root.mounts["app"].store.host_folder == here / "other/app"
        assert root.fs.cat_file("tmp/f") == b"in lib" and root.fs.rules.is_denied("tmp/private", folder=True)
        assert root.fs.backend.metadata.extras["mounts"]["tmp"]["data_classification"] == "internal"
    assert list(setup_of("--config other/vfs.toml lib").mounts) == ["short", "tmp", "lib"]


def test_open_root_takes_paths_filesystems_and_files(here):
    ready = fsspec.filesystem("dir", path=str(here / "lib"), fs=fsspec.filesystem("file"))
    with open_root({"app": here / "app", "lib": ready, "tmp": "memory://"}, files={"tmp/d/f": "x"}) as root:
        assert root.fs.find("") == ["lib/f", "tmp/d/f"]
    with pytest.raises(VfsError, match="'app/f' is in none"):
        open_root({"app": "app", "tmp": "memory://"}, files={"app/f": "x"})


def test_a_loaded_link_does_not_shed_a_rule_for_the_whole(here):
    (here / "lib/link").symlink_to("f")
    with open_root({"tmp": "memory://"}, load="lib", deny=["tmp/f"]) as root:
        assert root.fs.ls("tmp") == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("app app/sub", "'sub' and 'app' overlap"),
        ("app alias", "'app' and 'alias' overlap"),
        ("alias/sub --read-only-mount app", "'sub' and 'app' overlap"),
        ("app app/missing", "'missing' and 'app' overlap"),
        ("app other/app", "'app' is repeated"),
        ("--mount a=app --mount A=lib", "'A' is repeated"),
        ("--mount a/b=app", "'a/b' cannot be a mount's name"),
        ("--mount ..=app", "'..' cannot be"),
        ("--mount =app", "'' cannot be"),
        ("--mount c:=app", "'c:' cannot be"),
        ("--mount a=", "mount 'a': The root is empty"),
        ("gone lost", "No mount can be reached. 'gone': .* 'lost': "),
        ("app lib/f", "mount 'f': .* is a file"),
        ("app --mount x=nope://x", "mount 'x': Unknown protocol"),
        ("app lib --deny secrets/keys", "deny rule 'secrets/keys' can match in no mount.*'app/secrets/keys'"),
        ("app lib --protect /build", "protect rule '/build' can match in no mount"),
        ("app lib -o anon=true", "no mount takes any"),
        ("s3://a/b sftp://127.0.0.1/c -o password=x", "stores of different kinds"),
        ("app lib --load other", "exactly one memory:// mount"),
    ],
)
def test_a_bad_set_up_is_refused_by_name(here, line, words):
    with pytest.raises(VfsError, match=words), setup_of(line).opened():
        pass


@pytest.mark.parametrize(
    "rule", ["*.key", "keys/", "**/a/b", "*/a", "/APP/a", "./lib/a", "{lib,x}/a", "l?b/a", "!app/a"]
)
def test_a_rule_that_can_match_is_taken(here, rule):
    open_root({"app": "app", "lib": "lib"}, deny=[rule]).close()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("[mounts.a]\nread_only = true", "mount 'a': The option 'root' is missing"),
        ("[mounts.a]\nroot = 'app'\nreadonly = true", r"Did you mean 'read_only'.*\[mounts.a\]"),
        ("[mounts.a]\nroot = 'app'\nload = 'lib'", "mount 'a': --load"),
        ("[mounts.a]\nroot = 'app'\nmetadata = { service_domains = ['crm'] }", "mount 'a' contradicts"),
        ("mounts = ['app']", "write each mount as a table"),
    ],
)
def test_a_bad_table_is_refused(here, table, words):
    (here / "vfs.toml").write_text(table)
    with pytest.raises(VfsError, match=words), setup_of("--config vfs.toml").opened():
        pass


def test_prefixes_of_one_bucket_overlap_only_if_one_holds_the_other(bucket):
    options = bucket.options["storage_options"]
    open_root({"a": bucket.url, "b": f"{bucket.url}-old"}, storage_options=options).close()
    with pytest.raises(VfsError, match="'b' and 'a' overlap"):
        open_root({"a": bucket.url, "b": f"{bucket.url}/sub/"}, storage_options=options)


@pytest.mark.heavy
@pytest.mark.parametrize("outer", ["", "me"])
def test_sftp_folders_overlap_even_if_one_has_the_logins_name(tmp_path, outer):
    for folder in ("me/app", "media"):
        (tmp_path / folder).mkdir(parents=True)
    with rclone_server(tmp_path) as (url, options):
        open_root({"a": f"{url}me", "b": f"{url}media"}, storage_options=options).close()
        with pytest.raises(VfsError, match="'b' and 'a' overlap"):
            open_root({"a": url + outer, "b": f"{url}me/app"}, storage_options=options)


@pytest.mark.slow
@pytest.mark.parametrize(("store", "scheme"), [("gcs", "gcs"), ("azure", "abfs")])
def test_another_scheme_for_the_same_store_does_not_hide_an_overlap(request, store, scheme):
    box = request.getfixturevalue(store)
    options, other = box.options["storage_options"], f"{scheme}://{box.url.partition('://')[2]}"
    assert other != box.url
    open_root({"a": box.url, "b": f"{other}-old"}, storage_options=options).close()
    with pytest.raises(VfsError, match="'b' and 'a' overlap"):
        open_root({"a": box.url, "b": f"{other}/sub"}, storage_options=options)


def test_check_describes_each_mount_and_fails_if_one_is_away(here):
    env = server_env(here / "home")
    good = run("check", "app", "--read-only-mount", "lib", env=env)
    assert good.returncode == 0 and "mount lib: the folder 'lib' on disk (read-only)\n" in good.stdout
    env |= {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
        "AWS_ACCESS_KEY_ID": "x",
        "AWS_SECRET_ACCESS_KEY": "x",
    }
    bad = run("check", "app", "gone", "s3://bucket/dead", env=env)
    assert bad.returncode == 1 and "mount gone: UNAVAILABLE" in bad.stdout and "mount dead: UNAVAILABLE" in bad.stdout
    assert "'gone' cannot be reached" in bad.stderr


def test_a_named_entry_starts_the_same_mounts_from_any_folder(here):
    env = server_env(here / "home")
    printed = run("config", "cursor", "--read-only-mount", "docs=lib", "app", "--name", "files", env=env)
    entry = json.loads(printed.stdout)["mcpServers"]["files"]
    assert entry["args"][:3] == ["--read-only-mount", f"docs={here / 'lib'}", str(here / "app")]
    client = StdioClient(entry["args"], env, here / "other")
    try:
        assert client.call("list_files", recursive=True).data == ["app/", "app/sub/", "docs/", "docs/f"]
    finally:
        client.close()
    assert "overlap" in run("config", "cursor", "app", "app/sub", env=env).stderr
    assert "cannot be an entry's name" in run("config", "codex", "app", "--name", "a.b", env=env).stderr
