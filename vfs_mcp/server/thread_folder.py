"""The folder whose new files are handed to the user, and the blocks that hand them over."""

from contextlib import suppress

from .. import limits
from ..content import media
from ..errors import InvalidArgument, VfsError
from ..fs import paths
from ..fs.entry import Entry
from ..fs.paths import name_of, show
from ..fs.types import type_by_name
from ..root import Root
from ..settings import ServerSettings
from ..tools.kit.reply import Item, media_block
from ..tools.kit.tool import Call


def thread_folder(root: Root, settings: ServerSettings) -> str:
    """Among mounts it lies in the first writable one, unless the operator began it with a mount's name."""
    try:
        path = root.fs.parse(settings.thread_dir)
    except VfsError as error:
        raise InvalidArgument(f"--thread-dir must be a folder inside the root. {error}") from None
    writable = [name for name, mount in root.mounts.items() if mount.writable and not mount.failure]
    named = root.mounts.get(path.partition("/")[0]) if "thread_dir" in settings.model_fields_set else None
    if named and not named.writable:
        raise InvalidArgument(f"--thread-dir lies in the read-only mount '{named.name}'. Name a folder in another.")
    if path and writable and not named:
        path = paths.join(writable[0], path)
    with suppress(OSError):  # changes are known by the paths that links lead to
        path = root.fs.backend.resolve(path, True)
    return path


def handover_blocks(call: Call, links: bool) -> list[Item]:
    blocks, room = [], limits.MEDIA_BYTES
    for row in call.handed_over(call.rows)[: limits.LINKS_PER_REPLY]:
        size = (row.after and row.after.size) or 0
        file, kind = Entry(row.path, "file"), None
        with suppress(VfsError):  # the change stands, whatever becomes of its preview
            head = call.fs.cat_file(file, 0, limits.SNIFF_BYTES)
            kind = media.mime_type(head, type_by_name(row.path))
            if size <= room and (media.sniff(head) or "").startswith("image/"):
                from ..content import images  # Importing Pillow would slow every start.

                data = head if len(head) >= size else call.fs.cat_file(file, 0, size)
                if images.can_send_unchanged(data):  # A hand-over is the file's exact bytes, so it is never scaled.
                    blocks.append(media_block(kind, data))
                    room -= size
        if links:
            link = {"type": "resource_link", "uri": paths.to_uri(row.path), "name": show(name_of(row.path))}
            # A folder's files, and a command's, have no item of their own in the JSON to carry this.
            if note := call.download_note(row):
                link["description"] = note.get("warning") or f"Download: {note['url']}"
            blocks.append(link | {"size": size} | ({"mimeType": kind} if kind else {}))
    return blocks
