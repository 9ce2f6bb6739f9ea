"""What the identity plane needs from its host: leases and continuity records."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from mobpack_runtime.engine.members import MemberSpec
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import LEASE_SECONDS
from mobpack_runtime.messages import Message
from mobpack_runtime.ports import Clock
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.store.journal import decode, encode

Transcript = Callable[[], Awaitable[list[Message]]]


class ContinuityRecord(Struct, frozen=True):
    identity: str
    agent_runtime_id: str
    session_id: str
    generation: int
    checkpoint_version: int
    role: str = ""  # so that a restored session is not a way round role migration


class Lease(Struct, frozen=True):
    identity: str
    fencing_token: int
    ttl_seconds: float


class LeaseProvider(Protocol):
    async def acquire(self, identity: str, holder: str) -> Lease | None:
        """None if another holder has it. Each lease's token is above all earlier ones."""

    async def renew(self, lease: Lease) -> Lease | None:
        """None if it is lost."""

    async def release(self, lease: Lease) -> None: ...


class ContinuityStore(Protocol):
    """Writes raise MobError with code `stale_fence_token` if a higher token has written."""

    async def resolve(self, identity: str) -> ContinuityRecord | None:
        """None for a new identity. Raises if the record is broken."""

    async def save(self, record: ContinuityRecord, token: int, transcript: Transcript) -> None:
        """A store that must outlive the journal also awaits and keeps the transcript."""

    async def load_transcript(self, session_id: str) -> list[Message] | None:
        """None if this store keeps no transcripts."""

    async def delete(self, identity: str, token: int) -> None: ...


class IdentityHooks(Struct, frozen=True, kw_only=True):
    """The durable identities that a host declares. They are reconciled at every boot."""

    # Gets the identities known so far. Without it, those in the journal are kept.
    roster: Callable[[list[str]], Awaitable[Sequence[MemberSpec]]] | None = None
    edges: Callable[[list[str]], Awaitable[Sequence[tuple[str, str]]]] | None = None
    leases: LeaseProvider | None = None
    continuity: ContinuityStore | None = None
    mode: Literal["eager", "lazy"] = "eager"
    role_migrations: Mapping[str, str] = {}  # each identity's stored role, for this boot only


class MemoryLeases:
    """Leases among the hosts of one process. It is the default, as a mob has one driver."""

    def __init__(
        self, clock: Clock, ttl_seconds: float = LEASE_SECONDS, last_token: int = 0
    ) -> None:
        self._clock = clock
        self._ttl = ttl_seconds
        self._last_token = last_token
        self._held: dict[str, tuple[str, int, float]] = {}  # holder, token, expiry

    async def acquire(self, identity: str, holder: str) -> Lease | None:
        held = self._held.get(identity)
        if held and held[0] != holder and held[2] > self._clock():
            return None
        self._last_token += 1
        self._held[identity] = holder, self._last_token, self._clock() + self._ttl
        return Lease(identity, self._last_token, self._ttl)

    async def renew(self, lease: Lease) -> Lease | None:
        held = self._held.get(lease.identity)
        if held is None or held[1] != lease.fencing_token:
            return None
        self._held[lease.identity] = held[0], held[1], self._clock() + self._ttl
        return lease

    async def release(self, lease: Lease) -> None:
        if self._held.get(lease.identity, ("", 0))[1] == lease.fencing_token:
            del self._held[lease.identity]


_STORED = msgspec.json.Decoder(tuple[int, ContinuityRecord | None])


class JournalContinuity:
    """The default. The journal holds each transcript, so a checkpoint is only its record."""

    def __init__(self, log: MobLog) -> None:
        self._journal = log.journal
        self._prefix = log.prefix + "identity/"
        self._stored: dict[str, tuple[int, ContinuityRecord | None]] = {}

    async def load(self) -> int:
        """Read the records, and return the highest token among them."""
        for key, value in await self._journal.store.scan(self._prefix):
            self._stored[key.removeprefix(self._prefix)] = decode(_STORED, value, key)
        return max((token for token, _ in self._stored.values()), default=0)

    async def resolve(self, identity: str) -> ContinuityRecord | None:
        return self._stored.get(identity, (0, None))[1]

    async def save(self, record: ContinuityRecord, token: int, transcript: Transcript) -> None:
        self._write(record.identity, token, record)

    async def load_transcript(self, session_id: str) -> list[Message] | None:
        return None

    async def delete(self, identity: str, token: int) -> None:
        self._write(identity, token, None)

    def _write(self, identity: str, token: int, record: ContinuityRecord | None) -> None:
        newest = self._stored.get(identity, (0, None))[0]
        if token < newest:
            raise MobError(
                f"'{identity}' was written with token {newest}, so {token} is too old",
                code="stale_fence_token",
            )
        self._stored[identity] = token, record
        self._journal.put(self._prefix + identity, encode((token, record)))
