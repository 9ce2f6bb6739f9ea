"""A live mob: its parts put together, and the operations on its members.

Each public operation returns only once its events are committed. All may raise MobError, whose
`code` says why, and StoreError.
"""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from functools import partial
from typing import Literal, Self, TypeVar

from mobpack_runtime.agent.local import LocalSessions
from mobpack_runtime.agent.ports import SessionPorts
from mobpack_runtime.agent.service import SessionService
from mobpack_runtime.engine import wiring
from mobpack_runtime.engine.agents import Builder
from mobpack_runtime.engine.approvals import Approval
from mobpack_runtime.engine.budgets import Budgets, lowered
from mobpack_runtime.engine.content import check_text, read_image, user_message
from mobpack_runtime.engine.identities import IdentityPlane
from mobpack_runtime.engine.lanes import Lanes
from mobpack_runtime.engine.members import (
    Failure,
    MemberSnapshot,
    MemberSpec,
    ReconcileReport,
    WorkResult,
    check_spec,
)
from mobpack_runtime.engine.roster import Roster
from mobpack_runtime.engine.setup import MobSetup
from mobpack_runtime.engine.turns import TurnPlanner
from mobpack_runtime.errors import MobError, MobpackError, StoreError
from mobpack_runtime.limits import runs as limits
from mobpack_runtime.messages import Block, Message
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.feed import Feed, PublicEvent, Subscription
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import Member, MobStatus
from mobpack_runtime.store.blobs import JournalBlobs
from mobpack_runtime.store.journal import storable
from mobpack_runtime.team import Team

T = TypeVar("T")
_HandlingMode = Literal["queue", "steer"]
_Origin = Literal["external", "internal"]


