"""What the identity plane needs from its host: leases and continuity records."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal, Protocol, Self

import msgspec
from msgspec import Struct

from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import MobError
from mobpack_runtime.limits.runs import LEASE_SECONDS
from mobpack_runtime.messages import Message
from mobpack_runtime.ports import Clock
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.store.journal import Journal, decode, encode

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
    # Gets the identities, and gives the pairs to wire.
    edges: Callable[[list[str]], Awaitable[Sequence[tuple[str, str]]]] | None = None
    leases: LeaseProvider | None = None  # None keeps them in this process
    continuity: ContinuityStore | None = None  # None keeps the records in the mob's store
    mode: Literal["eager", "lazy"] = "eager"  # `lazy` embodies each when work first comes
    role_migrations: Mapping[str, str] = {}  # each identity's stored role, for this boot only


class _Holding(Struct):
    holder: str
    token: int
    expires_at: float


class MemoryLeases:
    """Leases among the hosts of one process. It is the default, as a mob has one driver."""

    def __init__(
        self, clock: Clock, ttl_seconds: float = LEASE_SECONDS, last_token: int = 0
    ) -> None:
        self._clock = clock
        self._ttl = ttl_seconds
        self._last_token = last_token
        self._held: dict[str, _Holding] = {}

    async def acquire(self, identity: str, holder: str) -> Lease | None:
        held = self._held.get(identity)
        if held and held.holder != holder and held.expires_at > self._clock():
            return None
        self._last_token += 1
        self._held[identity] = _Holding(holder, self._last_token, self._clock() + self._ttl)
        return Lease(identity, self._last_token, self._ttl)

    async def renew(self, lease: Lease) -> Lease | None:
        held = self._held.get(lease.identity)
        if held is None or held.token != lease.fencing_token:
            return None
        held.expires_at = self._clock() + self._ttl
        return lease

    async def release(self, lease: Lease) -> None:
        held = self._held.get(lease.identity)
        if held is not None and held.token == lease.fencing_token:
            del self._held[lease.identity]


class _Written(Struct, frozen=True, array_like=True):
    token: int
    record: ContinuityRecord | None


_WRITTEN = msgspec.json.Decoder(_Written)
_NEVER_WRITTEN = _Written(0, None)


class JournalContinuity:
    """The default. The journal holds each transcript, so a checkpoint is only its record."""

    def __init__(self, journal: Journal, prefix: str, stored: dict[str, _Written]) -> None:
        self._journal = journal
        self._prefix = prefix
        self._stored = stored

    @classmethod
    async def open(cls, log: MobLog) -> Self:
        prefix = log.prefix + "identity/"
        stored = {
            key.removeprefix(prefix): decode(_WRITTEN, value, key)
            for key, value in await log.journal.store.scan(prefix)
        }
        return cls(log.journal, prefix, stored)

    @property
    def last_token(self) -> int:
        return max((written.token for written in self._stored.values()), default=0)

    async def resolve(self, identity: str) -> ContinuityRecord | None:
        return self._stored.get(identity, _NEVER_WRITTEN).record

    async def save(self, record: ContinuityRecord, token: int, transcript: Transcript) -> None:
        self._write(record.identity, token, record)

    async def load_transcript(self, session_id: str) -> list[Message] | None:
        return None

    async def delete(self, identity: str, token: int) -> None:
        self._write(identity, token, None)

    def _write(self, identity: str, token: int, record: ContinuityRecord | None) -> None:
        newest = self._stored.get(identity, _NEVER_WRITTEN).token
        if token < newest:
            raise MobError(
                f"'{identity}' was written with token {newest}, so {token} is too old",
                code="stale_fence_token",
            )
        self._stored[identity] = _Written(token, record)
        self._journal.put(self._prefix + identity, encode(self._stored[identity]))
