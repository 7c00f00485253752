"""run_command and `vfs-mcp run`, in real sandboxes."""

import contextlib
import json
import os
import shutil
import socket
import stat
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.box import SECRET
from support.containers import private_podman, require_bubblewrap, require_programs
from support.drafts import beneath, in_draft
from support.mounts import MountsBox
from support.privileges import IS_ROOT
from support.users import Team
from support.wire import COMMAND, eventually, run
from vfs_mcp import limits
from vfs_mcp.history.reviews import last_runs

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(sys.platform != "linux", reason="the sandboxes under test need Linux"),
]
LINES = "".join(f"line {number}\n" for number in range(1, 10))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    require_bubblewrap()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "vfs-mcp" / "runs"


def sh(box, command, **more):
    box.options["run"] = True
    return box.call("run_command", command=command, **more)


def output(box, command, **more):
    answer = sh(box, command, **more)
    assert answer.data.get("exit_code") == 0, answer
    return answer.data["output"]


def is_running(marker):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes() == f"sleep\0{marker}\0".encode():
                return True
    return False


@pytest.fixture
def marker():
    """A number of seconds that no other process sleeps for."""
    return f"100.{int.from_bytes(os.urandom(4))}"


@contextlib.contextmanager
def paused(box, cache, command):
    """The command has done its work in the copy, and ends when the block does."""
    box.options["run"] = True
    assert box.dispatcher
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(sh, box, f"{command}; touch /tmp/on; while [ -e /tmp/on ]; do sleep 0.02; done")
        assert eventually(lambda: list(cache.glob("*/tmp/on")))
        try:
            yield answer
        finally:
            next(cache.glob("*/tmp/on")).unlink()


def test_it_is_listed_only_when_asked_for(memory):
    assert "run_command" not in memory.dispatcher.offers
    memory.restart(run=True)
    answer = sh(memory, "echo out; echo err >&2; exit 3")
    assert answer.data == {"exit_code": 3, "output": "out\nerr\n", "changed": [], "total_changed": 0}
    assert not answer.is_error and not answer.notes
    memory.restart(read_only=True)
    assert "run_command" not in memory.dispatcher.offers


def test_with_no_sandbox_the_server_does_not_start(disk, tmp_path):
    done = run("check", disk.url, "--run", env=disk.env | {"PATH": str(tmp_path)})
    assert done.returncode == 1 and "bubblewrap is not installed" in done.stderr and "--run-image" in done.stderr


@pytest.mark.parametrize("drafted", [False, True])
def test_a_commands_work_is_one_change_that_undo_takes_back(box, drafted):
    files = {"a": "old\n", "d/e/gone": "g", "same": "s", "kind": "file", "m/moved": "m", "big": b"\0" * 3_000_000}
    in_draft(box, files) if drafted else box.fill(files)
    listing = "find . | sort; cat a; wc -c big"
    before, tree = output(box, listing), beneath(box) if drafted else box.tree()
    script = "echo new > a; rm -r d kind; touch same; mkdir -p kind/x empty; echo 1 > kind/x/y; mv m n; echo >> big"
    answer = sh(box, script + "; exit 1")
    assert answer.data["changed"] == ["a", "big", "d/e/gone", "empty", "kind/x/y", "m/moved", "n/moved"]
    assert box.root.fs.cat_file("a") == b"new\n" and box.root.fs.cat_file("n/moved") == b"m"
    assert not drafted or beneath(box) == tree
    assert output(box, "cat a kind/x/y n/moved; ls") == "new\n1\nma\nbig\nempty\nkind\nn\nsame\n"
    assert not box.call("undo_changes").is_error
    assert output(box, listing) == before
    assert drafted or box.tree() == tree


def test_a_file_that_a_command_changed_must_be_read_again(disk):
    disk.fill({"a": "old"})
    disk.options["run"] = True
    disk.call("read_content", paths=["a"])
    sh(disk, "echo formatted > a")
    assert disk.write("a", "mine").codes == ["CONFLICT"]


