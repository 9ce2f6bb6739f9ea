"""One grant's budget: the mobs that its holder pays for, and what they have used together."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import msgspec
from msgspec import Struct

from mobpack_runtime.engine.grants import records
from mobpack_runtime.engine.grants.records import Share, Terms, Versioned, read_document
from mobpack_runtime.engine.pack_identity import identity_key
from mobpack_runtime.errors import RefusedError, StoreError
from mobpack_runtime.limits.grants import NO_LIMITS, GrantLimits
from mobpack_runtime.ports import Store
from mobpack_runtime.signals import Signal
from mobpack_runtime.state.events import PayerSet
from mobpack_runtime.state.ids import root_id
from mobpack_runtime.state.mob_state import COST_DIGITS
from mobpack_runtime.state.summaries import RUN_PREFIX, is_unfinished
from mobpack_runtime.store.journal import Journal, encode

_TERMS = msgspec.json.Decoder(Terms)
_SHARE = msgspec.json.Decoder(Share)


class Used(Struct, frozen=True, kw_only=True):
    runs: int  # ever started
    runs_at_once: int
    tokens: int
    cost_usd: float | None  # None unless every call had a price
    stored_bytes: int


class GrantLimitError(RefusedError):
    """Its fact `limit` names the limit."""


class _Mobs(Protocol):
    store: Store

    async def journal(self) -> Journal: ...

    def find(self, mob_id: str) -> object | None: ...


class GrantBudget:
    """Call `read` first. Methods raise MobpackError."""

    def __init__(self, mobs: _Mobs, payer: PayerSet) -> None:
        self.payer = payer
        self.limits = NO_LIMITS
        self.total = Share()
        self.spent: Signal[[]] = Signal()  # no further model call can be paid for
        self.call_slots: asyncio.Semaphore | None = None
        self.upload_bytes = 0  # of files that no run has taken yet
        self._mobs = mobs
        self._prefix = records.holder_prefix(payer)
        self._shares: dict[str, Share] = {}  # by mob
        self._removed: Share | None = None
        self._has_work: dict[str, Callable[[], bool]] = {}  # of the mobs that are open here
        self._may_be_unfinished: set[str] = set()  # mobs that are not
        self._changing = asyncio.Lock()
        # As they were at the last reading:
        self._giver: object | None = None
        self._change: bytes | None = None

    # What it owns

    def owns(self, mob_id: str) -> bool:
        return root_id(mob_id) in self._shares

    def run_ids(self) -> list[str]:
        return [run_id for share in self._shares.values() for run_id in share.run_ids]

    def is_open(self, mob_id: str) -> bool:
        return mob_id in self._has_work

    # The store

    @property
    def was_read(self) -> bool:
        return self._removed is not None

    async def read(self) -> None:
        """Take in what other processes have spent, as one that resumes a run does."""
        async with self._changing:
            with suppress(StoreError):  # a failed commit is for its writers
                await (await self._mobs.journal()).catch_up()
            giver = self._open_giver()
            change = await self._mobs.store.get(self._prefix + records.CHANGE)
            if giver is not None and giver is self._giver and change == self._change:
                return  # or each run would cost as much as all the holder's earlier ones
            removed = Share()
            for key, stored in await self._mobs.store.scan(self._prefix):
                name = key.removeprefix(self._prefix)
                if name == records.TERMS:
                    self._adopt(read_document(_TERMS, stored, key).limits)
                elif name == records.REMOVED:
                    removed = read_document(_SHARE, stored, key)
                elif name != records.CHANGE:
                    self._take_in(name.removeprefix(records.SHARES), stored, key)
            if self._removed is None:  # later it holds shares that are counted here already
                self._removed = removed
                self.total.add(removed)
            self._giver = giver
            self._change = change

    def _open_giver(self) -> object | None:
        """The mob that gave the grant, if this process has its lock."""
        return self._mobs.find(self.payer.granted_by)

    def _put(self, journal: Journal, key: str, document: Versioned) -> None:
        journal.put(key, encode(document))
        if self._open_giver() is None:
            journal.put(self._prefix + records.CHANGE, encode(os.urandom(8).hex()))

    def _take_in(self, mob_id: str, stored: bytes, key: str) -> None:
        known = self._shares.get(mob_id)
        if self.is_open(mob_id) or (known is not None and stored == encode(known)):
            return
        share = read_document(_SHARE, stored, key)
        if known is not None:
            if share.tokens < known.tokens:  # a commit has failed, but the calls were made
                return
            self.total.add(known, times=-1)
        self.total.add(share)
        self._shares[mob_id] = share
        self._may_be_unfinished.add(mob_id)

    async def set_limits(self, limits: GrantLimits) -> None:
        async with self._changing:
            journal = await self._mobs.journal()
            self._put(journal, self._prefix + records.TERMS, Terms(limits))
            await journal.sync()
            self._adopt(limits)

    def _adopt(self, limits: GrantLimits) -> None:
        if (calls := limits.max_calls_at_once) != self.limits.max_calls_at_once:
            self.call_slots = None if calls is None else asyncio.Semaphore(calls)
        self.limits = limits

    async def forget_removed(self) -> None:
        """Give back the room of mobs that are gone. What they spent stays spent."""
        async with self._changing:
            gone = [mob_id for mob_id in list(self._shares) if await self._is_gone(mob_id)]
            if not gone:
                return
            journal = await self._mobs.journal()
            assert self._removed is not None
            is_writer = self._open_giver() is not None
            for mob_id in gone:
                share = self._shares[mob_id]
                self.total.stored_bytes -= share.stored_bytes
                share.stored_bytes = 0
                if is_writer:
                    self._removed.add(self._shares.pop(mob_id))
                    journal.put(self._key_of(mob_id), None)
            if is_writer:
                journal.put(self._prefix + records.REMOVED, encode(self._removed))
                await journal.sync()

    async def _is_gone(self, mob_id: str) -> bool:
        return not self.is_open(mob_id) and await self._mobs.store.get(identity_key(mob_id)) is None

    def _key_of(self, mob_id: str) -> str:
        return self._prefix + records.SHARES + mob_id

    # Its open mobs

    def opened(self, mob_id: str, has_work: Callable[[], bool]) -> None:
        self._has_work[mob_id] = has_work

    def closed(self, mob_id: str, *, has_work: bool) -> None:
        del self._has_work[mob_id]
        if has_work:
            self._may_be_unfinished.add(mob_id)

    def charge(self, journal: Journal, mob_id: str, amount: Share) -> None:
        """The caller commits."""
        could_pay = self.why_spent() is None
        share = self._shares.setdefault(mob_id, Share())
        share.add(amount)
        share.run_ids += amount.run_ids
        self.total.add(amount)
        self._put(journal, self._key_of(mob_id), share)
        if could_pay and self.why_spent() is not None:
            self.spent.emit()

    # Its limits

    def why_spent(self) -> GrantLimitError | None:
        """None while it can pay for another model call."""
        most_tokens = self.limits.max_tokens
        if most_tokens is not None and self.total.tokens >= most_tokens:
            amounts = f"{most_tokens:,} tokens is spent ({self.total.tokens:,} used)"
            return _spent(amounts, "max_tokens")
        most_usd = self.limits.max_cost_usd
        usd = round(self.total.priced_usd, COST_DIGITS)
        if most_usd is not None and usd >= most_usd:
            return _spent(f"${most_usd:g} is spent (${usd:g} used)", "max_cost_usd")
        return None

    def stored_bytes(self) -> int:
        return self.total.stored_bytes + self.upload_bytes

    def has_room(self, size: int) -> bool:
        most = self.limits.max_stored_bytes
        return most is None or self.stored_bytes() + size <= most

    def check_room(self, size: int) -> None:
        if not self.has_room(size):
            raise GrantLimitError(
                f"this grant may store {self.limits.max_stored_bytes:,} bytes (max_stored_bytes), "
                "and that would be more; delete some runs, or send less",
                code="storage_full",
                limit="max_stored_bytes",
            )

    async def at_work(self) -> set[str]:
        """The mobs with unfinished work, also those that a restart has left closed."""
        for mob_id in list(self._may_be_unfinished):
            if self.is_open(mob_id) or not await self._has_unfinished_run(mob_id):
                self._may_be_unfinished.discard(mob_id)
        working = {mob_id for mob_id, has_work in self._has_work.items() if has_work()}
        return working | self._may_be_unfinished

    async def _has_unfinished_run(self, mob_id: str) -> bool:
        share = self._shares.get(mob_id)
        for run_id in share.run_ids if share else ():
            if is_unfinished(await self._mobs.store.get(RUN_PREFIX + run_id) or b""):
                return True
        return False

    async def used(self) -> Used:
        await self.read()
        await self.forget_removed()
        runs_at_once = len(await self.at_work())
        total = self.total
        return Used(
            runs=total.runs,
            runs_at_once=runs_at_once,
            tokens=total.tokens,
            cost_usd=None if total.unpriced_calls else round(total.priced_usd, COST_DIGITS),
            stored_bytes=self.stored_bytes(),
        )


def _spent(amounts: str, limit: str) -> GrantLimitError:
    message = f"this grant's budget of {amounts}; only the owner can raise its limit {limit}"
    return GrantLimitError(message, code="grant_spent", limit=limit)
