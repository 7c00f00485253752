"""Azure's requests, and what a blob has beside its bytes."""

import base64
import io
import re
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from azure.core import MatchConditions
from azure.core.credentials import AzureSasCredential
from azure.storage.blob import BlobBlock, BlobProperties, ContentSettings, StandardBlobTier, generate_blob_sas

from vfs_mcp import limits
from vfs_mcp.errors import Denied, Unavailable
from vfs_mcp.fs.entry import Entry
from vfs_mcp.fs.paths import ancestors, show

from ..buckets.bucket import ABSENT, AFTER_EVERY_NAME, Bucket, Condition, Listed, Page, Properties, Publish
from ..buckets.connection import Refused, refusals_as_errors, suppress_lost_race
from .client import AzureClient

_BLOCK_NAME_BYTES = 32
_COPY_POLL_SECONDS = 0.2
_CLOCK_SKEW = timedelta(minutes=15)  # as far as Azure lets a client's clock be off
# Azure may compare names in UTF-16, in which the characters from here on sort differently than in Python.
_SORTS_DIFFERENTLY = re.compile("[\ue000-\U0010ffff]")
_PAGE_BLOBS = 1_000
_FOLDER_METADATA = {"hdi_isfolder": "true"}
_SETTINGS = {
    "ContentType": "content_type",
    "CacheControl": "cache_control",
    "ContentDisposition": "content_disposition",
    "ContentEncoding": "content_encoding",
    "ContentLanguage": "content_language",
}
_TIERS_KEPT = ("Hot", "Cool", "Cold")  # a blob that is written into Archive cannot be read
_WITHOUT_DEFAULTS = {"group:": "r--"}  # Azure's umask leaves this much where a folder has no default entries.


class _Token(NamedTuple):
    marker: str | None  # Azure's own
    start: str
    markers_held_back: list[Listed]


