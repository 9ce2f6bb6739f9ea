"""A WorkGraph in the store.

Several processes write one graph, so nothing is cached: each operation reads the few documents that
it needs, and a change is made and committed under the admission lock. Closed items are kept apart
from live ones, so no operation reads more as the graph ages.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

import msgspec
from msgspec import Struct, structs

from mobpack_runtime.errors import MobError, StoreError
from mobpack_runtime.limits import services as limits
from mobpack_runtime.ports import Row, Store
from mobpack_runtime.services.values import checked
from mobpack_runtime.services.workgraph.records import Binding, Item, WorkGraphEvent
from mobpack_runtime.state.ids import mob_prefix, root_id
from mobpack_runtime.store.journal import decode, encode

T = TypeVar("T")

VERSION = 1
ADMISSION_LOCK = "workgraph.admission"
CONFLICT = "workgraph_conflict"

# This process's writers stand in line for each store, so that only the first polls its lock.
_QUEUES = WeakValueDictionary[int, asyncio.Lock]()


class Head(Struct):
    version: int = VERSION
    events: int = 0
    items: int = 0
    closed: int = 0
    bindings: int = 0
    sweep_at: datetime | None = None  # no lease runs out before this


_HEAD = msgspec.json.Decoder(Head)
_ITEM = msgspec.json.Decoder(Item)
_BINDING = msgspec.json.Decoder(Binding)
_EVENT = msgspec.json.Decoder(WorkGraphEvent)
_TEXT = msgspec.json.Decoder(str)


def namespace_key(mob_id: str) -> str:
    """This document names the mob's shared namespace, or "" for its own. Children use it too."""
    return mob_prefix(root_id(mob_id)) + "workgraph"


@asynccontextmanager
async def admission(store: Store) -> AsyncIterator[None]:
    """Exclude every other writer of this store's graphs, in any process. Raises MobError."""
    async with AsyncExitStack() as held:
        try:
            async with asyncio.timeout(limits.ADMISSION_SECONDS):
                await held.enter_async_context(_QUEUES.setdefault(id(store), asyncio.Lock()))
                while (release := await store.lock(ADMISSION_LOCK)) is None:
                    await asyncio.sleep(limits.ADMISSION_POLL_SECONDS)
                held.callback(release)
        except TimeoutError:
            raise MobError(
                f"other writers have held the WorkGraph for {limits.ADMISSION_SECONDS:g} s; "
                "nothing was changed, so try again",
                code="workgraph_busy",
            ) from None
        yield


