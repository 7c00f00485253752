"""Feed random text to the parsers for a while. scripts/fuzz runs it."""

import argparse
import random
import sys
import time
import traceback

from .parsers import PARSERS

SLOW = 5.0  # seconds of CPU for one input


def random_text(chance, pieces):
    def piece():
        if chance.random() < 0.05:
            return chr(chance.choice([chance.randrange(0x300), chance.randrange(0xE000, 0x110000)]))
        return chance.choice(pieces)

    parts = [piece() for _ in range(chance.randint(1, chance.choice([4, 8, 30])))]
    if chance.random() < 0.01:
        at = chance.randrange(len(parts))
        parts[at : at + 3] *= chance.choice([30, 300, 2000])
    return "".join(parts)


def fuzz(name, seconds, chance):
    """Print the shortest input for each place that failed, and give how many did."""
    check, pieces = PARSERS[name]
    deadline, tried, failures = time.monotonic() + seconds, 0, {}
    while time.monotonic() < deadline:
        text, began = random_text(chance, pieces), time.process_time()
        tried += 1
        try:
            check(text)
            assert time.process_time() - began < SLOW, "too slow"
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
            failures[place] = min(text, failures.get(place, text), key=len)
    print(f"{name}: {tried:,} inputs, {len(failures)} faults")
    for place, text in failures.items():
        print(f"  {place}\n    {text[:300]!r} ({len(text):,} characters)")
    return len(failures)


def main():
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description="Feed random text to the parsers.")
    parser.add_argument("--parser", choices=PARSERS, action="append", help="repeatable; all of them by default")
    parser.add_argument("--seconds", type=float, default=120, help="in all")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    names = options.parser or list(PARSERS)
    print(f"seed {options.seed}")
    return sum(fuzz(name, options.seconds / len(names), random.Random(options.seed)) for name in names) > 0


if __name__ == "__main__":
    sys.exit(main())
