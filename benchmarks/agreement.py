"""The wheel, driven by the MCP Inspector's CLI, gives the same answers from a folder, memory and MinIO as ripgrep.

It builds the wheel, installs it outside the checkout, and serves Django's source in both protocol eras.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.s3 import s3_server
from support.wire import Answer, server_env

from . import rig

INSPECTOR = "@modelcontextprotocol/inspector@2.12.0"
CHECKOUT = Path(__file__).parent.parent
ERAS = ("legacy", "modern")
# Our arguments, and ripgrep's for the same search.
SEARCHES = [
    ({"regex": "def get_random_secret_key"}, []),
    ({"regex": r"^class \w+\(models\.Model\):$", "file_pattern": "*.py"}, ["--glob", "*.py"]),
    ({"regex": "todo|fixme", "ignore_case": True, "whole_word": True}, ["--ignore-case", "--word-regexp"]),
    ({"regex": "request.META[", "literal": True, "exclude": ["docs"]}, ["--fixed-strings", "--glob", "!docs"]),
    ({"regex": r"пароль\w*|密码", "ignore_case": True}, ["--ignore-case"]),
]


def install(home):
    """The command, from a wheel in a fresh environment. It builds from a copy, since setuptools leaves litter."""
    source = home / "source"
    for package in ("vfs_mcp", "backends"):
        shutil.copytree(CHECKOUT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    subprocess.run([sys.executable, "-m", "venv", home / "venv"], check=True)
    pip = [home / "venv/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", home / "dist", source], check=True)
    shutil.rmtree(source)
    subprocess.run([*pip, "install", "--no-compile", *(home / "dist").glob("*.whl")], check=True)
    return home / "venv/bin/vfs-mcp"


def upload(tree, server):
    bucket = server.new_bucket()

    def put(file):
        server.client.put_object(Bucket=bucket, Key=f"django/{file.relative_to(tree)}", Body=file.read_bytes())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put, (file for file in tree.rglob("*") if file.is_file())))
    return f"s3://{bucket}/django"


class Inspector:
    """Each request starts the Inspector, which starts a server."""

    def __init__(self, command, env, home, era):
        self._command, self._env, self._home, self._era = command, env, home, era

    def request(self, method, *more):
        package = rig.npm_package(INSPECTOR)
        program = package / json.loads((package / "package.json").read_text())["bin"]["mcp-inspector"]
        variables = [word for pair in self._env.items() for word in ("-e", "=".join(pair))]
        flags = ["--method", method, *more, "--protocol-era", self._era, "--format", "json", *variables]
        # Into a file, since Node may end before it has filled a pipe.
        with tempfile.TemporaryFile() as output:
            argv = ["node", program, "--cli", *self._command, *rig.UNBOUNDED, "--", *flags]
            subprocess.run(argv, cwd=self._home, env=server_env(self._home), stdout=output, check=True)
            output.seek(0)
            return json.load(output)["result"]

    def call(self, tool, **arguments):
        found = []
        while True:
            answer = Answer(self.request("tools/call", "--tool-name", tool, "--tool-args-json", json.dumps(arguments)))
            found += answer.data
            if not answer.cursor:
                return found
            arguments["cursor"] = answer.cursor


def ripgrep(tree, regex, flags):
    # Only .gitignore files in the tree count, with or without a repository.
    rules = ["--hidden", "--no-require-git", "--no-ignore-parent", "--no-ignore-global", "--no-ignore-dot"]
    argv = ["rg", "--no-config", "--json", "--crlf", *rules, *flags, "--regexp", regex, "."]
    events = map(json.loads, subprocess.run(argv, cwd=tree, capture_output=True, check=True).stdout.splitlines())
    matches = (event["data"] for event in events if event["type"] == "match")
    return sorted(
        (one["path"]["text"].removeprefix("./"), one["line_number"], one["submatches"][0]["match"]["text"])
        for one in matches
    )


def main():
    tree = rig.django()
    listing = sorted((f"{item.relative_to(tree)}{'/' * item.is_dir()}" for item in tree.rglob("*")), key=os.fsencode)
    expected = [ripgrep(tree, arguments["regex"], flags) for arguments, flags in SEARCHES]
    first, wrong = {}, []

    def report(where, what, count, right):
        print(f"{where:<15} {what:<40} {count:>6,}  {'ok' if right else 'WRONG'}", flush=True)
        wrong.extend([what] * (not right))

    with tempfile.TemporaryDirectory() as folder, s3_server("minio") as minio:
        home = Path(folder)
        command = install(home)
        roots = {"folder": [tree], "memory": ["memory://", "--load", tree], "MinIO": [upload(tree, minio)]}
        for name, root in roots.items():
            for era in ERAS:
                where = f"{name}, {era}"
                inspector = Inspector([command, *root], server_env(home) | minio.env, home, era)
                tools = [tool["name"] for tool in inspector.request("tools/list", "--strict")["tools"]]
                report(where, "tools, strictly checked", len(tools), "search_files" in tools)
                listed = inspector.call("list_files", recursive=True, include_ignored=True)
                report(where, "full listing", len(listed), listed == listing)
                for (arguments, _), theirs in zip(SEARCHES, expected, strict=True):
                    hits = inspector.call("search_files", **arguments)
                    as_ripgrep = [(hit["file"], hit["line"], hit["match"]) for hit in hits] == theirs
                    as_first = first.setdefault(arguments["regex"], hits) == hits
                    report(where, arguments["regex"], len(hits), as_ripgrep and as_first)
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