class Ledger:
    """One operation's view. What it writes shows in its own lookups, and lands in one commit."""

    def __init__(self, store: Store, prefix: str, head: Head, now: datetime) -> None:
        self._store = store
        self.prefix = prefix
        self.head = head
        self.now = now
        self.actor: str | None = None
        self._rows: list[Row] = []
        self._documents: dict[str, bytes | None] = {}

    @classmethod
    async def open(cls, store: Store, mob_id: str, now: datetime) -> Self:
        """Raises MobError if the mob has no graph."""
        key = namespace_key(mob_id)
        if (stored := await store.get(key)) is None:
            raise MobError(
                f"mob {mob_id!a} has no WorkGraph: either there is no such mob, or none of its "
                "profiles sets tools.workgraph = true",
                code="workgraph_unavailable",
            )
        shared = decode(_TEXT, stored, key)
        prefix = f"workgraph/{shared}/" if shared else key + "/"
        head = decode(_HEAD, await store.get(prefix + "head") or b"{}", prefix + "head")
        if head.version > VERSION:
            raise StoreError(
                f"this WorkGraph has format {head.version} and this mobpack reads format "
                f"{VERSION}; upgrade mobpack",
                code="store_too_new",
            )
        return cls(store, prefix, head, now)

    async def _get(self, name: str, decoder: "msgspec.json.Decoder[T]") -> T | None:
        key = self.prefix + name
        data = self._documents[key] if key in self._documents else await self._store.get(key)
        return None if data is None else decode(decoder, data, key)

    async def _scan(self, folder: str, decoder: "msgspec.json.Decoder[T]") -> list[T]:
        found = await self._store.scan(self.prefix + folder)
        return [decode(decoder, data, key) for key, data in found]

    async def _read(
        self, stream: str, after: int, limit: int, decoder: "msgspec.json.Decoder[T]"
    ) -> list[T]:
        rows = await self._store.read(self.prefix + stream, after, limit)
        return [decode(decoder, data, self.prefix + stream) for _, data in rows]

    def _put(self, name: str, value: object) -> None:
        self._documents[self.prefix + name] = None if value is None else encode(value)

    async def commit(self) -> None:
        if self._documents:
            self._put("head", self.head)
            rows = self._rows
            documents = self._documents
            self._rows = []
            self._documents = {}
            await self._store.commit(rows, documents)

    # Events and calls

    def note(self, kind: str, item_id: str, binding_id: str | None = None) -> None:
        self.head.events += 1
        event = WorkGraphEvent(
            seq=self.head.events,
            at=self.now,
            kind=kind,
            item_id=item_id,
            actor=self.actor,
            binding_id=binding_id,
        )
        self._rows.append((self.prefix + "events", event.seq, encode(event)))

    async def events(self, after: int, limit: int) -> list[WorkGraphEvent]:
        return await self._read("events", min(max(after, 0), self.head.events), limit, _EVENT)

    async def subject_of(self, call_key: str) -> str | None:
        """The id of what this tool call changed, if it has been made before."""
        return await self._get("call/" + call_key, _TEXT)

    def remember(self, call_key: str, subject: str) -> None:
        self._put("call/" + call_key, subject)

    # Items

    async def item(self, item_id: str) -> Item:
        """Raises MobError."""
        if _is_id(item_id):
            for folder in ("live/", "closed/"):
                if item := await self._get(folder + item_id, _ITEM):
                    return item
        raise MobError(f"there is no work item {item_id[:80]!a}", code="item_not_found")

    async def live_items(self) -> list[Item]:
        return await self._scan("live/", _ITEM)

    async def closed_items(self, limit: int) -> list[Item]:
        """Those closed last, as they were then, newest first."""
        return (await self._read("closings", max(self.head.closed - limit, 0), limit, _ITEM))[::-1]

    def put(self, item: Item, **changes: Any) -> Item:
        """Write a change that needs no new revision. Raises InputError."""
        item = checked(structs.replace(item, **changes), Item)
        self._put(("closed/" if item.is_closed else "live/") + item.id, item)
        return item

    def revise(self, item: Item, event: str, **changes: Any) -> Item:
        """Write a live item's next revision. Raises InputError."""
        item = self.put(item, revision=item.revision + 1, **changes)
        self.note(event, item.id)
        if item.is_closed:
            self.head.closed += 1
            self._put("live/" + item.id, None)
            self._rows.append((self.prefix + "closings", self.head.closed, encode(item)))
        self._watch_lease(item)
        return item

    def _watch_lease(self, item: Item) -> None:
        if item.claim and (expiry := item.claim.lease_expires_at):
            self.head.sweep_at = min(self.head.sweep_at or expiry, expiry)

    @property
    def needs_sweep(self) -> bool:
        return self.head.sweep_at is not None and self.head.sweep_at <= self.now

    async def sweep(self) -> None:
        """Reopen the items whose lease has run out, and commit."""
        self.head.sweep_at = None
        for item in await self.live_items():
            expiry = item.claim.lease_expires_at if item.claim else None
            if expiry and expiry <= self.now:
                self.revise(item, "lease_expired", status="open", claim=None)
            else:
                self._watch_lease(item)
        self._put("head", self.head)
        await self.commit()

    # Attention

    async def binding(self, binding_id: str) -> Binding:
        """Raises MobError."""
        if _is_id(binding_id) and (found := await self._get("binding/" + binding_id, _BINDING)):
            return found
        raise MobError(f"there is no binding {binding_id[:80]!a}", code="binding_not_found")

    async def binding_on(self, target: str) -> Binding | None:
        return await self._get("target/" + target, _BINDING)

    async def live_bindings(self) -> list[Binding]:
        return await self._scan("target/", _BINDING)

    async def revise_binding(self, binding: Binding, event: str, **changes: Any) -> Binding:
        """Every binding is written here, so this is the admission guard. Raises MobpackError."""
        binding = structs.replace(binding, revision=binding.revision + 1, **changes)
        binding = checked(binding, Binding)
        holder = await self.binding_on(binding.target)
        if holder is not None and holder.binding_id != binding.binding_id:
            raise MobError(
                f"{binding.target} attends to {holder.work_ref} already, through the "
                f"{holder.status} {holder.binding_id}; that must end first",
                code=CONFLICT,
            )
        self._put("binding/" + binding.binding_id, binding)
        self._put("target/" + binding.target, binding if binding.holds_target else None)
        item = await self.item(binding.work_ref)
        others = [target for target in item.attended_by if target != binding.target]
        self.put(item, attended_by=[*others, binding.target] if binding.holds_target else others)
        self.note(event, item.id, binding.binding_id)
        return binding


def _is_id(text: str) -> bool:
    return text.isascii() and len(text) <= limits.MAX_NAME_CHARS