def test_the_sandbox_holds_only_what_the_caller_may_see(disk, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", SECRET)
    disk.fill({".env": SECRET, "k/id_rsa": SECRET, ".git/HEAD": SECRET, "private/a": SECRET, "a": "A"})
    (disk.dir / "out").symlink_to(disk.outside)
    disk.options["deny"] = ["private"]
    answer = sh(disk, f"pwd; cat .env k/* .git/HEAD private/a out/* {disk.outside}/*; env; touch /usr/x /tmp/left")
    assert SECRET not in answer.text and answer.data["output"].startswith(f"{disk.dir}\n")
    assert "/usr/x': Read-only" in answer.data["output"] and answer.notes["skipped"] == {"secrets": 2}
    assert sh(disk, "test -e /tmp/left").data["exit_code"] == 1


def test_what_the_rules_forbid_is_dropped_and_the_rest_lands(disk):
    disk.fill({".gitignore": ".env\n", ".env": SECRET, ".mcp.json": "{}", ".husky/hook": "h", "a": "A", "b": "B"})
    answer = sh(
        disk,
        f"echo x | tee .env .mcp.json 'new\nline' 'back\\slash'; rm -r .husky; mkdir -p .git/hooks; mkfifo pipe; "
        f"ln -sf {disk.outside} b; ln -s .. up; ln -s . .vscode; ln -s a link; echo 1 > a; chmod 6755 a",
    )
    refused = [".env", ".git", ".husky", ".mcp.json", ".vscode", "b", "back\\slash", "new\nline", "pipe", "up"]
    assert answer.notes["left_out"] == {"refused": refused} and answer.data["changed"] == ["a", "link"]
    assert stat.S_IMODE((disk.dir / "a").stat().st_mode) == 0o755 and disk.get(".env") == SECRET.encode()
    assert output(disk, "ls -A; cat b .mcp.json .husky/hook") == ".gitignore\n.husky\n.mcp.json\na\nb\nlink\nB{}h"


def test_a_link_that_was_left_in_the_copy_is_never_followed(disk):
    disk.fill({".gitignore": "build\n", "d/secret.txt": "mine", "build/secret.txt": "mine"})
    sh(disk, f"rm -r d build; ln -s {disk.outside} d; ln -s {disk.outside} build")
    disk.fill({"d/secret.txt": "new", "build/secret.txt": "new"})
    assert output(disk, "cat d/secret.txt build/secret.txt") == "newnew"


def test_shut_and_deep_folders_do_not_stop_an_ordinary_user(disk):
    # Root needs its other capabilities to make a sandbox.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if IS_ROOT else []
    client = disk.serve("--run", command=[*prefix, COMMAND])
    deep = "i=0; while [ $i -lt 300 ]; do mkdir x; cd x; i=$((i+1)); done"
    script = f"mkdir shut /tmp/shut; echo 1 > shut/a; chmod 0 shut/a shut /tmp/shut; ({deep}); chmod 0 ."
    answer = client.call("run_command", command=script)
    assert answer.data["changed"] == ["shut/a"] and answer.notes["left_out"]["refused"], answer
    assert client.call("run_command", command="cat shut/a; ls").data["output"] == "1\nshut\n"


def test_a_deep_tree_needs_few_descriptors(disk):
    client = disk.serve("--run", command=["prlimit", "--nofile=128", COMMAND])
    assert client.call("run_command", command=f"mkdir -p /tmp/{'x/' * 200}; touch a").data.get("changed") == ["a"]


def test_ignored_work_stays_in_the_copy_until_the_root_changes_there(box):
    box.fill({".gitignore": "build/\n*.pyc\n", "build/old": "o", "build/lib": "l", "src/a": "a"})
    script = "echo 1 | tee build/lib build/new; rm build/old; mkdir src/cache .tool; touch src/cache/a.pyc"
    tree, answer = box.tree(), sh(box, script + "; echo '*' > .tool/.gitignore")
    assert answer.notes["left_out"] == {"ignored": 5} and box.tree() == tree
    for _ in range(2):
        assert output(box, "cat build/* .tool/.gitignore; ls src/cache") == "1\n1\n*\na.pyc\n"
    box.fill({"build/lib": "2\n"})
    assert output(box, "cat build/*") == "2\n1\n"
    box.call("delete_items", paths=["src"])
    assert output(box, "ls") == "build\n"


def test_a_folder_stays_for_what_the_command_could_not_remove(disk):
    disk.fill({".gitignore": "*.db\n", "pkg/a": "a", "pkg/data.db": "d", "keys/.env": "e"})
    assert sh(disk, "rm -r pkg keys .gitignore").notes["kept_folders"] == ["keys", "pkg"]
    assert set(disk.tree()) == {"pkg/", "pkg/data.db", "keys/", "keys/.env"}


@pytest.mark.parametrize("outputs", ["*.o\n", ""])
def test_make_builds_only_what_an_edit_or_an_undo_has_changed(disk, outputs):
    require_programs("make")
    disk.fill({".gitignore": outputs, "Makefile": "all: a.o b.o\n%.o: %.c\n\tcp $< $@\n", "a.c": "1", "b.c": "2"})
    in_draft(disk)
    assert output(disk, "make") == "cp a.c a.o\ncp b.c b.o\n"
    assert "Nothing to be done" in output(disk, "make")
    change = disk.edit("a.c", "1", "3").notes["change_id"]
    assert output(disk, "make; cat a.o") == "cp a.c a.o\n3"
    disk.call("undo_changes", id=change)
    assert output(disk, "make; cat a.o") == "cp a.c a.o\n1"


def test_the_roots_old_build_does_not_look_new_after_a_time_out(disk):
    require_programs("make")
    disk.fill({".gitignore": "*.o", "Makefile": "a.o: a.c\n\t@cp a.c a.o\n", "a.c": "1", "a.o": "1"})
    output(disk, "true")
    disk.edit("a.c", "1", "2")
    assert sh(disk, "make; sleep 60", timeout=1).is_error
    assert output(disk, "make; cat a.o") == "2"


def test_a_copy_that_has_lost_files_removes_nothing_from_the_root(disk, cache):
    disk.fill({"a": "A"})
    output(disk, "true")
    next(cache.glob("*/files/a")).unlink()
    assert output(disk, "cat a") == "A" and disk.get("a") == b"A"


def test_changes_on_either_side_are_seen_after_a_quiet_run(disk):
    disk.fill({"d/a": "A", "d/b": "B"})
    for _ in range(2):
        time.sleep(0.1)
        output(disk, "true")
    (disk.dir / "d/a").write_text("1")
    (disk.dir / "d/b").chmod(0o700)
    assert output(disk, "cat d/a; stat -c %a d/b") == "1700\n"
    time.sleep(0.1)
    assert sh(disk, "touch -r d/a /tmp/time; printf 2 > d/a; touch -r /tmp/time d/a").data["changed"] == ["d/a"]


def test_a_command_may_end_its_own_process_group(disk):
    answer = sh(disk, "trap 'kill 0' EXIT; sleep 60 & touch a")
    assert answer.data["changed"] == ["a"]


@pytest.mark.parametrize("drafted", [False, True])
def test_the_root_ends_as_the_copy_did_and_undo_brings_it_back(box, drafted):
    files = {"a": "A", "b": "B", "d/x": "X", "d/e/y": "Y", "empty/": ""}
    in_draft(box, files) if drafted else box.fill(files)
    listing = "find . | sort; grep -r . | sort"
    before = output(box, listing)
    for script in (
        "mv a t; mkdir a; mv t a/a",
        "mv d/x t; rm -r d; mv t d",
        "mv a t; mv b a; mv t b; ln a c",
        "mv d/e empty; mv empty d/e",
    ):
        assert output(box, f"{script}; {listing}") == output(box, listing) != before
        assert not box.call("undo_changes").is_error and output(box, listing) == before


def test_python_sees_an_edit_of_the_same_size_within_one_second(disk):
    disk.fill({".gitignore": "*.pyc\n", "m.py": "print(0)"})
    disk.options["run_read"] = [sys.base_prefix]
    for number in range(3):
        assert output(disk, "python3 -c 'import m'") == f"{number}\n"
        disk.edit("m.py", str(number), str(number + 1))


def test_compiled_python_stays_in_the_copy_without_a_rule(disk):
    disk.fill({"m.py": "", "old/__pycache__/a.pyc": "old"})
    disk.options["run_read"] = [sys.base_prefix]
    tree, answer = disk.tree(), sh(disk, "python3 -c 'import m'; echo newer > old/__pycache__/a.pyc")
    assert answer.notes == {"left_out": {"ignored": 2}} and disk.tree() == tree
    assert output(disk, "ls __pycache__ | cut -c1-2; cat old/*/*") == "m.\nnewer\n"
    assert sh(disk, "rm -r __pycache__ old").data["changed"] == ["old/__pycache__/a.pyc"]
    assert set(disk.tree()) == {"m.py"}


def test_a_job_that_nobody_waits_for_reaches_the_audit_log(disk, cache, monkeypatch):
    monkeypatch.setattr(limits, "RUN_WAIT_SECONDS", 0)
    log = disk.options["audit_log"] = disk.home / "log"
    with paused(disk, cache, "touch a") as answer:
        assert answer.result().data["running"]
    assert eventually(lambda: log.read_text().count("\n") == 2)
    line, (change,) = json.loads(log.read_text().splitlines()[1]), disk.call("list_changes").data
    assert (line["tool"], line["paths"], line["change_id"]) == ("run_command", ["a"], change["id"])


def test_others_work_meanwhile_is_merged(box, cache):
    box.fill({"a": LINES, "b": "b"})
    with paused(box, cache, "sed -i 's/line 1/first/' a; mv b c") as answer:
        box.fill({"a": LINES.replace("line 9", "last"), "b": "edited"})
    assert answer.result().notes["merged"] == ["a"]
    assert output(box, "cat a c") == LINES.replace("line 1", "first").replace("line 9", "last") + "edited"


def test_a_clash_keeps_none_of_the_work(disk, cache):
    disk.fill({"a": LINES})
    with paused(disk, cache, "echo mine | tee a b") as answer:
        assert not disk.edit("a", "line 5", "theirs").is_error
    assert (answer.result().data["code"], answer.result().data["output"]) == ("CONFLICT", "mine\n")
    assert output(disk, "ls; grep theirs a") == "a\ntheirs\n"


def test_a_second_command_need_not_wait_for_the_first(disk, cache, monkeypatch):
    monkeypatch.setattr(limits, "RUN_COPY_WAIT_SECONDS", 0)
    with paused(disk, cache, "touch a"):
        assert output(disk, "ls; touch b") == ""
        monkeypatch.setattr(limits, "RUN_JOBS_OF_A_USER", 1)
        assert sh(disk, "true").data["code"] == "TOO_LARGE"
    assert set(disk.tree()) == {"a", "b"}


def test_a_long_command_becomes_a_job_that_only_its_user_can_wait_for(disk, cache, monkeypatch):
    monkeypatch.setattr(limits, "RUN_WAIT_SECONDS", 0.5)
    disk.options["run"] = True
    disk.fill({"home/ana/.gitignore": "*.o", "home/bo/b": SECRET})
    team = Team(disk)
    ana, bo = team.user("ana"), team.user("bo")
    script = "cat home/bo/b; touch home/ana/a home/ana/a.o home/c /tmp/on; while [ -e /tmp/on ]; do sleep 0.02; done"
    first = ana.call("run_command", command=script).data
    assert first["running"] and "No such file" in first["output"]
    assert bo.call("run_command", job=first["job"]).data["code"] == "NOT_FOUND"
    assert bo.call("run_command", command="find . /tmp -type f | sort -u").data["output"].count("ana") == 0
    next(cache.glob("*/tmp/on")).unlink()
    last = ana.call("run_command", job=first["job"])
    assert last.data["changed"] == ["home/ana/a"] and last.notes["left_out"] == {"ignored": 1, "refused": ["home/c"]}


def test_a_link_does_not_tell_a_command_a_name_outside_its_users_grants(disk):
    disk.options["run"] = True
    disk.fill({"home/ana/a": "", "home/bo/dismissal": ""})
    for name, target in {"hidden": "../bo/dismissal", "own": "a", "system": "/usr/bin/env"}.items():
        (disk.dir / "home/ana" / name).symlink_to(target)
    ran = Team(disk).user("ana").call("run_command", command="readlink home/ana/*")
    assert (ran.data["output"], ran.data["changed"]) == ("a\n/usr/bin/env\n", [])


def test_a_long_output_keeps_its_start_and_its_end(memory):
    memory.options["max_output"] = 1000
    text = output(memory, "seq 1000000; printf '\\377\"\\1'")
    assert text.startswith("1\n2\n") and text.endswith('\n1000000\n\ufffd"\1') and "bytes left out" in text


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("sleep 60", "timeout"),
        ("head -c 600000 /dev/zero | tee b > /tmp/b", "--run-size"),
        ("head -c 2000000 /dev/zero > b", "--run-size"),
        ("touch $(seq 60)", "files"),
        ("for i in $(seq 40); do sleep 60 & done; wait", "processes"),
    ],
)
def test_a_command_past_a_limit_changes_nothing(disk, monkeypatch, script, cause):
    monkeypatch.setattr(limits, "RUN_FILES", 50)
    monkeypatch.setattr(limits, "RUN_PROCESSES", 20)
    disk.options["run_size"] = 1_000_000
    disk.fill({".gitignore": "*.o", "a": "A"})
    answer = sh(disk, f"echo B | tee a a.o; {script}", timeout=1)
    assert answer.data["code"] == "TOO_LARGE" and cause in answer.data["error"]
    assert output(disk, "ls; cat a") == "a\nA"


