"""The lease and the continuity record of each durable identity."""

import asyncio
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from mobpack_runtime.agent.service import SessionService
from mobpack_runtime.engine.continuity import (
    ContinuityRecord,
    ContinuityStore,
    IdentityHooks,
    JournalContinuity,
    Lease,
    MemoryLeases,
)
from mobpack_runtime.engine.hooks import call_host
from mobpack_runtime.engine.lane_tasks import LaneTasks
from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.engine.sessions import whole_transcript
from mobpack_runtime.errors import MobError, MobpackError
from mobpack_runtime.messages import Message
from mobpack_runtime.signals import Signal
from mobpack_runtime.state.events import MemberSpawned
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import Member, MobState
from mobpack_runtime.tasks import BackgroundTasks

IdentityState = Literal["dormant", "active", "retiring", "suspended", "broken", "uninitialized"]


class Identity(Struct):
    spec: MemberSpec
    state: IdentityState = "uninitialized"
    record: ContinuityRecord | None = None
    lease: Lease | None = None
    renewal: asyncio.TimerHandle | None = None
    error: str | None = None


def stored_identities(state: MobState) -> dict[str, Identity]:
    """The durable members, as they are before any host has embodied them."""
    return {
        identity: Identity(_spec_of(member.spawn), "dormant")
        for identity, member in state.members.items()
        if member.spawn.durable
    }


def _spec_of(spawn: MemberSpawned) -> MemberSpec:
    return MemberSpec(
        identity=spawn.agent_identity,
        profile=spawn.role,
        labels=spawn.labels,
        runtime_mode=spawn.runtime_mode,
        additional_instructions=spawn.instructions,
        context=spawn.context,
        model=spawn.model,
        tool_access_policy=spawn.access,
        addressable=spawn.addressable,
        placement=spawn.host,
    )


def record_of(member: Member, version: int) -> ContinuityRecord:
    spawn = member.spawn
    return ContinuityRecord(
        identity=spawn.agent_identity,
        agent_runtime_id=f"{spawn.agent_identity}:{spawn.generation}",
        session_id=spawn.session_id,
        generation=spawn.generation,
        checkpoint_version=version,
        role=spawn.role,
    )


class Leases:
    """Methods raise MobpackError."""

    def __init__(
        self,
        *,
        log: MobLog,
        hooks: IdentityHooks,
        own_records: JournalContinuity,
        sessions: SessionService,
        tasks: LaneTasks,
        background: BackgroundTasks,
    ) -> None:
        last_token = max(own_records.last_token, log.state.last_fence)
        self._provider = hooks.leases or MemoryLeases(log.clock, last_token=last_token)
        self._sessions = sessions
        self._tasks = tasks
        self._background = background
        self._holder = new_id()
        self.continuity: ContinuityStore = hooks.continuity or own_records
        self.known = stored_identities(log.state)
        self.serving: set[str] = set()  # embodied here, so they may take turns
        self.wanted: Signal[[Identity]] = Signal()  # work has come for one that is dormant

    def hold_or_ask_for(self, identity: str) -> bool:
        """Whether the identity is served here, or is about to be."""
        if identity in self.serving:
            return True
        known = self.known.get(identity)
        if known is None or known.state != "dormant":
            return False
        self.wanted.emit(known)
        return True

    async def acquire(self, known: Identity) -> Lease:
        if known.lease is not None:
            return known.lease
        identity = known.spec.identity
        acquiring = self._provider.acquire(identity, self._holder)
        lease = await call_host("the lease provider", acquiring)
        if lease is None:
            raise MobError(f"another host holds the lease on '{identity}'", code="lease_lost")
        self._hold(known, lease)
        return lease

    def _hold(self, known: Identity, lease: Lease) -> None:
        known.lease = lease
        known.renewal = asyncio.get_running_loop().call_later(
            lease.ttl_seconds / 2, lambda: self._background.start(self._renew(known, lease))
        )

    async def _renew(self, known: Identity, lease: Lease) -> None:
        renewed = None
        # Past this the lease may have run out, whatever the provider goes on to say.
        with suppress(MobpackError, TimeoutError):
            async with asyncio.timeout(lease.ttl_seconds / 2):
                renewed = await call_host("the lease provider", self._provider.renew(lease))
        if known.lease is not lease:
            return
        if renewed is None:
            await self.let_go(known, "suspended", "its lease was lost")
        else:
            self._hold(known, renewed)

    async def let_go(self, known: Identity, state: IdentityState, error: str | None = None) -> None:
        """Suspend the identity's turn and give its lease back."""
        identity = known.spec.identity
        lease = known.lease
        known.state = state
        known.error = error
        known.lease = None
        if known.renewal is not None:
            known.renewal.cancel()
        self.serving.discard(identity)
        await self._tasks.suspend([identity])
        if lease is not None:
            with suppress(MobpackError):  # it runs out by itself
                await call_host("the lease provider", self._provider.release(lease))

    async def release_all(self) -> None:
        for known in list(self.known.values()):
            if known.lease:
                await self.let_go(known, "dormant")

    async def save(self, known: Identity, member: Member, lease: Lease, *, turns: int) -> None:
        """Write the identity's record, `turns` checkpoints on from the last."""

        async def transcript() -> list[Message]:
            return await whole_transcript(self._sessions, member.spawn.session_id)

        version = known.record.checkpoint_version + turns if known.record else 0
        record = record_of(member, version)
        saving = self.continuity.save(record, lease.fencing_token, transcript)
        await call_host("the continuity store", saving)
        known.record = record

    async def checkpoint(self, member: Member) -> None:
        """After a turn. An identity whose record cannot be written stops serving."""
        known = self.known.get(member.spawn.agent_identity)
        if known is not None and known.lease is not None:
            try:
                await self.save(known, member, known.lease, turns=1)
            except MobpackError as error:
                await self.let_go(known, "suspended", str(error))
