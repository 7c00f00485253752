"""What an S3 object has beside its bytes. Responses and requests give these the same names."""

import base64
from contextlib import suppress
from functools import cached_property
from typing import Any

from vfs_mcp.fs.entry import Entry

from ..buckets.bucket import HIDDEN_ACL, Properties
from ..buckets.connection import Refused
from .client import Response, S3Client

ENCRYPTION = ("ServerSideEncryption", "SSEKMSKeyId", "BucketKeyEnabled")
NOT_COPIED = ("StorageClass", "WebsiteRedirectLocation", *ENCRYPTION)  # a copy loses these unless it states them
_RESET_BY_PUT = (
    "ContentType", "CacheControl", "ContentDisposition", "ContentEncoding", "ContentLanguage", "Metadata", *NOT_COPIED,
)  # fmt: skip
# STANDARD is the default. An object that is written into one of the others cannot be read until it is restored.
_CLASSES_NOT_KEPT = ("STANDARD", "GLACIER", "DEEP_ARCHIVE")
_GRANTS = {
    "FULL_CONTROL": "GrantFullControl",
    "READ": "GrantRead",
    "READ_ACP": "GrantReadACP",
    "WRITE_ACP": "GrantWriteACP",
}
_GRANTEES = {"ID": "id", "URI": "uri", "EmailAddress": "emailAddress"}


def version_of(etag: str | None) -> str | None:
    """A store marks an ETag as weak when it packs or unpacks the object on the way."""
    return etag and etag.removeprefix("W/")


def may_be_recoded(response: Response) -> bool:
    """Whether an answer to a HEAD, or to a GET of a range, may describe other bytes than those that are stored."""
    stored_as = response.get("ResponseMetadata", {}).get("HTTPHeaders", {}).get("x-goog-stored-content-encoding")
    return (
        ("ContentRange" if "Body" in response else "ContentLength") not in response
        or response.get("ETag", "").startswith("W/")
        or (stored_as == "gzip" and response.get("ContentEncoding") != "gzip")
    )


def entry_of(path: str, response: Response, size: int) -> Entry:
    """From the response to a GET or a HEAD."""
    attributes = {name: response[name] for name in _RESET_BY_PUT if response.get(name)}
    if "Metadata" in attributes:
        attributes["Metadata"] = {name: _in_ascii(value) for name, value in attributes["Metadata"].items()}
    if attributes.get("StorageClass") in _CLASSES_NOT_KEPT:
        del attributes["StorageClass"]
    if "Expires" in response:
        attributes["Expires"] = response["Expires"].isoformat()
    # A GET that gives no count has no tags. A HEAD may leave the count out in any case.
    tag_count = response.get("TagCount", 0 if "Body" in response else None)
    mtime = response["LastModified"].timestamp() if response.get("LastModified") else None
    return Entry(path, "file", size, version_of(response.get("ETag")), mtime, native=Properties(attributes, tag_count))


def _in_ascii(value: str) -> str:
    """botocore sends only ASCII metadata. AWS spells other text in this way (RFC 2047), and MinIO gives it raw."""
    if value.isascii():
        return value
    return f"=?UTF-8?B?{base64.b64encode(value.encode('utf-8', 'surrogateescape')).decode()}?="


class AccessLists:
    """Reads an object's access list, which a write or a copy resets unless it states it."""

    def __init__(self, client: S3Client, has_default_list: bool) -> None:
        """On AWS a new object is private. On Google it gets the bucket's default list, which may be public."""
        self._client, self.has_default_list = client, has_default_list

    def of(self, key: str) -> dict[str, Any]:
        """The parameters that give a new object this one's list."""
        if self._are_in_use is False:
            return {}
        try:
            acl = self._client.call("get_object_acl", Key=key)
        except Refused as refusal:
            if refusal.status not in (401, 403):
                return {}
            # Where nothing shows that lists are in use, a write goes ahead, since it can only make the object private.
            may_have_one = self._takes_lists(key) if self.has_default_list else self._are_in_use
            return {HIDDEN_ACL: True} if may_have_one else {}
        grants = [grant for grant in acl.get("Grants", ()) if grant.get("Permission") in _GRANTS]
        if all(grant["Grantee"].get("ID", "") == acl.get("Owner", {}).get("ID") for grant in grants):
            return {"ACL": "private"} if self.has_default_list else {}
        headers: dict[str, list[str]] = {}
        for grant in grants:
            names = [f'{word}="{name}"' for field, word in _GRANTEES.items() if (name := grant["Grantee"].get(field))]
            headers.setdefault(_GRANTS[grant["Permission"]], []).extend(names[:1])
        return {header: ", ".join(names) for header, names in headers.items() if names}

    @cached_property
    def _are_in_use(self) -> bool | None:
        """Not where the operator names a list for all writes, or the bucket has turned them off. None if unknown."""
        if self._client.extra.keys() & {"ACL", *_GRANTS.values()}:
            return False
        try:
            rules = self._client.call("get_bucket_ownership_controls").get("OwnershipControls", {}).get("Rules")
        except Refused as refusal:  # A bucket that has never had the setting uses lists.
            return True if refusal.code == "OwnershipControlsNotFoundError" else None
        return rules[0].get("ObjectOwnership") != "BucketOwnerEnforced" if rules else None

    def _takes_lists(self, key: str) -> bool:
        """A Google bucket with uniform access has none, and refuses to begin an upload that names one."""
        try:
            upload = self._client.call("create_multipart_upload", Key=key, ACL="private")["UploadId"]
        except Refused as refusal:
            self._are_in_use = (refusal.status, refusal.code) != (400, "InvalidArgument")
            return self._are_in_use
        with suppress(Refused):  # It has no bytes, so it changes nothing even if it stays open.
            self._client.call("abort_multipart_upload", Key=key, UploadId=upload)
        return True