def test_only_brings_in_part_of_a_large_store(box):
    box.options["run_size"] = 1000
    box.fill({"big/a": "x" * 2000, "data/in/a.csv": "1\n", "data/other": "o"})
    assert "'only'" in sh(box, "true").data["error"]
    assert output(box, "find . -type f; cp data/in/a.csv sum", only=["data/in"]) == "./data/in/a.csv\n"
    assert sh(box, "echo unseen > data/other", only=["data/in"]).data["code"] == "CONFLICT"
    assert sh(box, "rm -r data", only=["data/in"]).notes["kept_folders"] == ["data"]
    assert (box.get("sum"), box.get("data/other")) == (b"1\n", b"o")
    assert sh(box, "true", only=["missing"]).data["code"] == "NOT_FOUND"


@pytest.mark.parametrize("named", ["latest", "latest/in"])
def test_only_brings_in_the_link_by_which_a_folder_is_named(disk, named):
    disk.fill({"v2/in/a": "A", "v1/in/a": "old"})
    (disk.dir / "latest").symlink_to("v2")
    assert output(disk, "ls; cat latest/in/a", only=[named]) == "latest\nv2\nA"


def test_a_later_run_on_a_bucket_fetches_only_what_changed(bucket, cache):
    bucket.fill({"a": "1", "b": "2"})
    first = output(bucket, "stat -c %z a b").splitlines()
    bucket.fill({"b": "3"})
    bucket.restart()
    later = output(bucket, "stat -c %z a b; cat b").splitlines()
    assert later[0] == first[0] and later[1] != first[1] and later[2] == "3"


