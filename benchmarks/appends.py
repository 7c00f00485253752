"""Four servers append to one key on MinIO, with no lock in common. No acknowledged line may be lost or repeated."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from support.proxy import Proxy, lose_answer
from support.s3 import s3_server

from .rig import Server, machine


def append_all(server, lines):
    """The lines that were acknowledged."""
    answers = (
        server.call("write_content", items=[{"path": "log", "content": f"{line}\n", "append": True}]) for line in lines
    )
    return [line for line, answer in zip(lines, answers, strict=True) if not answer.is_error]


def race(store, options, flags, lose_every):
    bucket = store.new_bucket()
    shares = [[f"{one}-{n}" for n in range(one, options.appends, options.servers)] for one in range(options.servers)]
    with ExitStack() as stack:
        proxy = stack.enter_context(Proxy(store.endpoint))
        puts = iter(range(1, sys.maxsize))
        if lose_every:
            proxy.inject(
                lambda put, forward: forward(put) if next(puts) % lose_every else lose_answer(put, forward), "PUT"
            )
        env = store.env | {"AWS_ENDPOINT_URL": proxy.endpoint}
        # The lock lives in the state folder, so each server gets a home of its own, as on its own machine.
        homes = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in shares]
        servers = [stack.enter_context(Server.ours(f"s3://{bucket}/p", *flags, home=home, env=env)) for home in homes]
        began = time.perf_counter()
        with ThreadPoolExecutor(len(servers)) as pool:
            acknowledged = {line for lines in pool.map(append_all, servers, shares) for line in lines}
        seconds, sent = time.perf_counter() - began, proxy.take_counts()["PUT"]
    found = Counter(store.client.get_object(Bucket=bucket, Key="p/log")["Body"].read().decode().splitlines())
    lost, repeated = len(acknowledged - found.keys()), sum(count > 1 for count in found.values())
    print(
        f"  {len(acknowledged):,} of {options.appends:,} acknowledged, {lost} lost, {repeated} repeated, "
        f"{len(found.keys() - acknowledged)} there without acknowledgement; {sent:,} PUTs, {seconds:.1f} s"
    )
    return bool(acknowledged) and not lost and not repeated


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", type=int, default=4)
    parser.add_argument("--appends", type=int, default=1000)
    options = parser.parse_args()
    print(machine())
    right = True
    with s3_server("minio") as store:
        for title, flags, lose_every in [
            ("No history", ["--no-history"], 0),
            ("History on, and the answer to every tenth PUT lost", [], 10),
        ]:
            print(f"{title}:", flush=True)
            right &= race(store, options, flags, lose_every)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
