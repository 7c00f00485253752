"""Google Cloud Storage's requests, and the JSON in which they describe an object."""

import json
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime
from typing import Any
from urllib.parse import quote

from vfs_mcp import limits
from vfs_mcp.errors import Unavailable
from vfs_mcp.fs.backend import changed_meanwhile, wrong_length
from vfs_mcp.fs.entry import Entry

from ..buckets.bucket import (
    ABSENT,
    HIDDEN_ACL,
    Bucket,
    Condition,
    Listed,
    Page,
    Properties,
    Publish,
    md5_of,
    page_of,
    require_known_access,
)
from ..buckets.connection import Answer, Refused, suppress_lost_race
from .client import RESUME_INCOMPLETE, UNIFORM_ACCESS, GcsClient

_JSON = {"Content-Type": "application/json; charset=UTF-8"}
_LISTED_FIELDS = "kind,nextPageToken,prefixes,items(name,size,generation,updated)"
_REWRITE_BYTES = 256 * limits.MIB  # one request must answer within the read time-out
_FIELDS = {
    "ContentType": "contentType",
    "CacheControl": "cacheControl",
    "ContentDisposition": "contentDisposition",
    "ContentEncoding": "contentEncoding",
    "ContentLanguage": "contentLanguage",
    "Metadata": "metadata",
    "StorageClass": "storageClass",
    "CustomTime": "customTime",
    "Contexts": "contexts",
    "Acl": "acl",
}


