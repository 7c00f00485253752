"""A draft's effects as a patch that `git apply` takes.

git has no form for folders, owners, or any mode but "executable". Those go in comments before the first file, where
git passes over them.
"""

import base64
import hashlib
import re
import string
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ... import limits
from ...changes.rebase import Rebased, shown_row
from ...changes.tree import chunks_of
from ...fs.faults import translated
from ...history.rows import Row
from ...text.diffs import unified
from .store import DraftStore

UNSEEN = "a secret, whose bytes only --allow-secrets shows"
_NEEDS_QUOTES = re.compile(rb'[^ -~]|["\\]')
_ESCAPES = {b'"': b'\\"', b"\\": b"\\\\", b"\t": b"\\t", b"\n": b"\\n"}
_NO_FILE = "0" * 40
_LINE_BYTES = 52  # A line of a binary patch begins with a letter that counts its bytes.
_COUNTS = string.ascii_uppercase + string.ascii_lowercase


class Version(NamedTuple):
    """One side of a file's diff. A link's bytes are its target."""

    size: int
    chunks: Callable[[], Iterable[bytes]]

    def whole(self) -> bytes | None:
        """None if it is too large to compare in memory."""
        return b"".join(self.chunks()) if self.size <= limits.EDIT_BYTES else None


EMPTY = Version(0, tuple)


def verb_of(row: Row) -> str:
    return "added" if row.old is None else "removed" if row.new is None else "moved" if row.is_move else "changed"


def versions_of(store: DraftStore, effect: Rebased) -> tuple[Version, Version] | None:
    """The bytes before and after. None if the effect leaves them alone."""
    row, entry, root = effect.row, effect.entry, store.root
    if row is None or row.on_folder or row.keeps_bytes:
        return None
    old = new = EMPTY
    if entry and entry.kind == "link":
        old = _held(root.link_target(entry).encode("utf-8", "surrogateescape"))
    elif entry and entry.kind == "file":
        old = Version(entry.size or 0, partial(root.chunks, entry))
    if effect.data is not None:
        new = _held(effect.data)
    elif row.after and row.after.target:
        new = _held(row.after.target.encode("utf-8", "surrogateescape"))
    elif row.after:
        new = Version(row.after.size or 0, partial(chunks_of, root, store.bytes_of, row.after.recipe, entry, row.path))
    return old, new


def later_bytes(store: DraftStore, effect: Rebased) -> Version | None:
    """Those of a file that the draft only moves, if it has changed at its old place since. An apply would move them."""
    row, entry = shown_row(effect), effect.entry
    is_only_moved = row.is_move and row.keeps_bytes
    if is_only_moved and effect.merged and not effect.clash and entry and entry.kind == "file":
        return Version(entry.size or 0, partial(store.root.chunks, entry))
    return None


def patch_of(store: DraftStore, effects: list[Rebased]) -> Iterator[bytes]:
    """The diff of a file that clashes is a comment too, so that git cannot put markers into the root."""
    for effect in effects:
        row = shown_row(effect)
        for remark in remarks_on(effect):
            text = f"# {quoted(row.key)}: {remark}".replace("\n", " ")
            yield text.encode("ascii", "backslashreplace") + b"\n"
        if later := later_bytes(store, effect):
            yield f"# {quoted(row.key)}: changed in the root since it was moved, and would be moved as it is\n".encode()
            with translated(row.path):
                data = None if any(map(store.root.rules.is_secret, row.paths)) else later.whole()
            if data and b"\0" not in data:
                yield from (b"# +" + line + b"\n" for line in data.splitlines())
    for effect in sorted(effects, key=lambda effect: not effect.clash):
        row = shown_row(effect)
        is_unseen = store.root.rules.is_secret(row.path)
        if is_unseen and row.has_new_content and not row.on_folder:
            yield f"# {quoted(row.key)}: {UNSEEN}\n".encode()
            continue
        for part in filter(_git_has_a_form_for, _of_one_kind(effect)):
            with translated(row.path):
                pieces = _file_patch(part, versions_of(store, part), is_unseen)
                yield from (b"# " + line for line in b"".join(pieces).splitlines(True)) if effect.clash else pieces


def remarks_on(effect: Rebased) -> Iterator[str]:
    """What the effect does that a diff of its bytes does not show."""
    row, old = shown_row(effect), effect.entry
    if effect.clash:
        yield f"cannot be applied: {effect.clash}"
    elif effect.merged and effect.data is not None:
        yield "merged with what has changed in the root"
    if _kind_of(row) not in ("file", "link") and row.old != row.new:
        what = "folder" if row.on_folder else "device, socket or FIFO"
        yield f"{what} {verb_of(row)}" + (f" from {quoted(row.old)}" if row.old and row.is_move else "")
    attributes = row.after.attributes if row.after else {}
    for name, word in (("mode", "mode"), ("uid", "owner"), ("gid", "group")):
        values = [getattr(old, name, None), attributes.get(name)]
        if values[1] not in (None, values[0]):
            spelled = (f"{one:o}" if name == "mode" else str(one) for one in values if one is not None)
            yield f"{word} {' -> '.join(spelled)}"


