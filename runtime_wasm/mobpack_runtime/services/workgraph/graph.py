"""The one way into a WorkGraph, for host programs, tools and RPC alike."""

import re
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, Self, TypeVar, get_args

from msgspec import Struct

from mobpack_runtime.engine.context import HasContext, MobContext
from mobpack_runtime.engine.member_specs import FLOW_PREFIX, check_identity
from mobpack_runtime.errors import InputError, MobError
from mobpack_runtime.limits.runs import MAX_PAGE
from mobpack_runtime.limits.services import DEFAULT_PAGE
from mobpack_runtime.ports import Clock, Store
from mobpack_runtime.services.values import checked, now, owner_key
from mobpack_runtime.services.workgraph import rules
from mobpack_runtime.services.workgraph.ledger import Ledger, admission, namespace_key
from mobpack_runtime.services.workgraph.records import (
    Binding,
    BindingStatus,
    Evidence,
    Item,
    ItemLink,
    LinkKind,
    Mode,
    Outcome,
    Priority,
    Snapshot,
    Status,
    WorkGraphEvent,
)
from mobpack_runtime.state.ids import root_id
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.store.journal import Journal, encode

R = TypeVar("R", Item, Binding)

_URGENCY = get_args(Priority)


class Caller(Struct, frozen=True):
    """A member's tool call."""

    owner: str
    call_key: str
    binding_id: str | None  # the binding that its turn began with


