"""The server's peak memory while it reads, tails and searches a 300 MB log. Each log gets a fresh server."""

import argparse
import sys
import tempfile
from pathlib import Path

from . import rig

LIMIT_MB = 250
LINE = "2026-01-01T00:00:00Z INFO worker-7 served /café/menu in 12 ms, 200 OK"
LAST = "FATAL the needle"
# The line end and the encoding.
LOGS = {
    "UTF-8": ("\n", "utf-8"),
    "no newline": (" ", "utf-8"),
    "UTF-16, CRLF": ("\r\n", "utf-16"),
    "Windows-1252": ("\n", "cp1252"),
}


def write_log(path, megabytes, end, encoding):
    """It gives the number of lines."""
    block = (LINE + end) * 10_000
    blocks = -(-megabytes * 10**6 // len(block.encode(encoding)))
    with path.open("w", encoding=encoding, newline="") as log:
        for _ in range(blocks):
            log.write(block)
        log.write(LAST + end)
    return blocks * 10_000 + 1 if "\n" in end else 1


def steps(server, lines, end):
    """Each step's name, and whether its answer was right."""

    def read(**arguments):
        return server.call("read_content", paths=["big.log"], **arguments)

    first = read()
    text = first.data[0]["content"] + read(cursor=first.cursor).data[0]["content"]
    yield "read", len(text) > 60_000 and ((LINE + end) * 1000).startswith(text)
    tail = read(start_line=-2, format="raw").data[0]["content"]
    yield "tail", tail == LINE + end + LAST + end if lines > 1 else text.startswith(tail)
    (numbered,) = read(start_line=-1).data[0]["content"]
    yield "numbered tail", numbered["lineNumber"] == lines and numbered["content"].startswith((LAST, LINE + " "))
    middle = read(start_line=lines // 2 + 1, end_line=lines // 2 + 1).data[0]["content"][0]
    yield "range", middle["lineNumber"] == lines // 2 + 1 and middle["content"].startswith(LINE)
    hits = search(server, regex=r"fatal \w+ needle", ignore_case=True)
    yield "search", [(hit["line"], hit["match"]) for hit in hits] == [(lines, LAST)]
    common = server.call("search_files", regex="café").data
    yield "common search", [hit["line"] for hit in common[:3]] == [1, 2, 3][:lines]


def search(server, **arguments):
    answer = server.call("search_files", **arguments)
    return answer.data + (search(server, **arguments | {"cursor": answer.cursor}) if answer.cursor else [])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=300)
    megabytes, passed = parser.parse_args().megabytes, True
    print(f"{rig.machine()}\nPeak resident memory in MB after each step, on a {megabytes} MB log; limit {LIMIT_MB}.")
    for name, (end, encoding) in LOGS.items():
        with tempfile.TemporaryDirectory() as folder:
            (root := Path(folder, "root")).mkdir()
            lines = write_log(root / "big.log", megabytes, end, encoding)
            with rig.Server.ours(root, home=folder) as server:
                cells = [f"start {peak(server):.0f}"]
                for step, right in steps(server, lines, end):
                    cells.append(f"{step} {peak(server):.0f}{'' if right else ' WRONG ANSWER'}")
                    passed &= right and peak(server) < LIMIT_MB
        print(f"{name:<13} {', '.join(cells)}", flush=True)
    return int(not passed)


def peak(server):
    return server.peak_mb() * 2**20 / 10**6


if __name__ == "__main__":
    sys.exit(main())