def test_mounts_are_folders_of_one_copy(tmp_path, disk, memory):
    with contextlib.closing(MountsBox(tmp_path / "mounts", code=disk, notes=memory)) as box:
        box.fill({"code/a": "A", "notes/n": "N"})
        answer = sh(box, f"cat {disk.dir}/a; cp code/a notes/b; mv notes/n code; ln -s b notes/l; touch top; mkdir dir")
        assert answer.data["output"] == "A" and answer.data["changed"] == ["code/n", "notes/b", "notes/n"]
        assert answer.notes["left_out"] == {"refused": ["dir", "notes/l", "top"]}
        assert "notes" in str(sh(box, "rm -r notes").notes)


def test_run_read_shows_a_folder_but_nothing_private_in_it(disk):
    disk.fill({".git/HEAD": "main\n", ".env": SECRET})
    (disk.home / "bin").mkdir()
    shutil.copy(shutil.which("true"), disk.home / "bin" / "own-tool")
    assert "--run-read" in sh(disk, "own-tool").notes["hint"]
    disk.restart(run_read=[disk.home, disk.dir / ".git"])
    answer = sh(disk, f"own-tool && cat .git/HEAD; cat .env; find {disk.home}/state -type f; touch .git/x ../x")
    assert answer.data["output"].startswith("main\ncat: .env: No such") and "history" not in answer.data["output"]
    assert answer.data["output"].count("Read-only") == 2 and "left_out" not in answer.notes