class WorkGraph:
    """A mob's graph. This holds no state and needs no open mob, so any process may make one.

    A change is committed before its method returns. Methods raise InputError or MobError, whose
    `code` says why, and StoreError.
    """

    def __init__(
        self, store: Store, mob_id: str, clock: Clock = time.time, caller: Caller | None = None
    ) -> None:
        self._store = store
        self._mob_id = mob_id
        self._clock = clock
        self._caller = caller

    @classmethod
    def of(cls, mob: HasContext) -> Self:
        """The graph of an open `Mob`."""
        return cls.within(mob.context)

    @classmethod
    def within(cls, mob: MobContext, caller: Caller | None = None) -> Self:
        return cls(mob.log.journal.store, mob.id, mob.log.clock, caller)

    async def _open(self) -> Ledger:
        return await Ledger.open(self._store, self._mob_id, now(self._clock))

    async def _swept(self) -> Ledger:
        """Call this only when admitted."""
        ledger = await self._open()
        if ledger.needs_sweep:
            await ledger.sweep()
        return ledger

    async def _read(self) -> Ledger:
        ledger = await self._open()
        if not ledger.needs_sweep:
            return ledger
        async with admission(self._store):
            return await self._swept()

    async def _write(
        self,
        change: Callable[[Ledger], Awaitable[R]],
        find: Callable[[Ledger, str], Awaitable[R]],
    ) -> R:
        """A tool call that is repeated after a crash changes nothing, and gets its subject."""
        caller = self._caller
        async with admission(self._store):
            ledger = await self._swept()
            if caller and (subject := await ledger.subject_of(caller.call_key)):
                return await find(ledger, subject)
            ledger.actor = caller.owner if caller else None
            result = await change(ledger)
            if caller:
                subject = result.id if isinstance(result, Item) else result.binding_id
                ledger.remember(caller.call_key, subject)
            await ledger.commit()
            return result

    async def _revise(
        self, id: str, expected_revision: int, change: Callable[[Ledger, Item], Item]
    ) -> Item:
        async def revise(ledger: Ledger) -> Item:
            return change(ledger, await rules.live_item(ledger, id, expected_revision))

        return await self._write(revise, Ledger.item)

    async def join(self, namespace: str) -> None:
        """From now on, share one graph with every mob in this store that joins `namespace`."""
        if not re.fullmatch(r"\w[\w.-]{0,63}", namespace):
            raise InputError("a namespace has up to 64 letters, digits, '.', '_' and '-'")
        key = namespace_key(self._mob_id)
        async with admission(self._store):
            ledger = await self._open()
            if ledger.prefix.startswith(key) and ledger.head.items > ledger.head.closed:
                raise rules.refuse(f"mob {self._mob_id} has items of its own; close them first")
            await self._store.commit([], {key: encode(namespace)})

    # Reading

    async def get(self, id: str) -> Item:
        return await (await self._read()).item(id)

    async def items(
        self,
        *,
        statuses: Collection[Status] = (),
        labels: Collection[str] = (),
        include_terminal: bool = False,
        limit: int = DEFAULT_PAGE,
    ) -> list[Item]:
        """Items with all these labels: live ones by priority and age, then the newest closed."""
        wanted = checked(statuses, set[Status])
        ledger = await self._read()
        found = {item.id: item for item in _in_order(await ledger.live_items())}
        if include_terminal or wanted & {*get_args(Outcome)}:
            found |= {item.id: item for item in await ledger.closed_items(MAX_PAGE)}
        return _page([i for i in found.values() if not wanted or i.status in wanted], labels, limit)

    async def ready(self, *, labels: Collection[str] = (), limit: int = DEFAULT_PAGE) -> list[Item]:
        """The open items that wait for no other, by priority and age."""
        live = await (await self._read()).live_items()
        return _page(_in_order([item for item in live if item.is_ready]), labels, limit)

    async def snapshot(
        self, *, labels: Collection[str] = (), limit: int = DEFAULT_PAGE
    ) -> Snapshot:
        ledger = await self._read()
        items = _page(_in_order(await ledger.live_items()), labels, limit)
        shown = {item.id for item in items}
        attention = [b for b in await ledger.live_bindings() if b.work_ref in shown]
        return Snapshot(items, [i.id for i in items if i.is_ready], attention, ledger.head.events)

    async def events(
        self, *, after_seq: int = 0, limit: int = DEFAULT_PAGE
    ) -> list[WorkGraphEvent]:
        return await (await self._read()).events(after_seq, _page_size(limit))

    # Items

    async def create(
        self,
        title: str,
        *,
        description: str = "",
        priority: Priority = "medium",
        labels: Sequence[str] = (),
    ) -> Item:
        async def create(ledger: Ledger) -> Item:
            return rules.create(ledger, title, description, priority, labels)

        return await self._write(create, Ledger.item)

    async def update(
        self,
        id: str,
        expected_revision: int,
        *,
        title: str | None = None,
        description: str | None = None,
        priority: Priority | None = None,
        labels: Sequence[str] | None = None,
    ) -> Item:
        given = {"title": title, "description": description, "priority": priority, "labels": labels}
        changes: dict[str, Any] = {k: v for k, v in given.items() if v is not None}
        return await self._revise(
            id, expected_revision, lambda ledger, item: ledger.revise(item, "updated", **changes)
        )

    async def claim(
        self, id: str, expected_revision: int, owner: str, lease_seconds: int | None = None
    ) -> Item:
        """Take a ready item, or renew the owner's lease on it."""
        key = await self._owner_key(owner)
        return await self._revise(
            id, expected_revision, lambda ledger, it: rules.claim(ledger, it, key, lease_seconds)
        )

    async def release(self, id: str, expected_revision: int) -> Item:
        """Make a claimed or blocked item open again."""
        return await self._move(id, expected_revision, "open", "released")

    async def block(self, id: str, expected_revision: int) -> Item:
        return await self._move(id, expected_revision, "blocked", "blocked")

    async def _move(self, id: str, expected_revision: int, status: Status, event: str) -> Item:
        def move(ledger: Ledger, item: Item) -> Item:
            if item.status == status:
                raise rules.refuse(f"{item.id} is {status} already")
            return ledger.revise(item, event, status=status, claim=None)

        return await self._revise(id, expected_revision, move)

    async def add_evidence(
        self, id: str, expected_revision: int, evidence: Evidence | dict[str, str]
    ) -> Item:
        def add(ledger: Ledger, item: Item) -> Item:
            refs = (*item.evidence_refs, evidence)
            return ledger.revise(item, "evidence_added", evidence_refs=refs)

        return await self._revise(id, expected_revision, add)

    async def close(self, id: str, expected_revision: int, status: Outcome = "completed") -> Item:
        """This is final. It also stops the item's attention bindings."""

        async def close(ledger: Ledger) -> Item:
            item = await rules.live_item(ledger, id, expected_revision)
            return await rules.close(ledger, item, status)

        return await self._write(close, Ledger.item)

    async def link(self, kind: LinkKind, from_id: str, to_id: str) -> Item:
        """Return the item linked to. With `blocks` and `parent`, it waits for `from_id`."""
        new = ItemLink(kind, from_id, to_id)
        return await self._write(lambda ledger: rules.link(ledger, new), Ledger.item)

    # Attention

    async def create_goal(
        self, title: str, target: str, *, mode: Mode = "pursue", description: str = ""
    ) -> Binding:
        """Create an item and bind the target to it: both, or neither."""
        key = await self._owner_key(target)

        async def create(ledger: Ledger) -> Binding:
            item = rules.create(ledger, title, description, "medium", ())
            return await rules.bind(ledger, item.id, key, mode)

        return await self._write(create, Ledger.binding)

    async def bind(self, id: str, target: str, *, mode: Mode = "pursue") -> Binding:
        key = await self._owner_key(target)
        return await self._write(lambda ledger: rules.bind(ledger, id, key, mode), Ledger.binding)

    async def binding(self, binding_id: str) -> Binding:
        return await (await self._open()).binding(binding_id)

    async def bindings(self) -> list[Binding]:
        """The active and the paused ones."""
        return await (await self._open()).live_bindings()

    async def attention(self, target: str) -> Binding | None:
        """The target's active or paused binding."""
        return await (await self._open()).binding_on(await self._owner_key(target))

    async def pause(self, binding_id: str, expected_revision: int) -> Binding:
        return await self._switch(binding_id, expected_revision, "paused", "attention_paused")

    async def resume(self, binding_id: str, expected_revision: int) -> Binding:
        return await self._switch(binding_id, expected_revision, "active", "attention_resumed")

    async def stop(self, binding_id: str, expected_revision: int) -> Binding:
        return await self._switch(binding_id, expected_revision, "stopped", "attention_stopped")

    async def _switch(
        self, binding_id: str, expected_revision: int, status: BindingStatus, event: str
    ) -> Binding:
        async def switch(ledger: Ledger) -> Binding:
            binding = await rules.live_binding(ledger, binding_id, expected_revision)
            if binding.status == status:
                return binding
            return await ledger.revise_binding(binding, event, status=status)

        return await self._write(switch, Ledger.binding)

    async def reassign(self, binding_id: str, expected_revision: int, target: str) -> Binding:
        """Supersede an active binding in coordinate mode, and return the target's new one."""
        key = await self._owner_key(target)
        caller = self._caller

        async def reassign(ledger: Ledger) -> Binding:
            if caller and caller.binding_id != binding_id:
                raise MobError(
                    "you may reassign only the binding that your turn began with",
                    code="access_denied",
                )
            old = await rules.live_binding(ledger, binding_id, expected_revision)
            return await rules.reassign(ledger, old, key)

        return await self._write(reassign, Ledger.binding)

    async def _owner_key(self, target: str) -> str:
        """An identity, a session and an owner key that mean one member give one key."""
        match checked(target, str).split("/"):
            case [identity]:
                mob_id = self._mob_id
            case ["mob", mob_id, "agent", identity] if mob_id:
                pass
            case ["session", session_id]:
                return await self._owner_of_session(session_id)
            case _:
                raise InputError(
                    "name a member as IDENTITY, session/SESSION_ID or mob/MOB_ID/agent/IDENTITY",
                    code="invalid_params",
                )
        check_identity(identity.removeprefix(FLOW_PREFIX))
        return owner_key(mob_id, identity)

    async def _owner_of_session(self, session_id: str) -> str:
        """From the store, because another process may be driving the mob."""
        unused = Journal(self._store, lambda _: None)
        family = [root_id(self._mob_id)]
        for mob_id in family:
            state = (await MobLog.open(unused, self._clock, mob_id)).state
            family += state.children
            for identity, member in state.members.items():
                if member.spawn.session_id == session_id:
                    return owner_key(mob_id, identity)
        raise MobError(f"no member has the session {session_id[:80]!a}", code="member_not_found")


def _in_order(items: list[Item]) -> list[Item]:
    return sorted(items, key=lambda item: (_URGENCY.index(item.priority), len(item.id), item.id))


def _page_size(limit: int) -> int:
    return min(max(limit, 0), MAX_PAGE)


def _page(items: list[Item], labels: Collection[str], limit: int) -> list[Item]:
    wanted = checked(labels, set[str])
    return [item for item in items if wanted.issubset(item.labels)][: _page_size(limit)]
