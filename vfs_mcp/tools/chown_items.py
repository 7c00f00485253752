"""chown_items: set the owner and group."""

from pydantic import Field

from .kit.arguments import Arguments, Batch
from .kit.batch import set_attributes
from .kit.reply import Reply
from .kit.tool import SETS, Call, tool

DESCRIPTION = """
Set the numeric owner and group of files or folders, if the server's user may. stat_items shows them. Not recursive.
"""
_NO_CHANGE = 2**32 - 1  # what the kernel takes this id to mean


class ChownItems(Arguments):
    paths: Batch[str]
    uid: int = Field(ge=0, lt=_NO_CHANGE)
    gid: int = Field(ge=0, lt=_NO_CHANGE)


def chown_items(call: Call, arguments: ChownItems) -> Reply:
    owner = {"uid": arguments.uid, "gid": arguments.gid}
    return set_attributes(call, arguments.paths, owner, owner)


TOOL = tool(
    "chown_items",
    "Set owners",
    DESCRIPTION,
    SETS,
    ChownItems,
    chown_items,
    needs=lambda root: root.fs.capabilities.owners,
)
