"""The config file's `[auth]` and `[[access]]` tables. Anything that could only be a mistake is refused."""

import hashlib
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from ...errors import InvalidArgument
from ...metadata import Model
from ...settings import USER, validated
from ..http_auth import is_private_channel

EVERYONE = "*"


def _issuer(url: str) -> str:
    if not is_private_channel(url) or re.search(r"[?#\s]", url):
        raise ValueError("give an https address with no query, such as https://login.example.com (http on loopback)")
    return url


def _audience(audience: str) -> str:
    if not re.fullmatch(r"[!#-\[\]-~]+", audience):  # it goes into a header, between quotes
        raise ValueError("give this server's public address, such as https://files.example.com/mcp")
    urlsplit(audience)
    return audience


def _digest(text: str) -> str:
    if not re.fullmatch("sha256:[0-9A-Fa-f]{64}", text):
        raise ValueError("give 'sha256:' and the 64 hex digits of the token's SHA-256, never the token itself")
    if text.lower() == f"sha256:{hashlib.sha256().hexdigest()}":
        raise ValueError("this is the hash of an empty token; set the shell's variable, and hash it again")
    return text.lower()


def _folder(text: str) -> str:
    """The folder as a parsed path, in which the root is ""."""
    names = [name for name in text.split("/") if name not in ("", ".")]
    if not text or text.startswith(("/", "~/")) or ".." in names or re.search(r"[\\\x00-\x1f]|://|^\w:/", text):
        raise ValueError('give a folder relative to the root, with / and without .., or "." for all of it')
    if "*" in text:
        raise ValueError("a grant is a folder and all that it holds, not a glob, so leave out the *")
    if re.search("[{}]", text.replace(USER, "")):
        raise ValueError(f"the only placeholder is {USER}")
    if f"${USER}" in text:
        raise ValueError(f"write {USER} with no $ before it")
    return "/".join(names)


def _exact_name(name: str) -> str:
    if "*" in name:
        raise ValueError('names are not patterns, and only users = ["*"] stands for everyone')
    return name


def _user_or_everyone(name: str) -> str:
    return name if name == EVERYONE else _exact_name(name)


def _scope(scope: str) -> str:
    if not re.fullmatch(r"[!#-\[\]-~]+", scope):
        raise ValueError("give each scope as a string of its own, with no spaces or quotes")
    return scope


T = TypeVar("T")
Several = Annotated[tuple[T, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Text = Annotated[str, Field(min_length=1)]
Name = Annotated[Text, AfterValidator(_exact_name)]
Scopes = Several[Annotated[Name, AfterValidator(_scope)]]
Digests = Annotated[Several[Annotated[str, AfterValidator(_digest)]], Field(min_length=1)]
Folders = Several[Annotated[str, AfterValidator(_folder)]]


class Auth(Model):
    """How a caller proves who they are."""

    issuer: Annotated[str, AfterValidator(_issuer)] | None = None
    audience: Several[Annotated[str, AfterValidator(_audience)]] = ()
    request_scopes: Scopes = ()
    user_claim: Text = "sub"
    trust_email: bool = False
    groups_claim: Text = "groups"
    tokens: dict[Name, Digests] = Field(default={}, repr=False)  # With two, a token can be replaced without a gap.

    @field_validator("tokens")
    @classmethod
    def _distinct(cls, tokens: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        owners: dict[str, str] = {}
        for name, digest in ((name, digest) for name, digests in tokens.items() for digest in digests):
            if owners.setdefault(digest, name) != name:
                raise ValueError(f"'{owners[digest]}' and '{name}' have the same token; give each its own")
        return tokens

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.issuer and not self.audience:
            raise ValueError("issuer needs audience, or tokens meant for any other service would be admitted")
        if not self.issuer and (unused := sorted(self.model_fields_set - {"tokens"})):
            raise ValueError(f"{unused[0]} has no meaning without issuer; add that, or remove it")
        if not self.issuer and not self.tokens:
            raise ValueError("it admits no one; add issuer and audience, or tokens")
        return self


class Access(Model):
    """Folders for each caller who has one of these names or groups, if any are given, and likewise a scope."""

    users: Several[Annotated[Text, AfterValidator(_user_or_everyone)]] = ()
    groups: Several[Name] = ()
    scopes: Scopes = ()
    read: Folders = ()
    write: Folders = ()
    admin: bool = False  # They may undo anyone's changes, within all their grants.

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.users or self.groups or self.scopes):
            raise ValueError('it matches no one; add users, groups or scopes, or users = ["*"] for everyone')
        if not (self.read or self.write or self.admin):
            raise ValueError("it grants nothing; add read or write")
        return self


class UserSettings(Model):
    auth: Auth
    access: tuple[Access, ...] = ()


def user_settings(tables: Mapping[str, Any]) -> UserSettings:
    if "auth" not in tables:
        raise InvalidArgument("[[access]] needs [auth], which says who a caller is. Add [auth], or remove [[access]].")
    if isinstance(tables.get("access"), dict):
        raise InvalidArgument("[access] is a list of entries. Begin each with [[access]], in double brackets.")
    if tables.get("access") == []:
        raise InvalidArgument("access is empty, so it admits no one. Add an entry, or remove it to grant everything.")
    return validated(UserSettings, tables, "setting")