class MemberOperations:
    def __init__(self, team: Team, log: MobLog, setup: MobSetup, parent: Self | None) -> None:
        self.team = team
        self.log = log
        self.setup = setup
        self.parent = parent
        self.id = log.mob_id
        self.closed: asyncio.Future[MobpackError] = asyncio.get_running_loop().create_future()
        options, hooks = setup.options, setup.hooks
        self.budgets: Budgets = (
            parent.budgets if parent else Budgets(lowered(options.limits, team.defaults.budget))
        )
        self.blobs = setup.blobs or JournalBlobs(log.journal, log.prefix + "blob/")
        images = partial(read_image, team, self.blobs)
        ports = SessionPorts(self.id, log.journal, setup.model, self.blobs, images, setup.tracer)
        self.sessions: SessionService = LocalSessions(
            ports, log.messages, log.prefix + "s/", options.max_sessions
        )
        self.features = [feature for make in setup.features if (feature := make(self)) is not None]
        for feature in self.features:
            self.sessions = feature.wrap_sessions(self.sessions)
        if hooks.session_service is not None:
            self.sessions = hooks.session_service(self.sessions)
        self.feed = Feed(log)
        planner = TurnPlanner(team, log, self.budgets, options.model, self.features)
        self.lanes = Lanes(
            self.feed, self.budgets, self.sessions, planner, hooks.runtime_adapter, setup.tracer
        )
        builder = Builder(team, hooks, self.sessions, self.features, setup.tools)
        self.roster = Roster(
            team, log, self.lanes, self.budgets, builder, self.sessions, setup.hosts is not None
        )
        self.identities = IdentityPlane(log, self.roster, self.lanes, self.sessions, hooks.identity)

    @property
    def status(self) -> MobStatus:
        return self.log.state.status

    def require_open(self) -> None:
        if self.closed.done():
            raise self.closed.result()

    def require_running(self, action: str) -> None:
        self.require_open()
        self.roster.require_running(action)

    async def committed(self, value: T) -> T:
        await self.log.journal.sync()
        return value

    async def until(self, awaitable: Awaitable[T], timeout: float | None, what: str) -> T:
        """Wait, but no longer than `timeout` or the mob stays open."""
        task = asyncio.ensure_future(awaitable)
        try:
            either: list[asyncio.Future[object]] = [task, self.closed]  # type: ignore[list-item]
            await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if task.done() and not task.cancelled():
                return await self.committed(task.result())
        finally:
            task.cancel()
        self.require_open()
        raise MobError(f"{what} took longer than {timeout:g} s", code="timed_out")

    # Reading

    def list_members(self) -> list[MemberSnapshot]:
        return list(map(self.roster.snapshot, self.log.state.members.values()))

    def get_member(self, identity: str) -> MemberSnapshot:
        return self.roster.snapshot(self.roster.get(identity))

    def find_members(
        self,
        labels: Mapping[str, str] | None = None,
        *,
        profile: str | None = None,
        state: str | None = None,
    ) -> list[MemberSnapshot]:
        """The members that match all that is given."""
        if labels or profile is not None:
            identities = self.roster.index.matching(profile, dict(labels or {}))
            found = [self.get_member(identity) for identity in identities]
        else:
            found = self.list_members()
        return found if state is None else [member for member in found if member.state == state]

    async def history(
        self, identity: str, start: int = 0, limit: int = limits.MAX_PAGE
    ) -> tuple[list[Message], int]:
        """A page of the member's transcript, and the transcript's length."""
        session_id = self.roster.get(identity).spawn.session_id
        return await self.sessions.history(session_id, start, min(limit, limits.MAX_PAGE))

    async def events(self, after: int = 0, limit: int = limits.MAX_PAGE) -> list[PublicEvent]:
        return await self.feed.page(after, limit)

    def subscribe(self, after: int | None = None) -> Subscription:
        self.require_open()
        return self.feed.subscribe(after)

    # The roster

    async def _spawn(self, spec: MemberSpec, *, exist_ok: bool = False) -> MemberSnapshot:
        self.require_open()
        if spec.identity not in self.log.state.members:
            check_spec(spec)
        return self.roster.snapshot(await self.roster.spawn(spec, exist_ok=exist_ok))

    async def spawn(self, spec: MemberSpec) -> MemberSnapshot:
        return await self.committed(await self._spawn(spec))

    async def spawn_many(self, specs: Iterable[MemberSpec]) -> list[MemberSnapshot | Failure]:
        """One failure does not stop the rest, and all share one commit."""
        return await self.committed([await _tried(s.identity, self._spawn(s)) for s in specs])

    async def ensure_member(
        self, identity: str | MemberSpec, profile: str = "", labels: Mapping[str, str] | None = None
    ) -> MemberSnapshot:
        """Spawn the member if it is absent; otherwise return it unchanged."""
        if isinstance(identity, str):
            identity = MemberSpec(identity, profile, dict(labels or {}))
        return await self.committed(await self._spawn(identity, exist_ok=True))

    async def retire_member(
        self, identity: str, *, fence_token: int | None = None
    ) -> MemberSnapshot | None:
        """Return the member as it last was, or None if it was absent."""
        self.require_open()
        if identity not in self.log.state.members:
            await self.log.journal.sync()
            return None
        member = self.roster.get(identity, fence_token)
        retire = self.identities.retire_member if member.spawn.durable else self.roster.retire
        return await self.until(retire(member), None, "retiring")

    async def respawn_member(
        self, identity: str, initial_message: str | None = None, *, fence_token: int | None = None
    ) -> MemberSnapshot:
        """The same profile, labels and wiring, with a new session and the next generation."""
        self.require_running("respawn")
        member = self.roster.get(identity, fence_token)
        if initial_message is not None:
            check_text(initial_message, self.budgets.default_limits)
        if member.spawn.durable:
            await self.identities.reset(identity)
            return await self.committed(self.get_member(identity))
        respawning = self.roster.retire(member, respawn=True, first_message=initial_message)
        return await self.until(respawning, None, "respawning")

    async def reconcile(
        self, desired: Sequence[MemberSpec], *, retire_stale: bool = False
    ) -> ReconcileReport:
        self.require_running("reconcile")
        report = ReconcileReport([spec.identity for spec in desired])
        members, wanted = self.log.state.members, set(report.desired)
        for spec in desired:
            group = report.retained if spec.identity in members else report.spawned
            outcome = await _tried(spec.identity, self._spawn(spec, exist_ok=True))
            if isinstance(outcome, Failure):
                report.failures.append(outcome)
            else:
                group.append(outcome)
        stale = [identity for identity in members if retire_stale and identity not in wanted]
        for gone in await asyncio.gather(*(_tried(i, self.retire_member(i)) for i in stale)):
            if isinstance(gone, Failure):
                report.failures.append(gone)
            elif gone is not None:
                report.retired.append(gone)
        return await self.committed(report)

    async def wait_kickoff(
        self, identities: Sequence[str] | None = None, timeout: float = limits.KICKOFF_SECONDS
    ) -> list[MemberSnapshot]:
        """Wait until these members, or all, have had their first turn, however it ended."""
        members = [self.roster.get(name) for name in identities or self.log.state.members]

        async def kicked_off() -> list[MemberSnapshot]:
            for member in members:
                for work in [*member.turn, *member.queue.values()]:
                    if work.kind == "kickoff" and member.kickoff in ("pending", "starting"):
                        await self.lanes.outcome(work.work_ref)
            return [self.roster.snapshot(member) for member in members]

        return await self.until(kicked_off(), timeout, "the kickoff")

    # Wiring

    def checked_pair(self, a: str, b: str) -> tuple[str, str]:
        self.require_running("change wiring")
        if self.roster.get(a) is self.roster.get(b):
            raise MobError(f"'{a}' cannot be wired to itself", code="invalid_wiring")
        return a, b

    async def wire(self, a: str, b: str) -> bool:
        """False if they were wired already."""
        return bool(await self.wire_many([(a, b)]))

    async def wire_many(self, pairs: Iterable[tuple[str, str]]) -> list[ev.Edge]:
        """All or none. Return the edges that are new."""
        checked = [self.checked_pair(a, b) for a, b in pairs]
        return await self.committed(wiring.wire(self.log, checked))

    async def unwire(self, a: str, b: str) -> bool:
        return await self.committed(wiring.unwire(self.log, *self.checked_pair(a, b)))

    # Work

    async def send(
        self,
        identity: str,
        content: str | Sequence[Block],
        *,
        handling_mode: _HandlingMode = "queue",
        origin: _Origin = "external",
        work_ref: str | None = None,
        fence_token: int | None = None,
    ) -> str:
        """Give a member work and return its ref. Repeating a recent `work_ref` does nothing."""
        self.require_running("send")
        storable(
            (handling_mode, origin, work_ref), tuple[_HandlingMode, _Origin, str | None], "send"
        )
        message = await user_message(content, self.blobs, self.budgets.default_limits, self.team)
        member = await self.addressee(identity, fence_token)
        self.require_running("send")
        if work_ref is not None:
            if not 0 < len(work_ref) <= limits.MAX_IDENTITY_CHARS or work_ref.startswith("w:"):
                raise MobError("a work_ref is short, and does not start 'w:'", code="invalid_spec")
            if work_ref in self.log.state.outcomes or work_ref in self.log.state.host_work:
                return await self.committed(work_ref)
        addressable = member.spawn.addressable
        if addressable is None:
            addressable = self.team.definition.profiles[member.spawn.role].external_addressable
        if origin == "external" and not addressable:
            raise MobError(
                f"'{identity}' takes no outside work; set external_addressable = true in "
                f"profiles.{member.spawn.role}",
                code="not_externally_addressable",
            )
        self.lanes.check_room(member)
        work_ref = self.lanes.submit(
            member,
            self.log.messages.keep(message),
            "host",
            self.budgets.open(self.log),
            work_ref=work_ref or "",
            steer=handling_mode == "steer",
        )
        return await self.committed(work_ref)

    async def addressee(self, identity: str, fence_token: int | None) -> Member:
        policy = self.team.definition.spawn_policy
        await self.identities.embody_if_dormant(identity)
        absent = identity not in self.log.state.members
        if absent and policy and policy.mode == "auto" and identity in policy.profile_map:
            await self._spawn(MemberSpec(identity, policy.profile_map[identity]), exist_ok=True)
        return self.roster.get(identity, fence_token)

    async def wait_work(self, work_ref: str, timeout: float | None = None) -> WorkResult:
        state = self.log.state
        if work_ref not in state.outcomes and work_ref not in state.host_work:
            raise MobError(f"there is no recent work '{work_ref}'", code="work_not_found")
        timeout = self.budgets.default_limits.max_seconds if timeout is None else timeout
        ended = await self.until(self.lanes.outcome(work_ref), timeout, f"work {work_ref}")
        output = (await self.log.messages.fetch([ended.reply]))[0].text if ended.reply else ""
        return WorkResult(work_ref, ended.agent_identity, ended.status, output, ended.error)

    def approvals(self) -> list[Approval]:
        """The tool calls that wait for a decision, here and in child mobs."""
        return self.budgets.approvals.pending()

    async def decide(self, call_id: str, approve: bool, reason: str = "") -> None:
        self.require_open()
        check_text(reason, self.budgets.default_limits)
        self.budgets.approvals.decide(call_id, storable(approve, bool, "approve"), reason)
        await self.log.journal.sync()

    async def cancel_work(self, work_ref: str) -> None:
        """Drop a queued item, or end the turn that it is part of."""
        self.require_running("cancel work")
        member = self.lanes.holder_of(work_ref)
        if member is None:
            raise MobError(f"there is no open work '{work_ref}'", code="work_not_found")
        if work_ref in member.queue:
            self.lanes.drop(member, member.queue[work_ref], "canceled")
            await self.log.journal.sync()
        else:
            await self.hard_cancel(member.spawn.agent_identity)

    async def cancel_all_work(self, identity: str, *, fence_token: int | None = None) -> None:
        self.require_running("cancel work")
        self.lanes.drop_queue(self.roster.get(identity, fence_token), "canceled")
        await self.hard_cancel(identity)

    async def force_cancel(self, identity: str) -> bool:
        """End the member's turn at its next boundary. False if there was none to end."""
        self.require_open()
        member = self.roster.get(identity)
        live = self.lanes.active and not member.retiring
        return await self.committed(live and self.lanes.cancel_turn(member, hard=False))

    async def hard_cancel(self, identity: str) -> bool:
        """End the member's turn now, even mid-stream. A later turn is never hit."""
        self.require_open()
        member = self.roster.get(identity)
        if not (self.lanes.active and member.lead and self.lanes.cancel_turn(member, hard=True)):
            return await self.committed(False)
        ending = self.lanes.outcome(member.lead.work_ref)
        await self.until(ending, limits.CANCEL_GRACE_SECONDS, "cancelling")
        return True


async def _tried(identity: str, operation: Awaitable[T]) -> T | Failure:
    try:
        return await operation
    except StoreError:
        raise
    except MobpackError as error:
        return Failure(identity, error.code, str(error))
