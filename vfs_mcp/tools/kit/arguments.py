"""Arguments as clients really send them, and schemas that strict clients accept."""

import json
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, TypeVar, get_origin

from pydantic import Field, model_validator

from ... import limits
from ...errors import BadEncoding, TooLarge
from ...metadata import Model

T = TypeVar("T")
Batch = Annotated[list[T], Field(min_length=1)]
Line = Annotated[int, Field(ge=1)]

_HASH_NAMES = ("expectedContentHash", "expectedContentHashes", "expected_content_hash")
_KEPT = ("type", "description", "enum", "default", "required", "minItems", "minimum", "maximum")


class Arguments(Model):
    @model_validator(mode="before")
    @classmethod
    def _as_sent(cls, given: Any) -> Any:
        given = _parsed(given)
        if not isinstance(given, dict):
            return given
        structured, numbers, hash_name = _shape(cls)
        values: dict[str, Any] = {}
        for name, value in given.items():
            if name == "sha256" and hash_name:
                name = hash_name
            if value is None and name in cls.model_fields:
                continue  # some clients send null for what they leave out
            value = _parsed(value) if name in structured else value
            if values.setdefault(name, value) != value and name == hash_name:
                raise ValueError(f"sha256 is another name for {name}, and the two differ; pass one")
            if isinstance(value, bool) and name in numbers:
                raise ValueError(f"'{name}' takes a number, not true or false")
            if name in structured and isinstance(value, list) and len(value) > limits.BATCH_ITEMS:
                raise TooLarge(f"'{name}' has {len(value):,} items; a call takes {limits.BATCH_ITEMS:,}. Split it.")
            for text in [name, *value] if isinstance(value, list | dict) else [name, value]:
                if isinstance(text, str) and not text.isascii():
                    _check_unicode(name, text)
        return values


def flat_schema(model: type[Arguments]) -> dict[str, Any]:
    """One type for each property, with no `$ref` and no union."""
    whole = model.model_json_schema()

    def flatten(schema: dict[str, Any]) -> dict[str, Any]:
        if "anyOf" in schema:  # only ever `X | None`
            schema = schema["anyOf"][0] | schema
        if "$ref" in schema:
            schema = whole["$defs"][schema["$ref"].rpartition("/")[2]] | schema
        flat = {key: schema[key] for key in _KEPT if schema.get(key) not in (None, [], {})}
        if "properties" in schema:
            flat["properties"] = {name: flatten(one) for name, one in schema["properties"].items()}
        for key in ("items", "additionalProperties"):
            if key in schema:
                flat[key] = schema[key] and flatten(schema[key])
        # Unknown arguments are refused, but `sha256` is known without being listed.
        if any(name in schema.get("properties", ()) for name in _HASH_NAMES):
            del flat["additionalProperties"]
        return flat

    return flatten(whole)


@cache
def _shape(model: type[Arguments]) -> tuple[frozenset[str], frozenset[str], str | None]:
    """The names of the arrays and objects, of the numbers, and of the hash."""
    fields = model.model_fields
    structured = frozenset(name for name, field in fields.items() if get_origin(field.annotation) in (list, dict))
    numbers = frozenset(name for name, field in fields.items() if field.annotation in (int, int | None, Line | None))
    return structured, numbers, next((name for name in _HASH_NAMES if name in fields), None)


def _parsed(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _check_unicode(name: str, text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadEncoding(f"'{name[:40]}' holds half of a surrogate pair, which is no character. Remove it.") from None
