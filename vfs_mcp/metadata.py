"""What a tool does and what it talks to. MCP's annotations and Arcade's `_meta` both derive from these models."""

import json
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

Operation = Literal["read", "create", "update", "delete", "opaque"]
ServiceDomain = Literal[
    "project_management", "crm", "contacts", "email", "calendar", "messaging", "documents", "cloud_storage",
    "spreadsheets", "presentations", "design", "source_code", "payments", "social_media", "video_hosting",
    "music_streaming", "customer_support", "ecommerce", "incident_management", "web_scraping", "code_sandbox",
    "video_conferencing", "geospatial", "financial_data", "travel", "product_analytics", "observability",
    "sales_intelligence", "survey", "business_intelligence",
]  # fmt: skip

RATE_EXTRA = "max_requests_per_minute"


class Model(BaseModel):
    # Validators are built at first use, to keep them out of start-up.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Extras(Model):
    extras: dict[str, Any] = {}

    @field_validator("extras")
    @classmethod
    def _plain_json(cls, extras: dict[str, Any]) -> dict[str, Any]:
        for key, value in extras.items():
            try:
                plain = json.loads(json.dumps(value, allow_nan=False)) == value
            except (TypeError, ValueError):
                plain = False
            if key != RATE_EXTRA and key.lower().replace("-", "_") == RATE_EXTRA:  # it would limit nothing
                raise ValueError(f"'{key}' is misspelt; write {RATE_EXTRA}")
            if not plain:
                raise ValueError(f"'{key}' is not JSON; use strings, finite numbers, booleans, arrays and tables")
        rate = extras.get(RATE_EXTRA, 1)
        if type(rate) is not int or rate < 1:
            raise ValueError(f"{RATE_EXTRA} must be a whole number, 1 or more")
        return extras


class BackendMetadata(Extras):
    """A backend's part of every tool's metadata. `extras["backend"]` names the kind of store."""

    open_world: bool = False
    service_domains: tuple[ServiceDomain, ...] = ()


class MountMetadata(Extras):
    """A mount's `metadata` table. What it sets replaces that of the mount's store."""

    open_world: bool | None = None
    service_domains: tuple[ServiceDomain, ...] | None = None


class OperatorMetadata(MountMetadata):
    """The config file's `[metadata]` table. What it sets replaces the backend's."""

    tools: dict[str, Extras] = {}


class Classification(Model):
    service_domains: tuple[ServiceDomain, ...]


class Behavior(Model):
    operations: tuple[Operation, ...]
    read_only: bool = False
    destructive: bool = False
    idempotent: bool = False
    open_world: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.read_only and set(self.operations) - {"read"}:
            raise ValueError("a tool with a changing or opaque operation cannot be read_only")
        if "delete" in self.operations and not self.destructive:
            raise ValueError("a tool that deletes must be destructive")
        return self


class ToolMetadata(Extras):
    behavior: Behavior
    classification: Classification | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.classification and not self.behavior.open_world:
            raise ValueError(
                "service_domains name an outside service, but open_world is false; "
                "set open_world = true or service_domains = []"
            )
        return self

    @classmethod
    def merge(cls, names: list[str], behavior: Behavior, backend: BackendMetadata, operator: OperatorMetadata) -> Self:
        """The tool's part, then the backend's, then the operator's for all tools, then for each of these names."""
        open_world = behavior.open_world or backend.open_world if operator.open_world is None else operator.open_world
        domains = backend.service_domains if operator.service_domains is None else operator.service_domains
        extras = backend.extras | operator.extras
        for name in names:
            if name in operator.tools:
                extras |= operator.tools[name].extras
        return cls(
            behavior=behavior.model_copy(update={"open_world": open_world}),
            classification=Classification(service_domains=domains) if domains else None,
            extras=extras,
        )
