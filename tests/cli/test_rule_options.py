"""The options that set path rules, and what the owner's commands show of secrets."""

import json

import pytest

from support.wire import run

pytestmark = pytest.mark.heavy


@pytest.fixture
def command(disk):
    disk.fill({".env": "canary\n", "private/a": "a"})
    return lambda *words: run(*words, env=disk.env, cwd=disk.dir)


@pytest.mark.parametrize(
    ("line", "flags", "is_served"),
    [
        ("", [], False),
        ("", ["--allow-secrets"], True),
        ("deny_secrets = false", [], True),
        ("deny_secrets = false", ["--deny-secrets"], False),
    ],
)
def test_secrets_are_served_only_when_asked_for(disk, command, line, flags, is_served):
    disk.fill({"vfs.toml": line})
    done = command("call", "read_content", '{"paths": [".env"]}', "--config", "vfs.toml", *flags)
    assert ("canary" in done.stdout, "--allow-secrets" in done.stdout) == (is_served, not is_served)


@pytest.mark.parametrize("words", ["--deny secrets private", "--protect=docs private", "--unprotect a private/a"])
def test_a_bare_word_after_a_rule_is_refused_with_both_readings(command, words):
    done = command("check", *words.split())
    assert done.returncode and "For a rule, write" in done.stderr and "./private" in done.stderr


def test_check_prints_every_rule_in_force(disk, command):
    disk.fill({"private/.aiignore": "customers/\n", "private/vfs.toml": 'protect = ["*.lock"]'})
    printed = command("check", "--config", "private/vfs.toml", "--deny", "keys", "./private").stdout
    rules = dict(line.strip().split(": ", 1) for line in printed.split("rules:\n")[1].split("\ntools:")[0].splitlines())
    assert rules["deny"].split() == ["keys", "/vfs.toml"]
    assert {".git", "/.mcp.json", "*.lock"} < set(rules["protect"].split())
    assert (".env" in rules["secrets (preset)"].split(), rules["secrets (.aiignore)"]) == (True, "customers/")


@pytest.mark.parametrize("table", ["storage_options", "metadata.extras", "mounts.app.storage_options"])
def test_a_rule_that_a_table_would_swallow_is_refused(disk, command, table):
    disk.fill({"vfs.toml": f'[{table}]\ndeny = ["private/"]\n'})
    assert "deny has no effect under" in command("check", "--config", "vfs.toml").stderr


def test_the_owner_reaches_a_change_to_a_secret_without_seeing_its_text(disk, command):
    done = command("call", "delete_items", '{"paths": [".env"]}', "--allow-secrets")
    change = json.loads(done.stderr)["change_id"]
    assert change in command("history").stdout
    assert "canary" not in command("history", "--id", change).stdout + command("undo", "--dry-run").stdout
    assert "canary" in command("history", "--id", change, "--allow-secrets").stdout
    assert (command("undo").returncode, disk.get(".env")) == (0, b"canary\n")


@pytest.mark.parametrize("where", [(), ("--draft", "task")])
def test_a_change_to_a_secret_that_is_listed_can_be_named(command, where):
    done = command("call", "delete_items", '{"paths": [".env"]}', "--allow-secrets", *where)
    change = json.loads(done.stderr)["change_id"]
    for flag in "--id", "--since":
        shown = json.loads(command("history", flag, change, "--json", *where).stdout)
        assert [one["paths"] for one in shown["changes"]] == [[".env"]]
        assert shown["diff"] == f"Change {change} touched a secret, whose bytes only --allow-secrets shows.\n"
    assert "only with --allow-secrets" in command("undo", change, "--dry-run", *where).stderr


def test_a_mount_that_demands_secrecy_keeps_it_from_the_owners_history(disk, command):
    disk.fill({"a/.env": "canary", "b/.env": "canary", "vfs.toml": '[mounts]\na = "a"\nb = "b"'})
    deleted = '{"paths": ["a/.env", "b/.env"]}'
    change = json.loads(command("call", "delete_items", deleted, "--config", "vfs.toml", "--allow-secrets").stderr)
    disk.fill({"vfs.toml": '[mounts]\na = "a"\nb = {root = "b", deny_secrets = true}'})
    for named in (), ("--id", change["change_id"]):
        printed = command("history", "--config", "vfs.toml", *named).stdout
        assert ("a/.env" in printed, "b/.env" in printed, "canary" in printed) == (True, False, False)


def test_an_apply_that_a_rule_stops_names_the_owners_step(command):
    command("call", "write_content", '{"path": "a.lock", "content": "a"}', "--draft", "task")
    assert command("draft", "apply", "--protect", "*.lock").stderr.endswith("not changed. Pass --unprotect.\n")


def test_the_history_names_all_drafts_in_one_line(command):
    for name in "one", "two":
        command("call", "create_directories", '{"paths": ["new"]}', "--draft", name)
    (line,) = command("history").stderr.splitlines()
    assert line.endswith("add --draft with one of: one, two.")
