"""The identity plane: members that must survive a restart, each under a lease.

An identity is embodied by taking its lease and resuming the session that its continuity record
names. If that cannot be done it is broken; it never starts afresh in silence.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct, structs

from mobpack_runtime.agent.service import SessionService, SessionSpec, check_migration
from mobpack_runtime.engine import wiring
from mobpack_runtime.engine.continuity import ContinuityRecord, IdentityHooks, Lease
from mobpack_runtime.engine.hooks import call_host
from mobpack_runtime.engine.lanes import Lanes
from mobpack_runtime.engine.leases import Identity, IdentityState, Leases, record_of
from mobpack_runtime.engine.member_specs import (
    LaunchMode,
    MemberSnapshot,
    MemberSpec,
    SpawnSpec,
    check_spec,
)
from mobpack_runtime.engine.revival import LiveAgents
from mobpack_runtime.engine.roster import Roster
from mobpack_runtime.errors import MobError, MobpackError, StoreError
from mobpack_runtime.messages import Message
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import Member, MobState
from mobpack_runtime.tasks import BackgroundTasks


class IdentityStatus(Struct, frozen=True):
    identity: str
    state: IdentityState
    profile: str
    labels: dict[str, str]
    record: ContinuityRecord | None
    lease: Lease | None
    error: str | None


def status_of(known: Identity, state: MobState) -> IdentityStatus:
    spec = known.spec
    member = state.members.get(spec.identity)
    return IdentityStatus(
        identity=spec.identity,
        state="retiring" if member and member.retiring else known.state,
        profile=spec.profile,
        labels=dict(member.spawn.labels if member else spec.labels),
        record=known.record,
        lease=known.lease,
        error=known.error,
    )


class IdentityPlane:
    """Public operations commit before they return, and raise MobpackError."""

    def __init__(
        self,
        *,
        log: MobLog,
        hooks: IdentityHooks,
        sessions: SessionService,
        agents: LiveAgents,
        leases: Leases,
        lanes: Lanes,
        roster: Roster,
        background: BackgroundTasks,
    ) -> None:
        self._log = log
        self._members = log.state.members
        self._hooks = hooks
        self._sessions = sessions
        self._agents = agents
        self._leases = leases
        self._known = leases.known
        self._lanes = lanes
        self._roster = roster
        self._edges: Sequence[tuple[str, str]] = ()
        self._changing = asyncio.Lock()
        leases.wanted.connect(lambda known: background.start(self._embody(known)))

    @property
    def is_in_use(self) -> bool:
        return bool(self._known or self._hooks.roster)

    def list_identities(self) -> list[IdentityStatus]:
        return [status_of(known, self._log.state) for known in self._known.values()]

    def status(self, identity: str) -> IdentityStatus:
        return status_of(self._get(identity), self._log.state)

    async def reconcile(self) -> list[IdentityStatus]:
        """Ask the host for its roster and edges again. One failure does not stop the rest."""
        hooks = self._hooks
        self._log.require_running("reconcile")
        if hooks.roster is not None:
            specs = await call_host("the roster provider", hooks.roster(list(self._known)))
            for spec in specs:
                self._declare(spec)
            for identity in self._known.keys() - {spec.identity for spec in specs}:
                await self.retire(identity)
                del self._known[identity]
        old_edges = _pairs(self._edges)
        if hooks.edges is not None:
            self._edges = await call_host("the topology provider", hooks.edges(list(self._known)))
        await self._embody_those_needed()
        for a, b in old_edges - _pairs(self._edges):
            if a in self._members and b in self._members:
                wiring.unwire(self._log, a, b)
        self._wire()
        await self._log.journal.sync()
        return self.list_identities()

    async def _embody_those_needed(self) -> None:
        for identity, known in list(self._known.items()):
            member = self._members.get(identity)
            has_work = member is not None and bool(member.turn or member.queue)
            if self._hooks.mode == "eager" or known.lease or has_work:
                try:
                    await self._embody(known)
                except StoreError:
                    raise
                except MobpackError:
                    continue  # its status says why

    async def ensure(self, spec: MemberSpec) -> IdentityStatus:
        """Add an identity to the roster, or update it, and embody it."""
        await self._embody(self._declare(spec))
        return await self._committed(spec.identity)

    async def embody_if_dormant(self, identity: str) -> None:
        """The caller commits."""
        known = self._known.get(identity)
        if known is not None and known.state != "active":
            await self._embody(known)

    async def respawn(self, identity: str) -> IdentityStatus:
        """Take a new lease and fence token. The session and generation stay."""
        known = self._get(identity)
        await self._leases.let_go(known, "dormant")
        await self._embody(known)
        return await self._committed(identity)

    async def reset(self, identity: str) -> IdentityStatus:
        """Start a new session, as the next generation. This also mends a broken identity."""
        await self._embody(self._get(identity), fresh=True)
        self._log.record(ev.MemberReset(identity, self._members[identity].spawn.generation))
        return await self._committed(identity)

    async def retire(self, identity: str) -> IdentityStatus:
        """The record stays, so the identity resumes when it is next embodied."""
        known = self._get(identity)
        if member := self._members.get(identity):
            await self.retire_member(member)
        await self._leases.let_go(known, "dormant" if known.record else "uninitialized")
        return await self._committed(identity)

    async def retire_member(self, member: Member) -> MemberSnapshot:
        """Retire any member, and give its lease back if it has one. The caller commits."""
        last_seen = await self._roster.retire(member)
        if member.spawn.durable and (known := self._known.get(last_seen.identity)):
            await self._leases.let_go(known, "dormant")
        return last_seen

    async def delete(self, identity: str) -> None:
        known = self._get(identity)
        await self.retire(identity)
        async with self._changing:
            lease = await self._leases.acquire(known)
            deleting = self._leases.continuity.delete(identity, lease.fencing_token)
            await call_host("the continuity store", deleting)
        await self._leases.let_go(known, "uninitialized")
        del self._known[identity]
        await self._log.journal.sync()

    def _get(self, identity: str) -> Identity:
        if identity not in self._known:
            raise MobError(f"there is no durable identity '{identity}'", code="member_not_found")
        return self._known[identity]

    def _declare(self, spec: MemberSpec) -> Identity:
        check_spec(spec)
        known = self._known.setdefault(spec.identity, Identity(spec))
        known.spec = spec
        return known

    async def _committed(self, identity: str) -> IdentityStatus:
        await self._log.journal.sync()
        return self.status(identity)

    async def _embody(self, known: Identity, *, fresh: bool = False) -> None:
        async with self._changing:
            self._log.require_running("embody an identity")
            identity = known.spec.identity
            member = self._members.get(identity)
            if member and member.retiring:
                await self._roster.retire(member)
                member = None
            if member and not member.spawn.durable:
                known.state = "broken"
                known.error = "a disposable member has this name"
                raise MobError(f"'{identity}' exists already", code="member_already_exists")
            if member and known.state == "active" and not fresh:
                if member.spawn.role != known.spec.profile:
                    raise MobError(
                        f"'{identity}' is live as a '{member.spawn.role}'; a role changes only at "
                        "boot",
                        code="MemberRoleMigrationRejected",
                    )
                return
            try:
                lease = await self._leases.acquire(known)
                member = await self._bind(known, member, fresh=fresh)
                await self._leases.save(known, member, lease, turns=0)
            except MobpackError as error:
                state: IdentityState = "suspended" if error.code == "lease_lost" else "broken"
                await self._leases.let_go(known, state, str(error))
                raise
            known.state = "active"
            known.error = None
            self._leases.serving.add(identity)
            self._wire()
            self._lanes.wake(member)

    async def _last_record(
        self, known: Identity, member: Member | None, *, fresh: bool
    ) -> ContinuityRecord | None:
        try:
            resolving = self._leases.continuity.resolve(known.spec.identity)
            record = await call_host("the continuity store", resolving)
        except MobpackError:
            if not fresh:
                raise
            record = known.record
        if record is None and member is not None:  # it crashed before its first checkpoint
            return record_of(member, 0)
        return record

    async def _bind(self, known: Identity, member: Member | None, *, fresh: bool) -> Member:
        """Give the identity a member on the session that it should have."""
        spec = known.spec
        log = self._log
        record = await self._last_record(known, member, fresh=fresh)
        peers = sorted(member.wired) if member else []
        launch = LaunchMode()
        migrate_from = self._hooks.role_migrations.get(spec.identity)
        if record is not None and not fresh:
            launch = LaunchMode("resume", await self._restored_session(record, spec))
            if member and member.spawn.session_id == launch.session_id:
                if member.spawn.role == spec.profile:
                    known.record = record
                    instructions = tuple(spec.additional_instructions)
                    self._agents.update(member, dict(spec.labels), instructions)
                    await self._agents.revive(member)
                    log.record(ev.MemberRefenced(spec.identity, log.state.last_fence + 1))
                    return member
                check_migration(spec.identity, member.spawn.role, spec.profile, migrate_from)
        if member is not None:
            await self._roster.retire(member)
        known.record = None if fresh else record
        fields = structs.asdict(spec)
        fields.update(launch_mode=launch, resume_from_role=migrate_from)
        if launch.mode == "resume":
            fields["initial_message"] = None
        generation = 0
        if record is not None:
            generation = record.generation + 1 if fresh else record.generation
        member = await self._roster.spawn(SpawnSpec(**fields), durable=True, generation=generation)
        wiring.wire(log, [(spec.identity, peer) for peer in peers if peer in self._members])
        return member

    async def _restored_session(self, record: ContinuityRecord, spec: MemberSpec) -> str:
        """The record's session, or a copy of it if another host has taken it further."""
        loading = self._leases.continuity.load_transcript(record.session_id)
        transcript = await call_host("the continuity store", loading)
        if transcript is None:
            return record.session_id
        session_id = record.session_id
        with suppress(MobError):
            _, length_here = await self._sessions.history(session_id, 0, 0)
            if length_here >= len(transcript):
                return session_id
            session_id = new_id()
        await self._sessions.open(
            SessionSpec(
                session_id=session_id,
                identity=spec.identity,
                role=record.role or spec.profile,
                model=self._roster.model_of(spec),
                new=True,
                seed=[Message(each.role, each.blocks, each.native) for each in transcript],
            )
        )
        return session_id

    def _wire(self) -> None:
        members = self._members
        present = [(a, b) for a, b in self._edges if a != b and a in members and b in members]
        wiring.wire(self._log, present)


def _pairs(edges: Sequence[tuple[str, str]]) -> set[tuple[str, str]]:
    return {(min(a, b), max(a, b)) for a, b in edges if a != b}
