"""The S3 backend's operations. It never creates or deletes a bucket."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from vfs_mcp import limits
from vfs_mcp.errors import InvalidArgument
from vfs_mcp.fs.backend import Backend, Capabilities, Scan, changed_meanwhile
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.types import type_by_name
from vfs_mcp.metadata import BackendMetadata

from ..side_by_side import side_by_side
from .client import Client
from .faults import Refused
from .listing import BulkScan, KeyScan, entry_in, items_of
from .objects import Objects
from .outage import as_one_batch
from .removing import remove_keys
from .writing import Writer

T = TypeVar("T")
R = TypeVar("R")


class S3Backend(Backend):
    """ETags are versions, and a `name/` marker object keeps an empty folder."""

    capabilities = Capabilities(implicit_folders=True, content_versions=True)

    def __init__(self, url: str, **options: Any) -> None:
        super().__init__()
        bucket, _, prefix = url.partition("://")[2].rstrip("/").partition("/")
        if not bucket or set(bucket) & set(":@?") or (prefix and {"", ".", ".."} & set(prefix.split("/"))):
            raise InvalidArgument("Write the root as s3://bucket/prefix, with no keys, '..' or doubled slashes in it.")
        self._client = Client(bucket, options)
        self._objects = Objects(self._client, prefix and prefix + "/")
        self._writer = Writer(self._objects)
        self._pool = ThreadPoolExecutor(limits.STORE_CONNECTIONS, "vfs-mcp s3")
        try:
            first = self._client.run(self._client.reach(self._objects.prefix, self._objects.direct.learn))
        except BaseException:
            self.close()
            raise
        product = first["ResponseMetadata"]["HTTPHeaders"].get("server", "").lower()
        # SeaweedFS has real folders: it lists `a/b` before `a.txt`, and keeps a folder that has no marker.
        self._real_folders = "seaweedfs" in product
        self._minio = "minio" in product
        address = f"s3://{bucket}/{prefix}".rstrip("/")
        on_aws = self._client.endpoint.endswith(".amazonaws.com")  # one bucket, whichever region's door is used
        self.identity = address if on_aws else f"{address} at {self._client.endpoint}"
        self.title = f"{address}, in an S3 bucket"
        self.spellings = (address, url)
        self.metadata = BackendMetadata(open_world=True, service_domains=("cloud_storage",), extras={"backend": "s3"})

    def entry(self, path: str) -> Entry:
        if not path:
            return Entry("", "directory")
        return _found(path, self._objects.head(path) or self._objects.folder(path))

    def folder(self, path: str) -> Entry:
        return _found(path, self._objects.folder(path) or self._objects.head(path)) if path else self.entry(path)

    def entries(self, path: str) -> list[Entry]:
        prefix, onward = self._objects.folder_key(path), dict[str, str]()
        items = []
        while True:
            page = self._objects.list(Prefix=prefix, Delimiter="/", **onward)
            items += items_of(page)
            if not page.get("IsTruncated"):
                break
            onward = {"ContinuationToken": page["NextContinuationToken"]}
        entries = (entry_in(self._objects, prefix, item) for item in items if item["Key"] != prefix)
        return list({entry[:2]: entry for entry in entries}.values())

    def read(self, path: str, start: int = 0, end: int | None = None) -> tuple[bytes, Entry]:
        if path and (found := self._objects.get(path, start, end)):
            return found
        raise (IsADirectoryError if not path or self._objects.folder(path) else FileNotFoundError)(path)

    def attributes(self, entry: Entry) -> dict[str, Any]:
        return self._objects.headers(entry) | self._objects.tagging(entry)

    def write(
        self, path: str, chunks: Iterable[bytes], *, replaces: Entry | None, attributes: Mapping[str, Any], tag: str
    ) -> None:
        if replaces and not replaces.native:  # from a listing; one HEAD serves both the attributes and the writer
            replaces = replaces._replace(native=(self._objects.head(path) or replaces).native)
        if not attributes:
            new = {"ContentType": type_by_name(path) or "application/octet-stream"} | self._client.extra
            attributes = self.attributes(replaces) if replaces else new
        self._writer.write(path, chunks, replaces, attributes)

    def copy_file(self, source: Entry, path: str, *, replaces: Entry | None, tag: str) -> str:
        return self._writer.copy(source, path, replaces)

    def remove_file(self, entry: Entry) -> None:
        self._writer.expect(entry.path, entry)  # MinIO ignores a condition on DELETE
        try:
            self._writer.conditionally("delete_object", entry, Key=self._objects.key(entry.path))
        except Refused as refusal:
            if not refusal.is_lost_race:
                raise refusal.as_os_error(self._client.bucket) from None
            if self._objects.version(entry.path) is not None:
                raise changed_meanwhile(entry.path) from None

    def remove_files(self, entries: Sequence[Entry]) -> None:
        if len(entries) == 1:
            return self.remove_file(entries[0])
        list(self.each(lambda entry: self._writer.expect(entry.path, entry), entries))
        return remove_keys(self._objects, [self._objects.key(entry.path) for entry in entries])

    def make_folder(self, path: str) -> None:
        with self._objects.faults():
            self._client.call("put_object", Key=self._objects.folder_key(path), Body=b"")

    def remove_folder(self, path: str) -> None:
        self.remove_folders([Entry(path, "directory")])

    def remove_folders(self, entries: Sequence[Entry]) -> None:
        marked = [entry.path for entry in entries if entry.native is not False or self._real_folders]
        remove_keys(self._objects, [self._objects.folder_key(path) for path in marked])

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return side_by_side(self._pool, limits.STORE_CONNECTIONS // 2, as_one_batch(function), items)

    def scan(self, deep: bool) -> Scan:
        return BulkScan(self, self._objects) if self._real_folders else KeyScan(self, self._objects, deep, self._minio)

    def diagnose(self, may_write: bool) -> dict[str, str]:
        try:
            honoured = self._writer.probe() if may_write else None
        except PermissionError:
            return {"endpoint": self._client.endpoint, "writes": "refused by the store; use --read-only"}
        verdict = {
            None: "not tried, since nothing may be written",
            True: "honoured",
            False: "IGNORED by this store, so not trusted: versions are checked just before each write, "
            "and servers on two machines may lose each other's updates",
        }
        return {"endpoint": self._client.endpoint, "conditional writes": verdict[honoured]}

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._client.close()


def _found(path: str, entry: Entry | None) -> Entry:
    if entry is None:
        raise FileNotFoundError(path)
    return entry
