"""Django's source beside a tree ten times its size, on each backend: time, paging and memory."""

import argparse
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from support.s3 import s3_server
from vfs_mcp import limits

from .rig import UNBOUNDED, Server, django, machine
from .speed.bucket import rclone
from .speed.searching import QUERIES
from .speed.table import Table, interleaved, timed

TIMES = 10
ON_DJANGO = "on Django"


def every_page(server, tool, **arguments):
    seconds, results, cursor = 0.0, [], {}
    while True:
        answer = server.call(tool, **arguments, **cursor)
        seconds, cursor = seconds + server.seconds, {"cursor": answer.cursor}
        results += answer.data
        if not answer.cursor:
            return seconds, results


def whole_listing(server):
    return every_page(server, "list_files", recursive=True)


def whole_search(server):
    seconds, hits = every_page(server, "search_files", regex=QUERIES[0][0])
    return seconds, [(hit["file"], hit["line"]) for hit in hits]


def measure(table, backend, start, rounds, own_mb):
    """`start(big, *flags)` gives a fresh server on the small or the big tree."""
    repeats, peaks, hits = {False: [], True: []}, [], {}

    def first_search(big):
        with start(big, *UNBOUNDED) as server:
            seconds, hits[big] = whole_search(server)
            again, same = whole_search(server)
            assert same == hits[big]
            repeats[big].append(again)
            peaks.append(server.peak_mb())
            return seconds

    small, large = interleaved(rounds, lambda: first_search(False), lambda: first_search(True))
    assert hits[True] == [(f"copy{n}/{file}", line) for n in range(TIMES) for file, line in hits[False]] != []
    table.row(f"{backend}: first search", large, ON_DJANGO, small, 12)
    again = {big: sorted(seconds)[rounds // 2] for big, seconds in repeats.items()}
    table.row(f"{backend}: search again", again[True], ON_DJANGO, again[False], 12)

    with (
        start(False, *UNBOUNDED) as one,
        start(True, *UNBOUNDED) as ten,
        start(False) as paged,
        start(True) as paged_ten,
    ):
        names = whole_listing(ten)[1]
        assert len(names) == TIMES * (len(whole_listing(one)[1]) + 1) and whole_listing(paged_ten)[1] == names
        listings = (lambda server=server: whole_listing(server)[0] for server in (one, ten, paged_ten))
        small, large, in_pages = interleaved(rounds, *listings)
        table.row(f"{backend}: whole listing", large, ON_DJANGO, small, 12)
        table.row(f"{backend}: every page", in_pages, "one unpaged walk", large, 2)
        small, large = interleaved(9, *(timed(server, "list_files", recursive=True) for server in (paged, paged_ten)))
        table.row(f"{backend}: first page", large, ON_DJANGO, small, 2)
        peaks += [ten.peak_mb(), paged_ten.peak_mb()]
    allowed = limits.CACHE_BYTES / limits.MIB + 150
    table.row(f"{backend}: peak memory", max(peaks) - own_mb, "cache plus 150 MB", allowed, 1.0, unit="MB")


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench scale", description=__doc__)
    parser.add_argument("--backend", action="append", choices=["disk", "memory", "s3"], help="default: all")
    wanted = parser.parse_args().backend or ["disk", "memory", "s3"]
    print(machine(), end="\n\n")
    table = Table()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        trees = {False: django(), True: home / "big"}
        for number in range(TIMES):
            shutil.copytree(django(), trees[True] / f"copy{number}")
        if "disk" in wanted:
            measure(table, "Disk", lambda big, *flags: Server.ours(trees[big], *flags, home=home), 5, 0)
        if "memory" in wanted:
            own_mb = sum(path.stat().st_size for path in trees[True].rglob("*") if path.is_file()) / limits.MIB

            def in_memory(big, *flags):
                return Server.ours("memory://", "--load", trees[big], *flags, home=home)

            measure(table, "Memory", in_memory, 5, own_mb)
        if "s3" in wanted:
            minio = stack.enter_context(s3_server("minio"))
            name = minio.new_bucket()
            for big, tree in trees.items():
                rclone(minio.endpoint, "copy", "--no-check-dest", "--s3-no-head", tree, f"s3:{name}/{big}")

            def in_bucket(big, *flags):
                return Server.ours(f"s3://{name}/{big}", *flags, home=home, env=minio.env)

            measure(table, "MinIO", in_bucket, 3, 0)
    sys.exit(f"\n{table.misses} target(s) missed." if table.misses else 0)


if __name__ == "__main__":
    main()
