"""A prefix in a container of Azure Blob Storage: an `az://` or `abfs://` root."""

from collections.abc import Iterable, Mapping
from typing import Any

from vfs_mcp.errors import Unsupported
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.paths import show

from ..buckets.backend import BucketBackend
from ..generic import driver_root


class AzureBackend(BucketBackend):
    """ETags are its versions. They change with every write, so they say nothing of the content."""

    def __init__(self, url: str = "", filesystem: Any = None, **options: Any) -> None:
        root = driver_root(url, filesystem, options)
        # Azure's libraries are an optional extra. If they are missing, `driver_root` has said what to install.
        from .client import AzureClient
        from .container import AzureContainer

        self._container = AzureContainer(AzureClient(root.fs, root.bucket), root.prefix)
        super().__init__(self._container, root.protocol, root.address, AzureClient.service)
        self.identity = root.identity

    def write(
        self, path: str, chunks: Iterable[bytes], *, replaces: Entry | None, attributes: Mapping[str, Any], tag: str
    ) -> None:
        if replaces:
            replaces = self._with_properties(replaces)
            if blob_type := replaces.native.attributes.get("BlobType"):
                raise Unsupported(
                    f"'{show(path)}' has the type {blob_type}, which an overwrite would not keep. Write another file."
                )
            self._container.check_access_stays(path, path)
        super().write(path, chunks, replaces=replaces, attributes=attributes, tag=tag)

    def copy_file(self, source: Entry, path: str, *, replaces: Entry | None, tag: str) -> str | None:
        source = self._with_properties(source)
        self._container.check_access_stays(source.path, path)
        if "EncryptionScope" not in source.native.attributes or "BlobType" in source.native.attributes:
            return super().copy_file(source, path, replaces=replaces, tag=tag)
        # Azure's own copy would put the blob under the container's key.
        self.write(path, self.chunks(source), replaces=replaces, attributes=self.attributes(source), tag=tag)
        return None
