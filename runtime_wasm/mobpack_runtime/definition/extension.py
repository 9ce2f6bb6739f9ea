"""`mobpack.json`: what a pack says that Meerkat has no field for."""

from typing import Any

from mobpack_runtime.definition.types import Part, Positive

FORMAT_VERSION = 1


class ProfileExtras(Part, frozen=True):
    count: Positive = 1


class FlowExtras(Part, frozen=True):
    result: str | None = None  # the step whose output is the run's result
    reply_schemas: dict[str, dict[str, Any]] = {}  # by step


class Extension(Part, frozen=True):
    format_version: int
    profiles: dict[str, ProfileExtras] = {}
    flows: dict[str, FlowExtras] = {}
