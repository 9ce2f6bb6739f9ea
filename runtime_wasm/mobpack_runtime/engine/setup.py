"""What every mob of one runtime is opened with."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct, to_builtins

from mobpack_runtime.agent.local import LocalSessions
from mobpack_runtime.agent.ports import SessionPorts
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.cancel_requests import CancelRequests
from mobpack_runtime.engine.content import Attachments, read_attachment
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.engine.sessions import MemberHosts
from mobpack_runtime.limits.runs import CACHED_SESSIONS, IDLE_RETIRE_SECONDS, Limits, LimitValue
from mobpack_runtime.ports import Clock, Tracer
from mobpack_runtime.providers.model import Model
from mobpack_runtime.state.ids import root_id
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.store.blobs import BlobStore, JournalBlobs
from mobpack_runtime.team import Team

if TYPE_CHECKING:
    from mobpack_runtime.engine.grants.meter import Meter
    from mobpack_runtime.files.service import FileService


class MobOptions(Struct, frozen=True, kw_only=True):
    """Settings for every mob of a runtime."""

    limits: Limits = Limits()
    named_limits: Collection[str] = ()  # set on purpose, even if to their defaults
    model: str | None = None  # overrides every profile, unless a run names its own
    max_sessions: int = CACHED_SESSIONS  # idle ones held in memory
    idle_retire_seconds: float | None = IDLE_RETIRE_SECONDS
    notify_orchestrator_on_resume: bool = False
    ends_with_run: bool = False  # the process ends with its run, and a mob with no name with it
    renamed_roles: Mapping[str, str] = {}  # stored members of a role that is gone take the new one
    keep_lost_roles: bool = False  # the rest then stay, as broken; or else the team is refused

    def changed_limits(self) -> dict[str, LimitValue]:
        """Those that replace what a resumed run was started with."""
        names = {*self.named_limits, *to_builtins(self.limits)}
        return {name: getattr(self.limits, name) for name in names}


class MobSetup(Struct, frozen=True, kw_only=True):
    model: Model
    clock: Clock
    options: MobOptions
    hooks: Hooks
    tools: Sequence[Tool]  # every member has these
    grants: Collection[str]
    blobs: BlobStore | None
    tracer: Tracer | None
    hosts: MemberHosts | None
    cancel_requests: CancelRequests
    files: Callable[[], "FileService"]  # made when first needed
    meter: "Meter | None" = None  # of a mob that a grant pays for

    def check_models(self, team: Team, roles: Collection[str], override: str | None) -> None:
        """Find a missing key or bad setting now, not in mid-run. Raises InputError."""
        for role in sorted(roles):
            params = team.definition.profiles[role].provider_params
            self.model.check(override or team.models[role], params)

    def blobs_of(self, log: MobLog) -> BlobStore:
        return self.blobs or JournalBlobs(log.journal, log.prefix + "blob/")

    def attachments_of(self, log: MobLog, blobs: BlobStore, team: Team | None) -> Attachments:
        return Attachments(team, blobs, lambda: self.files().contents(root_id(log.mob_id)))

    def local_sessions(self, log: MobLog, blobs: BlobStore, team: Team | None) -> LocalSessions:
        """Without the team they can only be read."""
        ports = SessionPorts(
            mob_id=log.mob_id,
            journal=log.journal,
            model=self.model,
            blobs=blobs,
            read_attachment=partial(read_attachment, self.attachments_of(log, blobs, team)),
            tracer=self.tracer,
        )
        return LocalSessions(ports, log.messages, log.prefix + "s/", self.options.max_sessions)
