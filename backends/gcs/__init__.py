"""A prefix in a bucket of Google Cloud Storage: a `gs://` root."""

from typing import Any

from ..buckets.backend import BucketBackend
from ..generic import driver_root


class GcsBackend(BucketBackend):
    """Generations are its versions. They change with every write, so they say nothing of the content."""

    def __init__(self, url: str = "", filesystem: Any = None, **options: Any) -> None:
        root = driver_root(url, filesystem, options)
        # Google's libraries are an optional extra. If they are missing, `driver_root` has said what to install.
        from .bucket import GcsBucket
        from .client import GcsClient

        bucket = GcsBucket(GcsClient(root.fs, root.bucket, root.is_ours), root.prefix)
        super().__init__(bucket, root.protocol, root.address, GcsClient.service)
        self.identity = root.identity
