"""What every mob of one runtime is opened with."""

from collections.abc import Collection, Sequence
from typing import Any, Protocol

from msgspec import Struct, to_builtins

from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.features import FeatureFactory
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.limits.runs import CACHED_SESSIONS, IDLE_RETIRE_SECONDS, Limits
from mobpack_runtime.ports import Clock, Tracer
from mobpack_runtime.providers.model import Model
from mobpack_runtime.store.blobs import BlobStore
from mobpack_runtime.team import Team


class MobOptions(Struct, frozen=True, kw_only=True):
    limits: Limits = Limits()
    named_limits: Collection[str] = ()  # set on purpose, even if to their defaults
    model: str | None = None  # overrides every profile, unless a run names its own
    max_sessions: int = CACHED_SESSIONS  # idle ones held in memory
    idle_retire_seconds: float | None = IDLE_RETIRE_SECONDS
    notify_orchestrator_on_resume: bool = False

    def changed_limits(self) -> dict[str, int]:
        """Those that replace what a resumed run was started with."""
        names = {*self.named_limits, *to_builtins(self.limits)}
        return {name: getattr(self.limits, name) for name in names}


class HostDirectory(Protocol):
    """The machines that members can be placed on. Methods raise MobpackError."""

    async def bind(self, descriptor: dict[str, Any]) -> dict[str, Any]: ...

    async def revoke(self, host_id: str) -> None: ...

    async def bound(self) -> list[dict[str, Any]]:
        """Each has at least `host_id` and `control_reachability`."""


class MobSetup(Struct, frozen=True, kw_only=True):
    model: Model
    clock: Clock
    options: MobOptions
    hooks: Hooks
    tools: Sequence[Tool]  # every member has these
    features: Sequence[FeatureFactory]
    grants: Collection[str]
    blobs: BlobStore | None
    tracer: Tracer | None
    hosts: HostDirectory | None

    def check_models(self, team: Team, roles: Collection[str], override: str | None) -> None:
        """Find a missing key or bad setting now, not in mid-run. Raises InputError."""
        for role in sorted(roles):
            params = team.definition.profiles[role].provider_params
            self.model.check(override or team.models[role], params)