def test_run_read_can_name_a_denied_file(disk):
    disk.fill({"app/.env": "KEY=1"})
    disk.options["run_read"] = [disk.dir / "app" / ".env"]
    for _ in range(2):
        answer = sh(disk, "cat app/.env")
        assert (answer.data["output"], answer.data["changed"], answer.notes) == ("KEY=1", [], {})


def test_the_network_needs_its_flag(disk):
    require_programs("bash")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"bash -c ': < /dev/tcp/localhost/{server.getsockname()[1]}'"
        assert "refused" in sh(disk, connect).data["output"]
        assert "--run-network" in sh(disk, "echo Could not resolve host").notes["hint"]
        disk.restart(run_network=True)
        assert output(disk, connect) == "" and disk.dispatcher.offers["run_command"].metadata.behavior.open_world


def test_check_names_what_the_sandbox_lacks(disk):
    disk.fill({".git/HEAD": "", ".venv/bin/": ""})
    (disk.dir / ".venv/bin/python").symlink_to(disk.home / "python3.99/bin/python")
    printed = run("check", disk.url, "--run", env=disk.env).stdout
    assert f"--run-read {disk.home}/python3.99 " in printed and f"--run-read {disk.dir}/.git " in printed


def end_early(client, how, marker):
    command = f"echo B > a; (setsid sleep {marker} &); sleep {marker}"
    request = client.send("tools/call", {"name": "run_command", "arguments": {"command": command}})
    assert eventually(lambda: is_running(marker))
    if how == "cancel":
        client.notify("notifications/cancelled", {"requestId": request})
    else:
        client.process.kill()
    assert eventually(lambda: not is_running(marker))