class AzureContainer(Bucket):
    impossible_version = '"0x8D0000000000000"'
    trail_name = "vfs_mcp_writes"  # the names of Azure's metadata cannot hold a hyphen
    # Azure reads a backslash as a slash and drops a dot at the end, so such a name would reach another blob.
    forbidden_in_names = re.compile(r"[\\\x00-\x1f\x7f]|\.(?:/|\Z)")
    naming_rule = "On Azure a name cannot end in a dot, or hold a backslash or a control character."

    client: AzureClient
    _takes_start = True  # False once the account has refused to list from a position

    def connect(self) -> None:
        """A Data Lake account has real folders, and lists `a/b` before `a.txt`.

        Ordinary roles may not ask which kind an account is. What is right for a Data Lake is right for both kinds.
        """
        super().connect()
        self.has_real_folders = True
        with suppress(Refused):
            account = self.client.send(self.client.container.get_account_information)
            self.has_real_folders = bool(account.get("is_hns_enabled"))
        self.lists_in_order = not self.has_real_folders

    def check_access_stays(self, source: str, path: str) -> None:
        """Refuse to put a Data Lake file's bytes where its folder's defaults would open them to more people."""
        if not (self.has_real_folders and (own := self._access_list(self.key(source)))):
            return
        folders = ((self.prefix + folder).rstrip("/") for folder in (*ancestors(path), ""))
        if _would_widen(own, next(filter(None, map(self._access_list, filter(None, folders))), "")):
            raise Denied(
                f"'{show(source)}' has a narrower access list than a new file at '{show(path)}' would get, and it "
                "cannot be carried over. Nothing was written. Ask the user to make this change."
            )

    def _access_list(self, key: str) -> str:
        replies: list[Any] = []
        self._blob_or_none(key, headers={"x-ms-upn": "false"}, raw_response_hook=replies.append)
        return str(replies[-1].http_response.headers.get("x-ms-acl", "")) if replies else ""

    # Listing

    def list_page(
        self, prefix: str, *, one_level: bool = False, limit: int | None = None, start: str = "", token: Any = None
    ) -> Page:
        """A page in the form that S3's have.

        A folder may be kept by an empty blob `a`, where S3 has the marker `a/`. It is listed here as `a/`, which sorts
        after `a.txt`, so it may belong on a later page than the one on which Azure sent it.
        """
        if token is None:
            token = _Token(None, start, self._markers_passed_over(prefix, start, one_level))
        found, next_marker = self._fetch(prefix, one_level, limit, token)
        blobs = [blob for blob in found if isinstance(blob, BlobProperties)]
        items = {one.name: Listed(one.name) for one in found if not isinstance(one, BlobProperties)}
        items |= {item.key: item for item in (*token.markers_held_back, *map(_listed, blobs))}
        listed = [items[key] for key in sorted(items) if key >= token.start]
        names = [blob.name for blob in blobs]
        if not next_marker:
            return Page(listed, None, names == sorted(names))
        last = max((one.name for one in found), default="")
        held_back = [item for item in listed if item.key > last]
        shown = [item for item in listed if item.key <= last]
        return Page(shown, _Token(next_marker, token.start, held_back), names == sorted(names))

    def _markers_passed_over(self, prefix: str, start: str, one_level: bool) -> list[Listed]:
        """A listing that starts at `a.txt` would miss the folder blob `a`."""
        keys = [start[:at] for at in range(len(prefix) + 1, len(start)) if start[at] < "/" and start[at - 1] != "/"]
        if one_level:
            keys = [key for key in keys if "/" not in key[len(prefix) :]]
        return [Listed(f"{key}/", 0) for key in keys if not key.endswith(".") and self._holds_folder_blob(key)]

    def _fetch(self, prefix: str, one_level: bool, limit: int | None, token: _Token) -> tuple[list[Any], str | None]:
        container = self.client.container
        options = {
            "name_starts_with": prefix or None,
            "include": ["metadata"],
            "results_per_page": limit or _PAGE_BLOBS,
        }
        if self._takes_start and (start_from := _start_from(prefix, token.start, one_level)) != prefix:
            options["start_from"] = start_from

        async def fetch() -> tuple[list[Any], str | None]:
            listing = container.walk_blobs(delimiter="/", **options) if one_level else container.list_blobs(**options)
            pages = listing.by_page(token.marker)
            return [one async for one in await anext(pages)], pages.continuation_token

        try:
            return self.client.send(fetch)
        except Refused as refusal:
            if refusal.status != 400 or "start_from" not in options:
                raise
        self._takes_start = False  # then the blobs before the start are listed too, and dropped
        return self._fetch(prefix, one_level, limit, token)

    # Reading

    def folder(self, path: str) -> Entry | None:
        """A listing of the folder cannot show whether a blob with the folder's own name marks it."""
        if super().folder(path) or self._holds_folder_blob(self.key(path)):
            return Entry(path, "directory")
        return None

    def head(self, path: str) -> Entry | None:
        blob = self._blob_or_none(self.key(path))
        return None if blob is None or _is_folder_blob(blob) else _entry_of(path, blob)

    def get(self, path: str, start: int, end: int | None) -> tuple[bytes, Entry] | None:
        client = self._blob(self.key(path))

        async def download() -> tuple[bytes, Any]:
            stream = await client.download_blob(start, None if end is None else end - start, decompress=False)
            return await stream.readall(), stream.properties

        try:
            data, blob = self.client.send(download)
        except Refused as refusal:
            if refusal.status == 416:
                return self.get_past_end(path, start, end)
            if refusal.code == "ConditionNotMet":  # a large range comes in pieces, and the blob was replaced meanwhile
                return self.get(path, start, end)
            if refusal.code != "BlobNotFound":
                raise refusal.error from None
            return None
        size = int(blob.content_range.rpartition("/")[2])
        if size == 0:
            return self.get_past_end(path, start, end)
        # The entry gets no properties, since a download does not give the access tier.
        return data, Entry(path, "file", size, _version_of(blob.etag), blob.last_modified.timestamp())

    def extra_attributes(self, entry: Entry, properties: Properties) -> dict[str, Any]:
        if properties.tag_count:
            with suppress_lost_race():  # They are known to be there, so no other refusal may drop them.
                return {"Tags": self.client.send(self._blob(self.key(entry.path)).get_blob_tags)}
        return {}

    def download_url(self, path: str, seconds: int) -> str | None:
        """Our own shared access signature is never handed out, since it allows more than reading one blob."""
        key, now = self.key(path), datetime.now(UTC)
        account, expiry = self.client.account, now + timedelta(seconds=seconds)
        if account_key := getattr(self.client.credential, "account_key", None):
            signer = {"account_key": account_key}
        elif self.client.uses_tokens:
            try:
                delegated = self.client.send(lambda: account.get_user_delegation_key(now - _CLOCK_SKEW, expiry))
            except Refused:
                return None
            signer = {"user_delegation_key": delegated}
        else:
            return None
        signature = generate_blob_sas(account.account_name, self.name, key, permission="r", expiry=expiry, **signer)
        return f"{self._blob(key).url.partition('?')[0]}?{signature}"

    # Writing

    def put(self, key: str, body: bytes, attributes: Mapping[str, Any], condition: Condition) -> str:
        arguments = _write_arguments(attributes) | _arguments_for(condition)
        upload = self._blob(key).upload_blob
        answer = self.client.send(lambda: upload(body, overwrite=True, validate_content=True, **arguments), len(body))
        return _version_of(answer["etag"])

    def uploading(
        self, key: str, parts: Iterable[bytes], attributes: Mapping[str, Any], condition: Condition
    ) -> AbstractContextManager[Publish]:
        """Blocks that are never committed stay unseen, and Azure drops them after a week."""
        client, arguments = self._blob(key), _write_arguments(attributes)
        blocks = list(self._stage(client, parts, attributes.get("EncryptionScope")))

        def publish(condition: Condition) -> str:
            request = arguments | _arguments_for(condition)
            return _version_of(self.client.send(lambda: client.commit_block_list(blocks, **request))["etag"])

        return nullcontext(publish)

    def copying(self, source: Entry, key: str) -> AbstractContextManager[Publish]:
        arguments = _copy_arguments(self.attributes(source))
        arguments |= {"source_etag": source.version, "source_match_condition": MatchConditions.IfNotModified}
        client, source_url = self._blob(key), self._blob(self.key(source.path)).url
        if isinstance(self.client.credential, AzureSasCredential):
            source_url += "?" + self.client.credential.signature.lstrip("?")

        def publish(condition: Condition) -> str:
            request = arguments | _arguments_for(condition)
            answer = self.client.send(lambda: client.start_copy_from_url(source_url, **request))
            if answer["copy_status"] == "success":
                return _version_of(answer["etag"])
            return self._wait_for_copy(client, answer["copy_id"])

        return nullcontext(publish)

    def delete(self, key: str, condition: Condition) -> None:
        self.client.send(lambda: self._blob(key).delete_blob(**_arguments_for(condition)))

    def marker_for(self, path: str) -> tuple[str, dict[str, Any]]:
        if self.has_real_folders:
            return self.key(path), {"Metadata": _FOLDER_METADATA}
        return super().marker_for(path)

    def delete_marker(self, path: str) -> None:
        blob = self._blob_or_none(self.key(path))
        if blob and _is_folder_blob(blob):
            self.delete(self.key(path), _version_of(blob.etag))
        try:
            super().delete_marker(path)
        except Refused as refusal:
            if refusal.code != "InvalidUri":  # A Data Lake has no name that ends in a slash.
                raise

    def _blob(self, key: str) -> Any:
        return self.client.container.get_blob_client(key)

    def _blob_or_none(self, key: str, **options: Any) -> Any:
        with suppress_lost_race():
            return self.client.send(lambda: self._blob(key).get_blob_properties(**options))
        return None

    def _holds_folder_blob(self, key: str) -> bool:
        blob = self._blob_or_none(key)
        return blob is not None and _is_folder_blob(blob)

    def _stage(self, client: Any, parts: Iterable[bytes], scope: str | None) -> Iterator[BlobBlock]:
        """The names of a blob's blocks must all have one length, which another program's blocks may have set."""
        length, taken = _BLOCK_NAME_BYTES, set[bytes]()

        def send(part: bytes) -> BlobBlock:
            name = _unused_name(length, taken)
            options = {"validate_content": True, "encryption_scope": scope}
            self.client.send(lambda: client.stage_block(name, io.BytesIO(part), len(part), **options), len(part))
            return BlobBlock(name)

        for part in parts:
            try:
                yield send(part)
            except Refused as refusal:
                if refusal.code != "InvalidBlobOrBlock" or not (others := self._block_names(client)):
                    raise
                length = len(others[-1])
                taken.update(others)
                yield send(part)

    def _block_names(self, client: Any) -> list[bytes]:
        """The library's own list does not tell a name that is not text from its base64."""
        replies: list[Any] = []
        with refusals_as_errors():
            self.client.send(lambda: client.get_block_list("all", raw_response_hook=replies.append))
        return [base64.b64decode(name) for name in re.findall("<Name>(.*?)</Name>", replies[-1].http_response.text())]

    def _wait_for_copy(self, client: Any, copy_id: str) -> str:
        """Azure may finish a copy in the background. A move must not remove the source before then."""
        progress, deadline = None, time.monotonic() + limits.STORE_SECONDS
        while time.monotonic() < deadline:
            blob = self.client.send(client.get_blob_properties)
            if blob.copy.id == copy_id and blob.copy.status == "success":
                return _version_of(blob.etag)
            if blob.copy.id != copy_id or blob.copy.status != "pending":
                break
            if blob.copy.progress != progress:
                progress, deadline = blob.copy.progress, time.monotonic() + limits.STORE_SECONDS
            time.sleep(_COPY_POLL_SECONDS)
        with suppress(Refused):
            self.client.send(lambda: client.abort_copy(copy_id))
        raise Unavailable("Azure did not finish the copy, and may have left the destination empty. Check it and retry.")