def quoted(path: str) -> str:
    """As git writes a name: in plain ASCII, and in quotes if that takes escapes."""
    data = path.encode("utf-8", "surrogateescape")
    if not _NEEDS_QUOTES.search(data):
        return path
    return '"' + _NEEDS_QUOTES.sub(lambda found: _ESCAPES.get(found[0], b"\\%03o" % found[0][0]), data).decode() + '"'


def _of_one_kind(effect: Rebased) -> list[Rebased]:
    """To git, a link that takes a file's place, or the reverse, is a removal and an addition."""
    row = effect.row
    if not (row and row.before and row.after) or row.before.kind == row.after.kind:
        return [effect]
    return [
        replace(effect, row=row._replace(new=None, after=None), data=None),
        replace(effect, row=row._replace(old=None, before=None), entry=None),
    ]


def _git_has_a_form_for(effect: Rebased) -> bool:
    row = effect.row
    if row is None or _kind_of(row) not in ("file", "link"):
        return False
    return row.old != row.new or row.has_new_content or len(set(_git_modes(effect))) > 1


def _file_patch(effect: Rebased, versions: tuple[Version, Version] | None, is_unseen: bool) -> Iterator[bytes]:
    row = shown_row(effect)
    old_name, new_name = quoted(f"a/{row.old or row.new}"), quoted(f"b/{row.key}")
    yield "".join(f"{line}\n" for line in (f"diff --git {old_name} {new_name}", *_header(effect))).encode()
    if versions is None:
        return
    old, new = (version.whole() for version in versions)
    if is_unseen or old is None or new is None or b"\0" in old or b"\0" in new:
        yield from _binary_patch(row, *versions)
        return
    old_name = "/dev/null" if row.old is None else _ended(old_name)
    new_name = "/dev/null" if row.new is None else _ended(new_name)
    # In Latin-1 each byte is one character, so the patch has the very bytes of the file, whatever its encoding.
    yield unified(old.decode("latin-1"), new.decode("latin-1"), old_name, new_name).encode("latin-1")


def _header(effect: Rebased) -> Iterator[str]:
    row = shown_row(effect)
    old_mode, new_mode = _git_modes(effect)
    if row.old is None:
        yield f"new file mode {new_mode}"
    elif row.new is None:
        yield f"deleted file mode {old_mode}"
    elif old_mode != new_mode or (row.is_move and _kind_of(row) == "link"):
        # Without a moved link's mode, git would refuse the files of a folder that takes the link's place.
        yield from (f"old mode {old_mode}", f"new mode {new_mode}")
    if row.old and row.is_move:
        yield from (f"rename from {quoted(row.old)}", f"rename to {quoted(row.key)}")


def _git_modes(effect: Rebased) -> tuple[str, str]:
    row = shown_row(effect)
    if _kind_of(row) == "link":
        return "120000", "120000"
    old = (effect.entry and effect.entry.mode) or 0
    new = row.after.attributes.get("mode", old) if row.after else old
    return ("100755" if old & 0o100 else "100644"), ("100755" if new & 0o100 else "100644")


def _binary_patch(row: Row, old: Version, new: Version) -> Iterator[bytes]:
    """It holds only the new bytes, so a deleted file is named and its content is not sent."""
    ids = (_git_id(old) if row.old else _NO_FILE), (_git_id(new) if row.new else _NO_FILE)
    yield f"index {ids[0]}..{ids[1]}\nGIT binary patch\nliteral {new.size}\n".encode()
    compressor, rest = zlib.compressobj(), b""
    for chunk in new.chunks():
        rest += compressor.compress(chunk)
        whole_lines = len(rest) - len(rest) % _LINE_BYTES
        yield _base85_lines(rest[:whole_lines])
        rest = rest[whole_lines:]
    yield _base85_lines(rest + compressor.flush()) + b"\n"


def _base85_lines(data: bytes) -> bytes:
    pieces = (data[start : start + _LINE_BYTES] for start in range(0, len(data), _LINE_BYTES))
    return b"".join(_COUNTS[len(piece) - 1].encode() + base64.b85encode(piece, pad=True) + b"\n" for piece in pieces)


def _git_id(version: Version) -> str:
    digest = hashlib.sha1(b"blob %d\0" % version.size, usedforsecurity=False)
    for chunk in version.chunks():
        digest.update(chunk)
    return digest.hexdigest()


def _held(data: bytes) -> Version:
    return Version(len(data), lambda: [data])


def _kind_of(row: Row) -> str:
    side = row.after or row.before
    assert side
    return side.kind


def _ended(name: str) -> str:
    """git ends a name that has a space with a tab."""
    return name + "\t" if " " in name else name