@pytest.mark.parametrize("how", ["cancel", "kill"])
def test_a_command_that_is_cut_short_leaves_nothing_behind(disk, how, marker):
    disk.fill({"a": "A"})
    end_early(disk.serve("--run"), how, marker)
    assert disk.serve("--run").call("run_command", command=f"cat a; sleep {marker} &").data["output"] == "A"
    assert disk.get("a") == b"A" and not is_running(marker)


def test_a_draft_remembers_its_runs_and_whether_they_are_current(disk, cache):
    in_draft(disk, {"a": "A"})
    sh(disk, "exit 4")
    with paused(disk, cache, "true"):
        disk.write("b", "B")
    store = disk.root.draft.store
    assert [one.revision == store.stored().revision for one in last_runs(store.history)] == [False, False]
    sh(disk, "touch c")
    lines = run("draft", "diff", disk.url, "--stat", env=disk.env).stdout.splitlines()
    assert "exit 4" in lines[-3] and "changed since" in lines[-3]
    assert "touch c" in lines[-1] and "changed since" not in lines[-1]
    assert run("forget", disk.url, "--all", env=disk.env).returncode == 0 and last_runs(store.history) == []


def test_the_command_line_streams_passes_the_status_on_and_can_forget(disk):
    disk.fill({"a": SECRET})
    done = run("run", disk.url, "--", "sh", "-c", 'echo "$0"; touch b; exit 7', "--two words", env=disk.env)
    assert (done.returncode, done.stdout) == (7, "--two words\n") and "changed: b" in done.stderr
    assert "may be, pass --run-read DIR" in run("run", disk.url, "--", "no-such-program", env=disk.env).stderr

    def copied():
        return [
            path for path in disk.home.rglob("runs/**/*") if path.is_file() and SECRET.encode() in path.read_bytes()
        ]

    assert copied()
    assert run("forget", disk.url, "--path", "a", env=disk.env).returncode == 0 and not copied()
    assert run("run", disk.url, "--no-cache", "--", "cat a", env=disk.env).stdout == SECRET and not copied()


def test_the_command_line_refuses_input_that_the_command_would_not_get(disk):
    disk.fill({"f": "old"})
    done = run("run", disk.url, "--", "cat >f", env=disk.env, stdin="new")
    assert done.returncode and "piped" in done.stderr and disk.get("f") == b"old"


def test_old_copies_are_cleared(disk, cache):
    disk.fill({"a": "x" * 40_000})
    for name in "abcde":
        disk.restart(draft=name, run_size=100_000)
        output(disk, "true")
        time.sleep(0.01)
    assert len(list(cache.iterdir())) == 3


@pytest.mark.slow
def test_a_container_does_the_same(disk, marker):
    with private_podman() as podman:
        programs = ["sh", "cat", "env", "ls", "setsid", "sleep"]
        flags = ["--run", "--run-image", podman.import_image("shell", programs, "USER 1234", 'ENTRYPOINT ["/bin/ls"]')]
        disk.env |= podman.env | {"SOME_TOKEN": SECRET}
        disk.fill({"a": "A", ".env": SECRET, ".git/HEAD": "main"})
        client = disk.serve(*flags, "--run-read", str(disk.dir / ".git"))
        answer = client.call("run_command", command="pwd; cat .git/HEAD .env; env; echo 1 > b; exit 3")
        assert answer.data["output"].startswith(f"{disk.dir}\nmaincat: .env") and SECRET not in answer.text
        assert (answer.data["exit_code"], answer.data["changed"], disk.get("b")) == (3, ["b"], b"1\n")
        assert client.call("run_command", command="echo B > a; sleep 60", timeout=2).data["code"] == "TOO_LARGE"
        for how in ("cancel", "kill"):
            end_early(client, how, marker)
        assert eventually(lambda: podman.containers() == [])
        assert disk.get("a") == b"A"
        done = run("check", disk.url, "--run", "--run-image", podman.import_image("bare", ["ls"]), env=disk.env)
        assert done.returncode == 1 and "/bin/sh" in done.stderr
