"""The requests that each service spells in its own way."""

import base64
import errno
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple

from vfs_mcp import limits
from vfs_mcp.errors import Denied, InvalidArgument, NotADirectory, Unavailable, Unsupported, VfsError
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.paths import show

from .connection import Connection, Refused, refusals_as_errors

KEY_BYTES = 1_024
MOST_PARTS = 10_000  # S3's limit for one upload
AFTER_EVERY_NAME = "\U0010ffff" * 2  # A listing starts at a folder's key followed by this to leap over that folder.
# The attribute of an object whose access list these credentials may not read. A new object with it is made private.
HIDDEN_ACL = "AclIsHidden"

# A write's condition is the version that the key must hold, or ABSENT, or None for no condition.
Condition = str | None
ABSENT = "absent"
# The request that makes a write visible. It takes the condition, and gives the object's new version.
Publish = Callable[[Condition], str]


class Listed(NamedTuple):
    """One line of a listing. With no size, it is a prefix that other keys share."""

    key: str
    size: int | None = None
    version: str | None = None
    mtime: float | None = None


class Page(NamedTuple):
    items: list[Listed]  # sorted by key
    token: Any  # asks for the next page; None on the last
    came_sorted: bool


class Properties(NamedTuple):
    """A file entry's `native`, unless the entry came from a listing."""

    attributes: dict[str, Any]  # all but the extra ones. Every service has "ContentType" and "Metadata"
    tag_count: int | None = 0  # None if the store did not say
    checksum: str | None = None  # of the content, where the version is not one


def page_of(objects: list[Listed], prefixes: Iterable[str], token: Any) -> Page:
    keys = [item.key for item in objects]
    items = sorted([*objects, *map(Listed, prefixes)], key=lambda item: item.key)
    return Page(items, token or None, keys == sorted(keys))


