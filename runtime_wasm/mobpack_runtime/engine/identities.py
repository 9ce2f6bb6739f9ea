"""The identity plane: members that must survive a restart, each under a lease.

An identity is embodied by taking its lease and resuming the session that its continuity record
names. If that cannot be done it is broken; it never starts afresh in silence.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct, structs

from mobpack_runtime.agent.service import SessionService, SessionSpec, check_migration
from mobpack_runtime.engine import wiring
from mobpack_runtime.engine.continuity import (
    ContinuityRecord,
    ContinuityStore,
    IdentityHooks,
    JournalContinuity,
    Lease,
    LeaseProvider,
    MemoryLeases,
)
from mobpack_runtime.engine.hooks import call_host
from mobpack_runtime.engine.lanes import Lanes
from mobpack_runtime.engine.members import (
    LaunchMode,
    MemberSnapshot,
    MemberSpec,
    SpawnSpec,
    check_spec,
)
from mobpack_runtime.engine.roster import WHOLE_TRANSCRIPT, Roster
from mobpack_runtime.errors import MobError, MobpackError, StoreError
from mobpack_runtime.messages import Message
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog, new_id
from mobpack_runtime.state.mob_state import Member

IdentityState = Literal["dormant", "active", "retiring", "suspended", "broken", "uninitialized"]


class IdentityStatus(Struct, frozen=True):
    identity: str
    state: IdentityState
    profile: str
    labels: dict[str, str]
    record: ContinuityRecord | None
    lease: Lease | None
    error: str | None


class _Identity(Struct):
    spec: MemberSpec
    state: IdentityState = "uninitialized"
    record: ContinuityRecord | None = None
    lease: Lease | None = None
    renewal: asyncio.TimerHandle | None = None
    error: str | None = None


class IdentityPlane:
    """Public operations commit before they return, and raise MobpackError."""

    _leases: LeaseProvider
    _continuity: ContinuityStore

    def __init__(
        self,
        log: MobLog,
        roster: Roster,
        lanes: Lanes,
        sessions: SessionService,
        hooks: IdentityHooks,
    ) -> None:
        self._log = log
        self._roster = roster
        self._lanes = lanes
        self._sessions = sessions
        self._hooks = hooks
        self._holder = new_id()
        self._known: dict[str, _Identity] = {}
        self._edges: Sequence[tuple[str, str]] = ()
        self._changing = asyncio.Lock()
        lanes.after_durable_turn = self._checkpoint
        lanes.embody_soon = self._embody_soon

    async def load(self) -> None:
        own = JournalContinuity(self._log)
        last_token = max(await own.load(), self._log.state.last_fence)
        self._continuity = self._hooks.continuity or own
        self._leases = self._hooks.leases or MemoryLeases(self._log.clock, last_token=last_token)
        for member in self._log.state.members.values():
            if member.spawn.durable:
                spawn = member.spawn
                spec = MemberSpec(
                    spawn.agent_identity,
                    spawn.role,
                    spawn.labels,
                    runtime_mode=spawn.runtime_mode,
                    additional_instructions=spawn.instructions,
                    context=spawn.context,
                    model=spawn.model,
                    tool_access_policy=spawn.access,
                    addressable=spawn.addressable,
                    placement=spawn.host,
                )
                self._known[spec.identity] = _Identity(spec, "dormant")

    def __bool__(self) -> bool:
        return bool(self._known or self._hooks.roster)

    def list_identities(self) -> list[IdentityStatus]:
        return [self.status(identity) for identity in self._known]

    def status(self, identity: str) -> IdentityStatus:
        known = self._get(identity)
        member = self._log.state.members.get(identity)
        state = "retiring" if member and member.retiring else known.state
        spec = known.spec
        labels = dict(member.spawn.labels if member else spec.labels)
        return IdentityStatus(
            identity, state, spec.profile, labels, known.record, known.lease, known.error
        )

    async def reconcile(self) -> list[IdentityStatus]:
        """Ask the host for its roster and edges again. One failure does not stop the rest."""
        hooks = self._hooks
        self._roster.require_running("reconcile")
        if hooks.roster is not None:
            specs = await call_host("the roster provider", hooks.roster(list(self._known)))
            for spec in specs:
                self._declare(spec)
            for identity in self._known.keys() - {spec.identity for spec in specs}:
                await self.retire(identity)
                del self._known[identity]
        old_edges = self._edges
        if hooks.edges is not None:
            self._edges = await call_host("the topology provider", hooks.edges(list(self._known)))
        members = self._log.state.members
        for identity, known in list(self._known.items()):
            member = members.get(identity)
            if hooks.mode == "eager" or known.lease or (member and (member.turn or member.queue)):
                try:
                    await self._embody(known)
                except StoreError:
                    raise
                except MobpackError:
                    continue  # its status says why
        for a, b in {frozenset(e) for e in old_edges if e[0] != e[1]} - {
            *map(frozenset, self._edges)
        }:
            if a in members and b in members:
                wiring.unwire(self._log, a, b)
        self._wire()
        await self._log.journal.sync()
        return self.list_identities()

    async def ensure(self, spec: MemberSpec) -> IdentityStatus:
        """Add an identity to the roster, or update it, and embody it."""
        await self._embody(self._declare(spec))
        return await self._committed(spec.identity)

    async def embody_if_dormant(self, identity: str) -> None:
        known = self._known.get(identity)
        if known is not None and known.state != "active":
            await self._embody(known)

    def _embody_soon(self, identity: str) -> bool:
        known = self._known.get(identity)
        if known is None or known.state != "dormant":
            return False
        self._lanes.in_background(self._embody(known))
        return True

    async def respawn(self, identity: str) -> IdentityStatus:
        """Take a new lease and fence token. The session and generation stay."""
        known = self._get(identity)
        await self._let_go(known, "dormant")
        await self._embody(known)
        return await self._committed(identity)

    async def reset(self, identity: str) -> IdentityStatus:
        """Start a new session, as the next generation. This also mends a broken identity."""
        known = self._get(identity)
        await self._embody(known, fresh=True)
        self._log.record(ev.MemberReset(identity, self._roster.get(identity).spawn.generation))
        return await self._committed(identity)

    async def retire(self, identity: str) -> IdentityStatus:
        """The record stays, so the identity resumes when it is next embodied."""
        known = self._get(identity)
        if member := self._log.state.members.get(identity):
            await self.retire_member(member)
        await self._let_go(known, "dormant" if known.record else "uninitialized")
        return await self._committed(identity)

    async def retire_member(self, member: Member) -> MemberSnapshot:
        last_seen = await self._roster.retire(member)
        if known := self._known.get(last_seen.identity):
            await self._let_go(known, "dormant")
        return last_seen

    async def delete(self, identity: str) -> None:
        known = self._get(identity)
        await self.retire(identity)
        async with self._changing:
            lease = await self._acquire(known)
            await call_host(
                "the continuity store", self._continuity.delete(identity, lease.fencing_token)
            )
        await self._let_go(known, "uninitialized")
        del self._known[identity]
        await self._log.journal.sync()

    async def release_all(self) -> None:
        for known in list(self._known.values()):
            if known.lease:
                await self._let_go(known, "dormant")

    def _get(self, identity: str) -> _Identity:
        if identity not in self._known:
            raise MobError(f"there is no durable identity '{identity}'", code="member_not_found")
        return self._known[identity]

    def _declare(self, spec: MemberSpec) -> _Identity:
        check_spec(spec)
        known = self._known.setdefault(spec.identity, _Identity(spec))
        known.spec = spec
        return known

    async def _committed(self, identity: str) -> IdentityStatus:
        await self._log.journal.sync()
        return self.status(identity)

    async def _acquire(self, known: _Identity) -> Lease:
        identity = known.spec.identity
        if known.lease is None:
            lease = await call_host(
                "the lease provider", self._leases.acquire(identity, self._holder)
            )
            if lease is None:
                raise MobError(f"another host holds the lease on '{identity}'", code="lease_lost")
            self._hold(known, lease)
        assert known.lease is not None
        return known.lease

    def _hold(self, known: _Identity, lease: Lease) -> None:
        known.lease = lease
        known.renewal = asyncio.get_running_loop().call_later(
            lease.ttl_seconds / 2, lambda: self._lanes.in_background(self._renew(known, lease))
        )

    async def _renew(self, known: _Identity, lease: Lease) -> None:
        renewed = None
        # Past this the lease may have run out, whatever the provider goes on to say.
        with suppress(MobpackError, TimeoutError):
            async with asyncio.timeout(lease.ttl_seconds / 2):
                renewed = await call_host("the lease provider", self._leases.renew(lease))
        if known.lease is not lease:
            return
        if renewed is None:
            await self._let_go(known, "suspended", "its lease was lost")
        else:
            self._hold(known, renewed)

    async def _let_go(
        self, known: _Identity, state: IdentityState, error: str | None = None
    ) -> None:
        identity, lease = known.spec.identity, known.lease
        known.state, known.error, known.lease = state, error, None
        if known.renewal is not None:
            known.renewal.cancel()
        self._lanes.leased.discard(identity)
        await self._lanes.suspend([identity])
        if lease is not None:
            with suppress(MobpackError):  # it runs out by itself
                await call_host("the lease provider", self._leases.release(lease))

    async def _embody(self, known: _Identity, *, fresh: bool = False) -> None:
        async with self._changing:
            self._roster.require_running("embody an identity")
            member = self._log.state.members.get(known.spec.identity)
            if member and member.retiring:
                await self._roster.retire(member)
                member = None
            if member and not member.spawn.durable:
                known.state, known.error = "broken", "a disposable member has this name"
                raise MobError(
                    f"'{known.spec.identity}' exists already", code="member_already_exists"
                )
            if member and known.state == "active" and not fresh:
                if member.spawn.role != known.spec.profile:
                    raise MobError(
                        f"'{known.spec.identity}' is live as a '{member.spawn.role}'; a role "
                        "changes only at boot",
                        code="MemberRoleMigrationRejected",
                    )
                return
            try:
                lease = await self._acquire(known)
                member = await self._bind(known, member, fresh)
                await self._save(known, member, lease, 0)
            except MobpackError as error:
                state: IdentityState = "suspended" if error.code == "lease_lost" else "broken"
                await self._let_go(known, state, str(error))
                raise
            known.state, known.error = "active", None
            self._lanes.leased.add(known.spec.identity)
            self._wire()
            self._lanes.wake(member)

    async def _bind(self, known: _Identity, member: Member | None, fresh: bool) -> Member:
        """Give the identity a member on the session that it should have."""
        spec, roster, log = known.spec, self._roster, self._log
        try:
            record = await call_host(
                "the continuity store", self._continuity.resolve(spec.identity)
            )
        except MobpackError:
            if not fresh:
                raise
            record = known.record
        if record is None and member is not None:  # it crashed before its first checkpoint
            record = _record_of(member, 0)
        peers = sorted(member.wired) if member else []
        launch, migrate_from = LaunchMode(), self._hooks.role_migrations.get(spec.identity)
        if record is not None and not fresh:
            launch = LaunchMode("resume", await self._restored_session(record, spec))
            if member and member.spawn.session_id == launch.session_id:
                if member.spawn.role == spec.profile:
                    known.record = record
                    roster.update(member, dict(spec.labels), tuple(spec.additional_instructions))
                    await roster.revive(member)
                    log.record(ev.MemberRefenced(spec.identity, log.state.last_fence + 1))
                    return member
                check_migration(spec.identity, member.spawn.role, spec.profile, migrate_from)
        if member is not None:
            await roster.retire(member)
        known.record = None if fresh else record
        fields = structs.asdict(spec)
        fields.update(launch_mode=launch, resume_from_role=migrate_from)
        if launch.mode == "resume":
            fields["initial_message"] = None
        generation = record.generation + fresh if record else 0
        member = await roster.spawn(SpawnSpec(**fields), durable=True, generation=generation)
        wiring.wire(log, [(spec.identity, peer) for peer in peers if peer in log.state.members])
        return member

    async def _restored_session(self, record: ContinuityRecord, spec: MemberSpec) -> str:
        """The record's session, or a copy of it if another host has taken it further."""
        loading = self._continuity.load_transcript(record.session_id)
        transcript = await call_host("the continuity store", loading)
        if transcript is None:
            return record.session_id
        session_id = record.session_id
        with suppress(MobError):
            if (await self._sessions.history(session_id, 0, 0))[1] >= len(transcript):
                return session_id
            session_id = new_id()
        await self._sessions.open(
            SessionSpec(
                session_id=session_id,
                identity=spec.identity,
                role=record.role or spec.profile,
                model=self._roster.model_of(spec),
                new=True,
                seed=[Message(m.role, m.blocks, m.native) for m in transcript],
            )
        )
        return session_id

    def _wire(self) -> None:
        members = self._log.state.members
        present = [(a, b) for a, b in self._edges if a != b and a in members and b in members]
        wiring.wire(self._log, present)

    async def _save(self, known: _Identity, member: Member, lease: Lease, step: int) -> None:
        async def transcript() -> list[Message]:
            return (await self._sessions.history(member.spawn.session_id, 0, WHOLE_TRANSCRIPT))[0]

        record = _record_of(member, known.record.checkpoint_version + step if known.record else 0)
        saving = self._continuity.save(record, lease.fencing_token, transcript)
        await call_host("the continuity store", saving)
        known.record = record

    async def _checkpoint(self, member: Member) -> None:
        known = self._known.get(member.spawn.agent_identity)
        if known is not None and known.lease is not None:
            try:
                await self._save(known, member, known.lease, 1)
            except MobpackError as error:
                await self._let_go(known, "suspended", str(error))


def _record_of(member: Member, version: int) -> ContinuityRecord:
    spawn = member.spawn
    runtime_id = f"{spawn.agent_identity}:{spawn.generation}"
    return ContinuityRecord(
        spawn.agent_identity, runtime_id, spawn.session_id, spawn.generation, version, spawn.role
    )
