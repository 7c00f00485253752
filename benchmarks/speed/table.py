"""Interleaved medians, and the table that shows them."""

from statistics import median


def interleaved(rounds, *measures):
    """The median of each measure. They take turns, and turns at going first."""
    samples = [[] for _ in measures]
    for turn in range(rounds):
        for step in range(len(measures)):
            at = (turn + step) % len(measures)
            samples[at].append(measures[at]())
    return [median(values) for values in samples]


class Table:
    def __init__(self):
        self.misses = 0
        print("| Work | Ours | Beside | Theirs | Ratio | Target |\n|---|--:|---|--:|--:|--:|")

    def row(self, work, ours, peer, theirs, target=None, unit="ms"):
        missed = target is not None and ours > theirs * target
        self.misses += missed
        scale = 1000 if unit == "ms" else 1
        ours_text, theirs_text = (f"{v * scale:,.{2 if v * scale < 10 else 0}f} {unit}" for v in (ours, theirs))
        goal = "" if target is None else f"{target}x" + " MISSED" * missed
        print(f"| {work} | {ours_text} | {peer} | {theirs_text} | {ours / theirs:.2f}x | {goal} |", flush=True)


def timed(server, tool, **arguments):
    """A measure of one call's round trip."""

    def measure():
        answer = server.call(tool, **arguments)
        assert not answer.is_error, answer
        return server.seconds

    return measure