class GcsBucket(Bucket):
    impossible_version = "1"
    lists_in_order = True
    forbidden_in_names = re.compile(r"[\r\n]")
    naming_rule = "On Google Cloud Storage a name cannot hold a line break."
    client: GcsClient
    _is_uniform = False  # True once the bucket is known to have no access lists

    # Reading

    def list_page(
        self, prefix: str, *, one_level: bool = False, limit: int | None = None, start: str = "", token: Any = None
    ) -> Page:
        start, page_token = token or (start, None)  # a page's token holds only with the query that gave it
        url = self.client.url(
            prefix=prefix or None,
            delimiter="/" if one_level else None,
            maxResults=limit,
            startOffset=start or None,
            pageToken=page_token,
            fields=_LISTED_FIELDS,
        )
        page = self.client.request_json("GET", url, "kind")
        next_token = (start, page["nextPageToken"]) if page.get("nextPageToken") else None
        return page_of([_listed(item) for item in page.get("items", ())], page.get("prefixes", ()), next_token)

    def head(self, path: str) -> Entry | None:
        with suppress_lost_race():
            return _entry_of(path, self._describe(self.key(path)))
        return None

    def get(self, path: str, start: int, end: int | None) -> tuple[bytes, Entry] | None:
        for _ in range(limits.STORE_ATTEMPTS):
            entry = self.head(path)
            if entry is None:
                return None
            size = entry.size or 0
            stop = size if end is None else min(end, size)
            data = self._download(entry, start, stop) if start < stop else b""
            if data is not None:
                return data, entry
        raise changed_meanwhile(path)

    async def read_quickly(self, entry: Entry, limit: int) -> bytes | None:
        """The listing has given the size, so one request is enough."""
        stop = min(limit, entry.size or 0)
        try:
            answer = await self.client.attempt("GET", self._media_url(entry), b"", _range_headers(0, stop))
        except Exception:
            return None
        is_whole = answer.headers.get("x-goog-generation") == entry.version and len(answer.body) == stop
        return answer.body if is_whole else None

    def download_url(self, path: str, seconds: int) -> str | None:
        """Only a service account can sign. A reader of a requester-pays bucket would have to name a project."""
        fs, name = self.client.fs, f"{self.name}/{self.key(path)}"
        if fs.requester_pays or fs.split_path(name)[2]:  # gcsfs may take the end of a name for a generation
            return None
        try:
            return str(fs.sign(name, seconds, version="v4"))
        except Exception:
            return None

    def extra_attributes(self, entry: Entry, properties: Properties) -> dict[str, Any]:
        """An object comes without its access list both where it has none, and where we may not read it."""
        if self._is_uniform or "Acl" in properties.attributes:
            return {}
        key = self.key(entry.path)
        try:
            self.client.request_json("GET", self.client.url(_tail(key), projection="full"), "generation")
            return _access_list(
                self.client.request_json("GET", self.client.url(f"{_tail(key)}/acl"), "kind").get("items")
            )
        except Refused as refusal:
            is_hidden = refusal.status in (401, 403)
            self._is_uniform = self._has_uniform_access(key) if is_hidden else refusal.code == UNIFORM_ACCESS
            return {HIDDEN_ACL: True} if is_hidden and not self._is_uniform else {}

    def _has_uniform_access(self, key: str) -> bool:
        """The usual roles may not read a bucket's settings, but such a bucket refuses an upload that has a list."""
        with suppress(Refused):
            url = self.client.url(fields="kind,iamConfiguration").replace("/o?", "?", 1)
            settings = self.client.request_json("GET", url, "kind").get("iamConfiguration", {})
            return bool(settings.get("uniformBucketLevelAccess", {}).get("enabled"))
        try:
            session = self._begin_upload(key, {HIDDEN_ACL: True}, None)
        except Refused as refusal:
            return refusal.code == UNIFORM_ACCESS
        with suppress(Refused):  # It has no bytes, so it changes nothing even if it stays open.
            self.client.request("DELETE", session)
        return False

    def _describe(self, key: str) -> dict[str, Any]:
        """The object with its access list, if these credentials may read that. That right is given for each object."""
        try:
            return self.client.request_json("GET", self.client.url(_tail(key), projection="full"), "generation")
        except Refused as refusal:
            if refusal.status not in (401, 403):
                raise
        return self.client.request_json("GET", self.client.url(_tail(key)), "generation")

    def _download(self, entry: Entry, start: int, stop: int) -> bytes | None:
        """A range of this very version, or None if the object has been replaced."""
        try:
            answer = self.client.request("GET", self._media_url(entry), headers=_range_headers(start, stop))
        except Refused as refusal:
            if not refusal.is_lost_race and refusal.status != 416:
                raise refusal.error from None
            return None
        # An emulator may ignore the condition, and not say which generation it sent.
        if (answer.headers.get("x-goog-generation") or self.version(entry.path)) != entry.version:
            return None
        data = answer.body if answer.status == 206 else answer.body[start:stop]
        if len(data) != stop - start or (answer.status != 206 and len(answer.body) != entry.size):
            raise wrong_length(entry.path)
        return data

    def _media_url(self, entry: Entry) -> str:
        return self.client.url(_tail(self.key(entry.path)), "/download", alt="media", ifGenerationMatch=entry.version)

    # Writing

    def put(self, key: str, body: bytes, attributes: Mapping[str, Any], condition: Condition) -> str:
        resource = _resource_of(key, attributes) | {"md5Hash": md5_of(body)}
        boundary = secrets.token_hex(16)
        head = (
            f"--{boundary}\r\nContent-Type: {_JSON['Content-Type']}\r\n\r\n{json.dumps(resource)}\r\n"
            f"--{boundary}\r\nContent-Type: {resource['contentType']}\r\n\r\n"
        )
        message = b"".join([head.encode(), body, f"\r\n--{boundary}--".encode()])
        headers = {"Content-Type": f"multipart/related; boundary={boundary}"}
        url = self._upload_url("multipart", attributes, condition)
        return str(self.client.request_json("POST", url, "generation", message, headers)["generation"])

    @contextmanager
    def uploading(
        self, key: str, parts: Iterable[bytes], attributes: Mapping[str, Any], condition: Condition
    ) -> Iterator[Publish]:
        """A resumable upload takes its condition at the start, and checks it when the last part arrives."""
        session = self._begin_upload(key, attributes, condition)
        offset, last = 0, b""

        def publish(condition: Condition) -> str:
            return str(json.loads(self._send_part(session, offset, last, is_last=True).body)["generation"])

        try:
            for part in parts:
                if last:
                    self._send_part(session, offset, last, is_last=False)
                offset, last = offset + len(last), part
            yield publish
        except BaseException:
            with suppress(Refused, OSError):
                self.client.request("DELETE", session)
            raise

    def copying(self, source: Entry, key: str) -> AbstractContextManager[Publish]:
        attributes = self.attributes(source)
        require_known_access(source.path, attributes)
        tail = f"{_tail(self.key(source.path))}/rewriteTo/b/{quote(self.name, safe='')}/o{_tail(key)}"
        body = json.dumps(_resource_of(key, attributes)).encode()

        def publish(condition: Condition) -> str:
            progress: dict[str, Any] = {}
            while not progress.get("done"):
                url = self.client.url(
                    tail,
                    ifSourceGenerationMatch=source.version,
                    ifGenerationMatch=_generation_for(condition),
                    destinationKmsKeyName=attributes.get("KmsKeyName"),
                    maxBytesRewrittenPerCall=_REWRITE_BYTES,
                    rewriteToken=progress.get("rewriteToken"),
                )
                progress = self.client.request_json("POST", url, "done", body, _JSON)
            return str(progress["resource"]["generation"])

        return nullcontext(publish)

    def delete(self, key: str, condition: Condition) -> None:
        self.client.request("DELETE", self.client.url(_tail(key), ifGenerationMatch=_generation_for(condition)))

    def _begin_upload(self, key: str, attributes: Mapping[str, Any], condition: Condition) -> str:
        """The address of a new resumable upload."""
        resource, url = _resource_of(key, attributes), self._upload_url("resumable", attributes, condition)
        headers = _JSON | {"X-Upload-Content-Type": resource["contentType"]}
        return self.client.request("POST", url, json.dumps(resource).encode(), headers).headers["Location"]

    def _upload_url(self, kind: str, attributes: Mapping[str, Any], condition: Condition) -> str:
        query = {"ifGenerationMatch": _generation_for(condition), "kmsKeyName": attributes.get("KmsKeyName")}
        if HIDDEN_ACL in attributes:
            query["predefinedAcl"] = "private"  # An undo brings a deleted object back for nobody else to read.
        return self.client.url("", "/upload", uploadType=kind, **query)

    def _send_part(self, session: str, offset: int, part: bytes, is_last: bool) -> Answer:
        """The store may keep only the beginning of a part, and then the rest is sent again."""
        end, kept = offset + len(part), offset
        for _ in range(limits.STORE_ATTEMPTS):
            headers = {"Content-Range": f"bytes {kept}-{end - 1}/{end if is_last else '*'}"}
            answer = self.client.request("PUT", session, part[kept - offset :], headers)
            if answer.status != RESUME_INCOMPLETE:
                return answer
            kept = int(answer.headers["Range"].rpartition("-")[2]) + 1 if "Range" in answer.headers else 0
            if kept == end and not is_last:
                return answer
            if not offset <= kept < end:
                break
        raise Unavailable("The store does not keep the parts of an upload. Nothing was written; retry.")


