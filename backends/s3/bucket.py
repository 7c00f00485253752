"""S3's requests."""

import base64
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from vfs_mcp import limits
from vfs_mcp.fs.backend import changed_meanwhile, wrong_length
from vfs_mcp.fs.entry import Entry

from ..buckets.bucket import (
    ABSENT,
    HIDDEN_ACL,
    MOST_PARTS,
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
from ..buckets.connection import Refused, Unanswered, refusals_as_errors
from . import internals
from .client import Response, S3Client
from .direct import DirectRequests
from .properties import ENCRYPTION, NOT_COPIED, AccessLists, entry_of, may_be_recoded, version_of

COPY_PART_BYTES = 512 * limits.MIB  # one request copies 5 GiB at the most, and must answer within the read time-out
_KEEPING_ORDER = ("amazon", "minio", "ceph", "uploadserver")  # as in the Server header; the last is Google's
_R2_PART_BYTES = 32 * limits.MIB  # Its parts cannot grow, so they start larger.
_CONTROL = re.compile(r"[\x00-\x1f]")


class S3Bucket(Bucket):
    impossible_version = '"' + "0" * 32 + '"'
    metadata_bytes = 2_000
    metadata_prefix = "x-amz-meta-"
    client: S3Client

    def __init__(self, client: S3Client, prefix: str) -> None:
        super().__init__(client, prefix)
        self.is_minio = False
        # A directory bucket lists only whole folders, in no order, and takes no Content-MD5.
        self._is_directory_bucket = client.bucket.endswith(("--x-s3", "--xa-s3"))
        self._direct = DirectRequests(client)
        self._access_lists: AccessLists | None = None

    def connect(self) -> None:
        """It lists the root, which a policy that allows only the prefix permits. HeadBucket would be refused."""
        client = self.client
        client.run(client.connect())
        client.boto.meta.events.register("before-send.s3.ListObjectsV2", self._direct.learn_from_listing)
        advice = "Check the endpoint, the credentials, and that their policy allows s3:ListBucket on this prefix."
        with self.checking_root(advice):
            first = self.list_objects(Prefix=self.prefix, MaxKeys=1)
        product = first["ResponseMetadata"]["HTTPHeaders"].get("server", "").lower()
        self.is_minio = "minio" in product
        self.has_real_folders = "seaweedfs" in product
        self.lists_whole_trees = not self.has_real_folders
        is_r2 = client.endpoint.endswith(".r2.cloudflarestorage.com")
        self.equal_part_bytes = _R2_PART_BYTES if is_r2 else None
        if not self._is_directory_bucket:
            self.lists_in_order = is_r2 or any(name in product for name in _KEEPING_ORDER)
        if not (self.is_minio or is_r2 or self.has_real_folders or self._is_directory_bucket):
            self._access_lists = AccessLists(client, has_default_list="uploadserver" in product)

    # Listing

    def list_objects(self, **parameters: Any) -> Response:
        return self.client.call("list_objects_v2", **parameters)

    def list_page(
        self, prefix: str, *, one_level: bool = False, limit: int | None = None, start: str = "", token: Any = None
    ) -> Page:
        optional = {"Delimiter": "/" if one_level else None, "MaxKeys": limit, "StartAfter": start}
        given = {name: value for name, value in (optional | {"ContinuationToken": token}).items() if value}
        response = self.list_objects(Prefix=prefix, **given)
        objects = [
            Listed(item["Key"], item["Size"], item.get("ETag"), item["LastModified"].timestamp())
            for item in response.get("Contents", ())
        ]
        prefixes = [item["Prefix"] for item in response.get("CommonPrefixes", ())]
        return page_of(objects, prefixes, response["NextContinuationToken"] if response.get("IsTruncated") else None)

    def first_key(self, prefix: str) -> str | None:
        if not self._trips_on_xml(prefix):
            return super().first_key(prefix)
        # Control characters sort first, so a listing of what comes before one soon gets there.
        keys = (item.key for page in self.pages(_CONTROL.split(prefix)[0], limit=100) for item in page.items)
        first = next((key for key in keys if key >= prefix), "")
        return first if first.startswith(prefix) else None

    # Reading

    def head(self, path: str) -> Entry | None:
        key = self.key(path)
        if self._trips_on_xml(key) and not self._is_listed(key):
            return None
        try:
            response = self._head_with_reason(key)
        except Refused as refusal:
            self._raise_unless_missing(key, refusal)
            return None
        if may_be_recoded(response):  # Only a GET can ask for the stored bytes, and so get their size and encoding.
            with suppress(Refused):
                return self._stored_range(path, 0, 1)[1]
        if "ContentLength" in response:
            return entry_of(path, response, response["ContentLength"])
        listed = self._listed(key)
        return listed and entry_of(path, response, listed.size or 0)

    def get(self, path: str, start: int, end: int | None) -> tuple[bytes, Entry] | None:
        key = self.key(path)
        if self._trips_on_xml(key) and not self._is_listed(key):
            return None
        try:
            return self._stored_range(path, start, end)
        except Refused as refusal:
            if refusal.status == 416:
                return self.get_past_end(path, start, end)
            self._raise_unless_missing(key, refusal)
            return None

    def _stored_range(self, path: str, start: int, end: int | None) -> tuple[bytes, Entry]:
        """One store unpacks objects for a reader that refuses gzip, and another packs them for one that accepts it.

        Where an answer may have been changed in either way, the size in the listing tells which is the stored form.
        """
        key = self.key(path)
        for accepts_gzip in (True, False):
            response = self._get_object(key, start, end, accepts_gzip)
            data, total = response["Body"], response.get("ContentRange", "").rpartition("/")[2]
            if not total.isdecimal():  # the store sent it all
                data, total = data[start:end], len(data)
            entry = entry_of(path, response, int(total))
            if not may_be_recoded(response):
                return data, entry
            listed = self._listed(key)
            if listed and listed.size == entry.size:
                return data, entry
        raise wrong_length(path) if listed and listed.version == entry.version else changed_meanwhile(path)

    def _get_object(self, key: str, start: int, end: int | None, accepts_gzip: bool) -> Response:
        span = f"bytes={start}-{'' if end is None else end - 1}"  # with none, SeaweedFS gives a folder as an empty file
        token = internals.accepts_gzip.set(accepts_gzip)
        try:
            return self.client.call("get_object", Key=key, Range=span)
        finally:
            internals.accepts_gzip.reset(token)

    async def read_quickly(self, entry: Entry, limit: int) -> bytes | None:
        answer = await self._direct.send("GET", self.prefix + entry.path, {"Range": f"bytes=0-{limit - 1}"})
        if answer is None or answer.status not in (200, 206) or answer.headers.get("ETag") != entry.version:
            return None
        size = answer.headers.get("Content-Range", "").rpartition("/")[2] or str(len(answer.body))
        return answer.body[:limit] if size == str(entry.size) else None

    def version(self, path: str) -> str | None:
        answer = self.client.run(self._direct.send("HEAD", self.key(path), {}))
        if answer and answer.status == 404:
            return None
        if answer and answer.status == 200 and "ETag" in answer.headers:
            return version_of(answer.headers["ETag"])
        return super().version(path)

    def extra_attributes(self, entry: Entry, properties: Properties) -> dict[str, Any]:
        return self._tags(entry, properties.tag_count) | self._access_list(entry)

    def _access_list(self, entry: Entry) -> dict[str, Any]:
        if self._access_lists is None:
            return {}
        try:
            return self._access_lists.of(self.key(entry.path))
        except Unanswered:  # In moto an object that was uploaded in parts has no list, and the answer is 500.
            if self._access_lists.has_default_list or "-" not in str(entry.version) or self.version(entry.path) is None:
                raise
            return {}

    def _tags(self, entry: Entry, count: int | None) -> dict[str, Any]:
        if count == 0 or self._is_directory_bucket:
            return {}
        try:
            tags = self.client.call("get_object_tagging", Key=self.key(entry.path))["TagSet"]
        except Refused as refusal:
            if count and not refusal.is_lost_race:  # they are known to be there, so they may not be dropped
                raise refusal.error from None
            return {}
        except Unanswered:
            if self.version(entry.path) is not None:  # SeaweedFS answers 500 for an object that is gone
                raise
            return {}
        return {"Tagging": urlencode([(tag["Key"], tag["Value"]) for tag in tags], quote_via=quote)} if tags else {}

    def download_url(self, path: str, seconds: int) -> str | None:
        if self.client.credentials is None or self.client.reads_need_headers:
            return None
        key = self.key(path)
        sign = partial(
            self.client.boto.generate_presigned_url, "get_object", {"Bucket": self.name, "Key": key}, seconds
        )
        return self.client.send(partial(self._direct.signed_link, key, seconds)) or str(self.client.send(sign))

    def _trips_on_xml(self, key: str) -> bool:
        """Some stores echo a prefix or a missing key in XML, and fail with 500 if it has a control character."""
        return bool(_CONTROL.search(key)) and not self._is_directory_bucket

    def _is_listed(self, key: str) -> bool:
        with refusals_as_errors():
            return self.first_key(key) == key

    def _listed(self, key: str) -> Listed | None:
        with refusals_as_errors():
            page = self.list_page(key, one_level=True, limit=1 if self.lists_in_order else None)
        return next((item for item in page.items if item.key == key), None)

    def _head_with_reason(self, key: str) -> Response:
        try:
            return self.client.call("head_object", Key=key)
        except Refused as refusal:
            if refusal.status not in (400, 403):
                raise
        # A HEAD's refusal has no body, and so no reason. A GET's has, and renews credentials that have expired.
        try:
            self.client.call("get_object", Key=key, Range="bytes=0-0")
        except Refused as refusal:
            if refusal.status != 416:
                raise
        return self.client.call("head_object", Key=key)

    def _raise_unless_missing(self, key: str, refusal: Refused) -> None:
        """Under a policy for one prefix, AWS answers 403 for a missing key, so then only a listing can tell."""
        if refusal.status == 404 and refusal.code != "NoSuchBucket":
            return
        is_denied = isinstance(refusal.error, PermissionError)
        if not is_denied or self._is_directory_bucket or self._is_listed(key):
            raise refusal.error from None

    # Writing

    def put(self, key: str, body: bytes, attributes: Mapping[str, Any], condition: Condition) -> str:
        if self._is_directory_bucket:
            checksum = {"ChecksumCRC32": base64.b64encode(zlib.crc32(body).to_bytes(4)).decode()}
        else:
            checksum = {"ContentMD5": md5_of(body)}  # Object Lock demands it even for an empty body
        parameters = self._parameters_for(attributes) | checksum | _headers_for(condition)
        return str(self.client.call("put_object", Key=key, Body=body, **parameters).get("ETag"))

    def uploading(
        self, key: str, parts: Iterable[bytes], attributes: Mapping[str, Any], condition: Condition
    ) -> AbstractContextManager[Publish]:
        def request_for(part: bytes) -> dict[str, Any]:
            return {"Body": part} if self._is_directory_bucket else {"Body": part, "ContentMD5": md5_of(part)}

        return self._in_parts(key, attributes, "upload_part", map(request_for, parts))

    def copying(self, source: Entry, key: str) -> AbstractContextManager[Publish]:
        attributes, size = self._parameters_for(self.properties(source).attributes), source.size or 0
        origin = {
            "CopySource": {"Bucket": self.name, "Key": self.key(source.path)},
            "CopySourceIfMatch": source.version,
        }
        origin |= {f"CopySource{name}": value for name, value in self.client.extra.items() if "SSECustomer" in name}
        access = self._access_list(source)
        require_known_access(source.path, access)
        if size > COPY_PART_BYTES:
            step = max(COPY_PART_BYTES, size // MOST_PARTS + 1)
            spans = (f"bytes={at}-{min(at + step, size) - 1}" for at in range(0, size, step))
            parts = (origin | {"CopySourceRange": span} for span in spans)
            tags = self._tags(source, source.native.tag_count if source.native else None)
            return self._in_parts(key, attributes | tags | access, "upload_part_copy", parts)
        restated = {name: attributes[name] for name in NOT_COPIED if name in attributes} | access

        def publish(condition: Condition) -> str:
            response = self.client.call("copy_object", Key=key, **origin, **restated, **_headers_for(condition))
            return str(response["CopyObjectResult"]["ETag"])

        return nullcontext(publish)

    def delete(self, key: str, condition: Condition) -> None:
        self.client.call("delete_object", Key=key, **_headers_for(condition))

    @contextmanager
    def _in_parts(
        self, key: str, attributes: Mapping[str, Any], operation: str, parts: Iterable[Mapping[str, Any]]
    ) -> Iterator[Publish]:
        call = self.client.call
        begun = call("create_multipart_upload", Key=key, **self._parameters_for(attributes))
        upload = {"Key": key, "UploadId": begun["UploadId"]}
        algorithm = self.client.extra.get("ChecksumAlgorithm")
        sent: list[dict[str, Any]] = []

        def publish(condition: Condition) -> str:
            request = upload | _headers_for(condition)
            return str(call("complete_multipart_upload", MultipartUpload={"Parts": sent}, **request)["ETag"])

        try:
            for number, part in enumerate(parts, 1):
                response = call(operation, PartNumber=number, **upload, **part)
                result = response.get("CopyPartResult", response)
                # An upload that names an algorithm is completed only with each part's checksum.
                names = ["ETag", *([f"Checksum{algorithm.upper()}"] if algorithm else [])]
                sent.append({"PartNumber": number} | {name: result[name] for name in names if name in result})
            yield publish
        except BaseException:
            with suppress(Refused, OSError):
                call("abort_multipart_upload", **upload)
            raise

    def _parameters_for(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """The operator's choice of encryption replaces an object's own as a whole: a mix of the two is refused."""
        replaced = ENCRYPTION if self.client.extra.keys() & {*ENCRYPTION, "SSECustomerKey"} else ()
        parameters = {name: value for name, value in attributes.items() if name not in replaced}
        if parameters.pop(HIDDEN_ACL, False) and self._access_lists and self._access_lists.has_default_list:
            parameters["ACL"] = "private"
        return parameters


def _headers_for(condition: Condition) -> dict[str, Any]:
    if condition is None:
        return {}
    return {"IfNoneMatch": "*"} if condition == ABSENT else {"IfMatch": condition}
