"""scripts/run in a new clone. Python and venv are real; a stand-in for pip notes each install."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
PYTHON = """#!/bin/sh
case "$*" in
*"-m venv"*)
    "$REAL" "$@" --without-pip || exit
    for venv; do :; done
    rm "$venv/bin/python"
    cp "$0" "$venv/bin/python" ;;
*"-m pip"*)
    echo install | tee -a "$INSTALLS"
    sleep 0.5
    printf '#!/bin/sh\\necho "$PWD" "$@"\\n' >"${0%/*}/vfs-mcp"
    chmod +x "${0%/*}/vfs-mcp" ;;
*) exec "$REAL" "$@" ;;
esac
"""


@pytest.fixture
def start(tmp_path):
    shutil.copytree(PROJECT / "scripts", tmp_path / "my clone/scripts")
    shutil.copy(PROJECT / "pyproject.toml", tmp_path / "my clone")
    (tmp_path / "python").write_text(PYTHON)
    (tmp_path / "python").chmod(0o755)
    env = os.environ | {"PYTHON": f"{tmp_path}/python", "REAL": sys.executable, "INSTALLS": f"{tmp_path}/installs"}

    def start(script="my clone/scripts/run"):
        return subprocess.Popen([tmp_path / script, "a b"], cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True)

    return start


def test_first_runs_at_once_install_once_and_keep_stdout_clean(start, tmp_path):
    runs = [start(), start()]
    assert [run.communicate()[0] for run in runs] == [f"{tmp_path} a b\n"] * 2
    assert (tmp_path / "installs").read_text() == "install\n"


def test_links_lead_to_the_same_install(start, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/near").symlink_to("../my clone/scripts/run")
    (tmp_path / "far").symlink_to(tmp_path / "bin/near")
    (tmp_path / "alias").symlink_to("my clone")
    for script in ("far", "alias/scripts/run", "my clone/scripts/run"):
        assert start(script).communicate()[0] == f"{tmp_path} a b\n"
    assert (tmp_path / "installs").read_text() == "install\n"


def test_modules_of_the_working_directory_are_not_run(start, tmp_path):
    for name in ("venv", "ensurepip", "fcntl"):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w').close()\n")
    assert start().communicate()[0] == f"{tmp_path} a b\n"
    assert not (tmp_path / "ran").exists()


def test_a_venv_whose_python_is_gone_is_made_again(start, tmp_path):
    start().communicate()
    (tmp_path / "my clone/.venv/bin/python").unlink()
    assert start().communicate()[0] == f"{tmp_path} a b\n"
    assert (tmp_path / "installs").read_text() == "install\n" * 2