def _tail(key: str) -> str:
    return "/" + quote(key, safe="")


def _generation_for(condition: Condition) -> str | None:
    return "0" if condition == ABSENT else condition


def _range_headers(start: int, stop: int) -> dict[str, str]:
    """Unless the reader accepts gzip, Google unpacks an object that is stored so, and ignores the range."""
    return {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "gzip"}


def _listed(resource: Mapping[str, Any]) -> Listed:
    mtime = datetime.fromisoformat(resource["updated"]).timestamp()
    return Listed(resource["name"], int(resource["size"]), str(resource["generation"]), mtime)


def _access_list(items: Iterable[Mapping[str, Any]] | None) -> dict[str, Any]:
    """The other fields of a grant name the object that it is on."""
    grants = [{"entity": grant["entity"], "role": grant["role"]} for grant in items or ()]
    return {"Acl": grants} if grants else {}


def _entry_of(path: str, resource: Mapping[str, Any]) -> Entry:
    attributes = {name: resource[field] for name, field in _FIELDS.items() if resource.get(field)}
    attributes |= _access_list(resource.get("acl"))
    if key := resource.get("kmsKeyName"):  # a write names a key, and Google chooses its version
        attributes["KmsKeyName"] = key.partition("/cryptoKeyVersions/")[0]
    _, size, version, mtime = _listed(resource)
    return Entry(path, "file", size, version, mtime, native=Properties(attributes, checksum=resource.get("md5Hash")))


def _resource_of(key: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The key for encryption is not part of it, but of the request's query."""
    fields = {field: attributes[name] for name, field in _FIELDS.items() if name in attributes}
    return {"name": key, "contentType": "application/octet-stream"} | fields