def md5_of(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


def require_known_access(path: str, attributes: Mapping[str, Any]) -> None:
    if HIDDEN_ACL in attributes:
        raise Denied(
            f"These credentials may not read the access list of '{show(path)}', so a new version or a copy could not "
            "keep it. Nothing was written. Ask the user for s3:GetObjectAcl, or on Google for Storage Object Admin."
        )


class Bucket:
    """The keys under one prefix. Methods that take a path raise `OSError`s, and those that take a key `Refused`."""

    impossible_version: str  # has the form of a version, and matches no object
    trail_name = "vfs-mcp-writes"  # the user metadata in which an object lists its latest writes
    metadata_bytes = 8_000  # Azure and Google allow 8 KiB of user metadata in all
    metadata_prefix = ""  # what the store puts before each name in it, and counts too
    lists_in_order = False  # True only where the service is known to list by UTF-8 bytes, so that a walk may leap
    lists_whole_trees = True  # a listing of all levels shows every folder
    equal_part_bytes: int | None = None  # for a store that wants all of an upload's parts but the last of one size
    has_real_folders = False  # a folder stays when its last key goes, even if it has no marker
    forbidden_in_names: re.Pattern[str] | None = None
    naming_rule = ""  # says in words what `forbidden_in_names` matches

    def __init__(self, client: Connection, prefix: str) -> None:
        self.client, self.name = client, client.bucket
        self.prefix = f"{prefix}/" if prefix else ""

    @contextmanager
    def checking_root(self, advice: str) -> Iterator[None]:
        """Wrap the first listing. It gets only a short time, and a refusal's message ends with `advice`."""
        self.client.start_seconds = limits.CREDENTIAL_SECONDS if self.client.uses_tokens else limits.START_SECONDS
        try:
            yield
        except Refused as refusal:
            if isinstance(refusal.error, VfsError):
                raise refusal.error from None
            root, why = f"{self.name}/{self.prefix}".rstrip("/"), f"{refusal.status} {refusal.code}"
            raise Unavailable(f"{self.client.endpoint} refused to list '{root}' ({why}). {advice}") from None
        finally:
            self.client.start_seconds = None

    def can_name(self, path: str) -> bool:
        return not (self.forbidden_in_names and self.forbidden_in_names.search(path))

    def key(self, path: str) -> str:
        if not self.can_name(path):
            raise InvalidArgument(f"'{show(path.rstrip('/'))}' cannot be addressed. {self.naming_rule}")
        key = self.prefix + path
        try:
            if len(key.encode()) > KEY_BYTES:
                raise OSError(errno.ENAMETOOLONG, path)
        except UnicodeEncodeError:
            raise Unsupported(f"'{show(path)}' is not valid UTF-8, as keys must be. Choose another name.") from None
        return key

    def folder_key(self, path: str) -> str:
        return self.key(f"{path}/" if path else "")

    def version(self, path: str) -> str | None:
        entry = self.head(path)
        return str(entry.version) if entry else None

    def folder(self, path: str) -> Entry | None:
        """The entry's `native` says whether the folder has a marker, or is None if that is not known."""
        if len((self.prefix + path).encode("utf-8", "replace")) >= KEY_BYTES:
            return None
        prefix = self.folder_key(path)
        with refusals_as_errors():
            first = self.first_key(prefix)
        if first is None:
            return None
        return Entry(path, "directory", native=first == prefix if self.lists_in_order else None)

    def pages(self, prefix: str, *, one_level: bool = False, limit: int | None = None) -> Iterator[Page]:
        """It follows the store's own tokens, so the order of the keys does not matter."""
        page = self.list_page(prefix, one_level=one_level, limit=limit)
        yield page
        while token := page.token:
            page = self.list_page(prefix, one_level=one_level, limit=limit, token=token)
            if page.token == token:
                raise Unavailable("This store sends the same page again and again, so the folder cannot be listed.")
            yield page

    def first_key(self, prefix: str) -> str | None:
        """An empty page need not be the last."""
        return next((item.key for page in self.pages(prefix, limit=1) for item in page.items), None)

    def get_past_end(self, path: str, start: int, end: int | None) -> tuple[bytes, Entry] | None:
        """After a 416: the file is empty or ends before `start`, unless it has been replaced since."""
        entry = self.head(path)
        if entry is None:
            return None
        return self.get(path, start, end) if (entry.size or 0) > start else (b"", entry)

    def properties(self, entry: Entry) -> Properties:
        described = entry if entry.native else self.head(entry.path)
        return described.native if described else Properties({})

    def attributes(self, entry: Entry) -> dict[str, Any]:
        properties = self.properties(entry)
        return properties.attributes | self.extra_attributes(entry, properties)

    # Each service supplies these.

    def list_page(
        self, prefix: str, *, one_level: bool = False, limit: int | None = None, start: str = "", token: Any = None
    ) -> Page:
        """The keys with this prefix, from `start` on. The page may or may not hold `start` itself."""
        raise NotImplementedError

    def head(self, path: str) -> Entry | None:
        """The file with its `Properties`, or None if there is none."""
        raise NotImplementedError

    def get(self, path: str, start: int, end: int | None) -> tuple[bytes, Entry] | None:
        """A range that is not empty, though it may lie past the file's end."""
        raise NotImplementedError

    def put(self, key: str, body: bytes, attributes: Mapping[str, Any], condition: Condition) -> str:
        raise NotImplementedError

    def uploading(
        self, key: str, parts: Iterable[bytes], attributes: Mapping[str, Any], condition: Condition
    ) -> AbstractContextManager[Publish]:
        """Send two or more parts unseen. Some services need the condition at the start, and others at the end."""
        raise NotImplementedError

    def copying(self, source: Entry, key: str) -> AbstractContextManager[Publish]:
        """Prepare to copy this version of a file, with its attributes, inside the store."""
        raise NotImplementedError

    def delete(self, key: str, condition: Condition) -> None:
        raise NotImplementedError

    # A service overrides these if it has the feature.

    def connect(self) -> None:
        """List the root, which credentials for only this prefix permit. A prefix with no keys is an empty root."""
        key = self.prefix.removesuffix("/")
        with self.checking_root("Check the credentials, and that they may list this prefix."):
            if self.first_key(self.prefix) is None and key:
                with suppress(Refused):
                    if self.first_key(key) == key:
                        root = f"{self.name}/{key}"
                        raise NotADirectory(f"The root {root} is not a folder. Name the folder that holds it.")

    def extra_attributes(self, entry: Entry, properties: Properties) -> dict[str, Any]:
        """Those that take a request of their own, such as tags."""
        return {}

    async def read_quickly(self, entry: Entry, limit: int) -> bytes | None:
        """The first bytes of a listed version, in one attempt. After None it is read the plain way."""
        return None

    def marker_for(self, path: str) -> tuple[str, dict[str, Any]]:
        """The key and the attributes of the empty object that keeps a folder."""
        return self.folder_key(path), {}

    def delete_marker(self, path: str) -> None:
        self.delete(self.folder_key(path), None)

    def download_url(self, path: str, seconds: int) -> str | None:
        return None
