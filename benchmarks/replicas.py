"""Three stateless replicas on one MinIO bucket, with no lock in common. One is killed half-way.

Each client sends every request to the next replica in turn. It creates files, appends to logs that all clients share,
reads back what it wrote, and pages through a listing and a file. At the end the bucket is read directly.
"""

import argparse
import contextlib
import http.client
import itertools
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.s3 import s3_server
from support.web import WebServer
from support.wire import server_env

from .rig import machine

REPLICAS, CLIENTS, LOGS = 3, 50, 5
FLAGS = ("--stateless", "--no-history", "--max-output", "2000")  # small replies, so that there are cursors
LISTED = [f"fixed/{number:03}-{'x' * 20}" for number in range(150)]
BOOK = "".join(f"line {number}\n" for number in range(400))


class Client:
    def __init__(self, number, replicas, killed):
        self.number, self._replicas, self._killed = number, replicas, killed
        self._turns = itertools.count(number)
        self.acknowledged, self.unsure, self.refused = [], [], []  # of (path, line)
        self.seconds, self.counts, self.faults = defaultdict(list), Counter(), []

    def run(self, until):
        steps = [self.create, self.append, self.page_listing, self.append, self.page_file]
        for serial in itertools.count(self.number):
            if time.monotonic() > until:
                return
            steps[serial % len(steps)](f"{self.number}-{serial}\n")

    def create(self, line):
        path = f"own/{line.strip()}"
        if self._write("create", path, line, create_only=True):
            answer, _ = self._read("read back", "read_content", paths=[path])
            self._check(answer.items[0].get("content") == line, f"{path} is not on the next replica: {answer}")

    def append(self, line):
        self._write("shared append", f"logs/{(self.number + len(self.acknowledged)) % LOGS}", line, append=True)

    def page_listing(self, _):
        names = [name for page in self._pages("list_files", path="fixed") for name in page.data]
        self._check(names == LISTED, "a paged listing skipped or repeated")

    def page_file(self, _):
        text = "".join(page.items[0].get("content", "") for page in self._pages("read_content", paths=["book"]))
        self._check(text == BOOK, "a paged read skipped or repeated")

    def _pages(self, tool, **arguments):
        answer, maker = self._read("page", tool, **arguments)
        yield answer
        while answer.cursor:
            answer, taker = self._read("page", tool, **arguments, cursor=answer.cursor)
            self.counts["cursors carried"] += taker is not maker
            maker = taker
            yield answer

    def _write(self, kind, path, line, **how):
        """A write that gets no answer is not sent again: it may have landed."""
        answer, _ = self._send(kind, "write_content", items=[{"path": path, "content": line, **how}])
        (self.unsure if not answer else self.refused if answer.is_error else self.acknowledged).append((path, line))
        self._check(not answer or answer.codes in ([None], ["CONFLICT"]), f"a write failed: {answer}")
        return answer and not answer.is_error

    def _read(self, kind, tool, **arguments):
        for _ in self._replicas:
            answer, replica = self._send(kind, tool, **arguments)
            if answer:
                return answer, replica
        raise RuntimeError("no replica answers")

    def _send(self, kind, tool, **arguments):
        living = [replica for replica in self._replicas if replica not in self._killed]
        replica, began = living[next(self._turns) % len(living)], time.perf_counter()
        try:
            answer = replica.call(tool, **arguments)
        except (OSError, ValueError, http.client.HTTPException) as error:
            self._check(replica in self._killed, f"a living replica did not answer: {error!r}")
            return None, replica
        self.seconds[kind].append(time.perf_counter() - began)
        self.counts["calls after the kill"] += bool(self._killed)
        return answer, replica

    def _check(self, holds, fault):
        if not holds:
            self.faults.append(fault)


def stored_lines(s3, bucket):
    keys = s3.keys(bucket, "root/own/") + s3.keys(bucket, "root/logs/")
    return Counter(
        (key.removeprefix("root/"), line)
        for key in keys
        for line in s3.client.get_object(Bucket=bucket, Key=key)["Body"].read().decode().splitlines(keepends=True)
    )


def report(clients, stored, seconds):
    acknowledged, unsure, refused = (
        {write for client in clients for write in getattr(client, fate)}
        for fate in ("acknowledged", "unsure", "refused")
    )
    counts = sum((client.counts for client in clients), Counter())
    wrong = {
        "lost": len(acknowledged - stored.keys()),
        "repeated": sum(count > 1 for count in stored.values()),
        "stored, though refused or never sent": len(stored.keys() - acknowledged - unsure),
    }
    print(f"{REPLICAS} replicas, {CLIENTS} clients, {seconds:.0f} s; MinIO and the clients share {machine()}")
    calls = 0
    for kind in ("create", "shared append", "read back", "page"):
        times = [one * 1000 for client in clients for one in client.seconds[kind]]
        marks, calls = statistics.quantiles(times, n=100, method="inclusive"), calls + len(times)
        print(f"  {kind:<14}{len(times):>7,} calls   median {marks[49]:>6,.0f} ms   p99 {marks[98]:>6,.0f} ms")
    print(f"calls: {calls:,} ({calls / seconds:,.0f} a second), {counts['calls after the kill']:,} after the kill")
    print(f"cursors carried to another replica: {counts['cursors carried']:,}")
    print(f"writes acknowledged: {len(acknowledged):,}; refused as CONFLICT: {len(refused):,}")
    print(f"writes cut off by the kill: {len(unsure)}, of which {len(unsure & stored.keys())} landed")
    print("; ".join(f"{name}: {count}" for name, count in wrong.items()))
    faults = [fault for client in clients for fault in client.faults] + [name for name in wrong if wrong[name]]
    faults += [f"no {name}" for name in ("cursors carried", "calls after the kill") if not counts[name]]
    for fault, count in Counter(faults).most_common(10):
        print(f"WRONG ({count}): {fault}")
    return int(bool(faults))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    seconds = parser.parse_args().seconds
    with s3_server("minio") as s3, tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
        bucket = s3.new_bucket()
        for path, text in {"book": BOOK, **dict.fromkeys(LISTED, "")}.items():
            s3.client.put_object(Bucket=bucket, Key=f"root/{path}", Body=text.encode())
        replicas, killed = [], []
        for number in range(REPLICAS):
            (own := Path(home, str(number))).mkdir()  # a state folder each, as on separate machines: the lock is there
            env = server_env(own) | s3.env | {"TMPDIR": str(own)}
            replicas.append(stack.enter_context(WebServer([f"s3://{bucket}/root", *FLAGS], env, "dummy-token")))
        clients, began = [Client(number, replicas, killed) for number in range(CLIENTS)], time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as pool:
            runs = [pool.submit(client.run, began + seconds) for client in clients]
            time.sleep(seconds / 2)
            killed.append(replicas[0])
            replicas[0].process.kill()
            for run in runs:
                run.result()
        took = time.monotonic() - began
        return report(clients, stored_lines(s3, bucket), took)


if __name__ == "__main__":
    sys.exit(main())
