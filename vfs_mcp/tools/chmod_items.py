"""chmod_items: set permission bits."""

import re

from pydantic import field_validator

from .kit.arguments import Arguments, Batch
from .kit.batch import set_attributes
from .kit.reply import Reply
from .kit.tool import SETS, Call, tool

DESCRIPTION = """
Set the permissions of files or folders to an octal mode, such as "755" to make a script executable. Not recursive.
"""


class ChmodItems(Arguments):
    paths: Batch[str]
    mode: str

    @field_validator("mode")
    @classmethod
    def _octal(cls, mode: str) -> str:
        if not re.fullmatch("[0-7]{3,4}", mode):
            raise ValueError('use three octal digits, such as "644"')
        if int(mode, 8) & 0o6000:
            raise ValueError("setuid and setgid are refused; use the last three digits alone")
        return mode


def chmod_items(call: Call, arguments: ChmodItems) -> Reply:
    return set_attributes(call, arguments.paths, {"mode": int(arguments.mode, 8)}, {"mode": arguments.mode})


TOOL = tool(
    "chmod_items",
    "Set permissions",
    DESCRIPTION,
    SETS,
    ChmodItems,
    chmod_items,
    needs=lambda root: root.fs.capabilities.modes,
)
