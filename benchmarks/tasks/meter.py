"""Count what a model would write and read."""

import json


class Cannot(Exception):
    """The server has no way to do the job; the message says why."""


class Meter:
    """One server on one job. Calls made on `server` itself are not counted."""

    def __init__(self, server, root):
        self.server, self.root = server, root
        self.calls = self.sent = self.received = 0
        self.remark = ""

    def call(self, tool, /, **arguments):
        answer = self.server.call(tool, **arguments)
        assert not answer.is_error, answer.text[:500]
        self.calls += 1
        self.sent += len(tool) + len(json.dumps(arguments, ensure_ascii=False, separators=(",", ":")))
        # A temporary folder's long name must not count against a server that repeats it.
        self.received += sum(len(text.replace(str(self.root), "")) for text in answer.texts)
        return answer

    @property
    def total(self):
        return self.sent + self.received