def _unused_name(length: int, taken: set[bytes]) -> str:
    """It is random, since two writers to one blob must not overwrite each other's blocks."""
    for _ in range(1_000):
        name = secrets.token_urlsafe(length)[:length]
        if name.encode() not in taken:
            taken.add(name.encode())
            return name
    raise Unavailable("Another program's unfinished upload leaves no room on this blob. Write to another name.")


def _arguments_for(condition: Condition) -> dict[str, Any]:
    if condition is None:
        return {}
    if condition == ABSENT:
        return {"match_condition": MatchConditions.IfMissing}
    return {"etag": condition, "match_condition": MatchConditions.IfNotModified}


def _listed(blob: Any) -> Listed:
    if _is_folder_blob(blob):
        return Listed(blob.name.removesuffix("/") + "/", 0)
    return Listed(blob.name, blob.size, _version_of(blob.etag), blob.last_modified.timestamp())


def _start_from(prefix: str, start: str, one_level: bool) -> str:
    """A position that Azure takes, and that leaves out nothing that follows `start`."""
    rest = start[len(prefix) :]
    folder, end_of_folder, _ = rest.partition(f"/{AFTER_EVERY_NAME}")
    if end_of_folder:
        rest = folder + "0"  # This is the character after "/".
    if one_level:
        rest = rest.partition("/")[0]
    return prefix + _SORTS_DIFFERENTLY.split(rest)[0]


