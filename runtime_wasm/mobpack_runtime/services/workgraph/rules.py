"""The changes that a WorkGraph allows. Each raises MobpackError, and then nothing is committed."""

from collections.abc import Sequence
from datetime import timedelta

from mobpack_runtime.errors import InputError, MobError
from mobpack_runtime.limits.services import MAX_LIVE_ITEMS, MAX_SPAN_SECONDS
from mobpack_runtime.services.values import checked
from mobpack_runtime.services.workgraph.ledger import CONFLICT, Ledger
from mobpack_runtime.services.workgraph.records import (
    Binding,
    Claim,
    Item,
    ItemLink,
    Mode,
    Outcome,
    Priority,
)


def refuse(problem: str) -> MobError:
    return MobError(problem, code="invalid_transition")


def _check_revision(name: str, revision: int, expected: int) -> None:
    if revision != expected:
        raise MobError(
            f"{name} is at revision {revision}, not {expected}; read it again", code=CONFLICT
        )


async def live_item(ledger: Ledger, item_id: str, expected_revision: int | None = None) -> Item:
    item = await ledger.item(item_id)
    if expected_revision is not None:
        _check_revision(item.id, item.revision, expected_revision)
    if item.is_closed:
        raise refuse(f"{item.id} is {item.status}, which is final")
    return item


async def live_binding(ledger: Ledger, binding_id: str, expected_revision: int) -> Binding:
    binding = await ledger.binding(binding_id)
    _check_revision(binding_id, binding.revision, expected_revision)
    if not binding.holds_target:
        raise refuse(f"{binding_id} is {binding.status}, which is final")
    return binding


def create(
    ledger: Ledger, title: str, description: str, priority: Priority, labels: Sequence[str]
) -> Item:
    head = ledger.head
    if head.items - head.closed >= MAX_LIVE_ITEMS:
        raise MobError(
            f"a WorkGraph may have {MAX_LIVE_ITEMS} items that are not closed; close some",
            code="workgraph_full",
        )
    head.items += 1
    item = Item(
        id=f"item-{head.items}", title=title, description=description, priority=priority, labels=()
    )
    return ledger.revise(item, "created", labels=labels)


def claim(ledger: Ledger, item: Item, owner: str, lease_seconds: int | None) -> Item:
    if item.claim and item.claim.owner != owner:
        raise MobError(f"{item.id} is claimed by {item.claim.owner}", code=CONFLICT)
    if not (item.claim or item.is_ready):
        why = "is blocked" if item.status == "blocked" else f"waits on {', '.join(item.waiting_on)}"
        raise refuse(f"{item.id} is not ready: it {why}")
    if lease_seconds is not None and not 0 < lease_seconds <= MAX_SPAN_SECONDS:
        raise InputError(f"lease_seconds must be 1 to {MAX_SPAN_SECONDS}", code="invalid_params")
    expiry = ledger.now + timedelta(seconds=lease_seconds) if lease_seconds else None
    held = Claim(owner, ledger.now, expiry)
    return ledger.revise(item, "claimed", status="in_progress", claim=held)


async def close(ledger: Ledger, item: Item, status: Outcome) -> Item:
    if status not in ("completed", "cancelled", "failed"):
        raise InputError("status must be completed, cancelled or failed", code="invalid_params")
    for target in item.attended_by:
        binding = await ledger.binding_on(target)
        assert binding is not None
        await ledger.revise_binding(binding, "attention_stopped", status="stopped")
    if status == "completed":
        for waiter_id in _waiters(item):
            waiter = await ledger.item(waiter_id)
            others = [other for other in waiter.waiting_on if other != item.id]
            ledger.put(waiter, waiting_on=others)
    return ledger.revise(item, "closed", status=status, claim=None, attended_by=())


async def link(ledger: Ledger, new: ItemLink) -> Item:
    new = checked(new, ItemLink)
    source = await ledger.item(new.from_id)
    target = await ledger.item(new.to_id)
    if new in source.links:
        return target
    if source.id == target.id or (new.makes_wait and await _leads_to(ledger, target, source.id)):
        raise MobError(
            f"a link from {source.id} to {target.id} would make a cycle", code="link_cycle"
        )
    if new.makes_wait and target.is_closed:
        raise refuse(f"{target.id} is {target.status}, so it cannot wait for anything")
    waiting_on = target.waiting_on
    if new.makes_wait and source.status != "completed" and source.id not in waiting_on:
        waiting_on += (source.id,)
    ledger.put(source, links=(*source.links, new))
    ledger.note("linked", target.id)
    return ledger.put(target, links=(*target.links, new), waiting_on=waiting_on)


def _waiters(item: Item) -> set[str]:
    return {link.to_id for link in item.links if link.makes_wait and link.from_id == item.id}


async def _leads_to(ledger: Ledger, start: Item, goal: str) -> bool:
    seen = set[str]()
    ahead = _waiters(start)
    while ahead and goal not in ahead:
        item_id = ahead.pop()
        seen.add(item_id)
        ahead |= _waiters(await ledger.item(item_id)) - seen
    return bool(ahead)


async def bind(ledger: Ledger, item_id: str, target: str, mode: Mode) -> Binding:
    item = await live_item(ledger, item_id)
    ledger.head.bindings += 1
    name = f"binding-{ledger.head.bindings}"
    binding = Binding(binding_id=name, work_ref=item.id, target=target, mode=mode)
    return await ledger.revise_binding(binding, "attention_bound")


async def reassign(ledger: Ledger, old: Binding, target: str) -> Binding:
    if old.mode != "coordinate" or old.status != "active":
        raise MobError(
            f"only an active binding in coordinate mode can be reassigned; {old.binding_id} is "
            f"{old.status}, in {old.mode} mode",
            code="access_denied",
        )
    await ledger.revise_binding(old, "attention_superseded", status="superseded")
    return await bind(ledger, old.work_ref, target, old.mode)