def _version_of(etag: str) -> str:
    """A listing gives an ETag without its quotes, and a header with them."""
    return '"' + etag.strip('"') + '"'


def _is_folder_blob(blob: Any) -> bool:
    """Data Lake accounts, blobfuse, Hadoop and older adlfs keep a folder as an empty blob with the folder's name."""
    flags = {name.lower(): value for name, value in (blob.metadata or {}).items()}
    return not blob.size and "true" in (flags.get("hdi_isfolder"), flags.get("is_directory"))


def _entry_of(path: str, blob: Any) -> Entry:
    attributes = {name: value for name, field in _SETTINGS.items() if (value := blob.content_settings[field])}
    if blob.metadata:
        attributes["Metadata"] = dict(blob.metadata)
    if blob.blob_tier in _TIERS_KEPT and not blob.blob_tier_inferred:
        attributes["AccessTier"] = blob.blob_tier
    if blob.encryption_scope:
        attributes["EncryptionScope"] = blob.encryption_scope
    if blob.blob_type != "BlockBlob":
        attributes["BlobType"] = blob.blob_type.value
    md5 = blob.content_settings.content_md5
    properties = Properties(attributes, blob.tag_count or 0, md5.hex() if md5 else None)
    return Entry(path, "file", blob.size, _version_of(blob.etag), blob.last_modified.timestamp(), native=properties)


def _copy_arguments(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """What a copy loses unless it states it."""
    tier = attributes.get("AccessTier")
    return {"tags": attributes.get("Tags"), "standard_blob_tier": StandardBlobTier(tier) if tier else None}


def _write_arguments(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return _copy_arguments(attributes) | {
        "content_settings": ContentSettings(**{field: attributes.get(name) for name, field in _SETTINGS.items()}),
        "metadata": attributes.get("Metadata"),
        "encryption_scope": attributes.get("EncryptionScope"),
    }


def _would_widen(own: str, folder: str) -> bool:
    """Compare a Data Lake file's access list with the one that a new file would get. The blob API cannot set one.

    Each list is as in the header `x-ms-acl`: `user::rw-,group:ID:r--,mask::r--,default:other::---`.
    """
    defaults = {name.removeprefix("default:"): rights for name, rights in _entries(folder).items() if "default" in name}
    return not _rights(defaults or _WITHOUT_DEFAULTS) <= _rights(_entries(own))


def _entries(acl: str) -> dict[str, str]:
    return {name: rights for name, _, rights in (entry.rpartition(":") for entry in acl.split(","))}


def _rights(entries: dict[str, str]) -> set[tuple[str, str]]:
    """Who but the owner may read or write."""
    mask = entries.get("mask:", "rw")
    granted = {(name, right) for name, rights in entries.items() for right in "rw" if right in rights}
    return {
        (name, right)
        for name, right in granted
        if name not in ("user:", "mask:") and (right in mask or name == "other:")
    }
