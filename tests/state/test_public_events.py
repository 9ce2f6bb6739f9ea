"""What is published has the shape that is declared, no more and no less."""

from collections.abc import Sequence
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import msgspec
import pytest
from msgspec import Raw, Struct, structs

from mobpack_runtime.messages import Block, Message
from mobpack_runtime.state import events as ev
from mobpack_runtime.state import public_events as public
from mobpack_runtime.state.feed import publish
from tests.scenarios.world import World, flow_team, step

STORED = get_args(ev.MobEvent)
DECLARED = {kind.__name__: kind for kind in get_args(public.StoredKind)}


def fits(value, shape):
    origin, parts = get_origin(shape), get_args(shape)
    if origin in (Union, UnionType):
        return any(fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (list, Sequence):
        return isinstance(value, list | tuple) and all(fits(each, parts[0]) for each in value)
    if origin is dict:
        return isinstance(value, dict) and all(fits(each, parts[1]) for each in value.values())
    if is_typeddict(shape):
        fields = get_type_hints(shape)
        if not isinstance(value, dict) or not shape.__required_keys__ <= {*value} <= {*fields}:
            return False
        return all(fits(each, fields[name]) for name, each in value.items())
    return shape is Any or type(value) is shape


def example(shape, full):
    """With every field and its last choice, or with the fewest and their first."""
    if hasattr(shape, "__metadata__"):
        return example(shape.__origin__, full)
    origin, parts = get_origin(shape), get_args(shape)
    if origin in (Union, UnionType):
        return example(parts[0], full) if full or NoneType not in parts else None
    if origin is Literal:
        return parts[-1 if full else 0]
    if origin in (list, tuple):
        return origin([example(parts[0], full)])
    if origin is dict:
        return {"key": example(parts[1], full)}
    if shape is not Any and issubclass(shape, Struct):
        fields = [field for field in structs.fields(shape) if full or field.required]
        return shape(**{field.name: example(field.type, full) for field in fields})
    return {str: "text", int: int(full), float: 0.5, bool: full, Any: [1], Raw: Raw(b"1")}[shape]


async def published(event):
    async def fetch(numbers):
        return [Message.user("said") for _ in numbers]

    (shown,) = await publish("m", SimpleNamespace(fetch=fetch), [(1, (0, event))])
    return shown


@pytest.mark.parametrize("stored", STORED, ids=lambda stored: stored.__name__)
async def test_a_stored_event_is_published_as_declared(stored):
    for full in False, True:
        shown = await published(example(stored, full))
        assert fits(shown, public.PublicEvent), f"declare it in state/public_events.py: {shown}"
    assert {*shown["kind"]} == {*get_type_hints(DECLARED[stored.__name__])}


def test_no_kind_is_declared_that_is_never_stored():
    assert DECLARED.keys() == {stored.__name__ for stored in STORED}


@pytest.mark.parametrize("block", get_args(Block))
def test_a_messages_blocks_are_as_declared(block):
    for full in False, True:
        assert fits(msgspec.to_builtins(example(block, full)), public.EventBlock)


async def test_live_activity_is_as_declared():
    world = World()
    mob = await world.open(flow_team({"s": step()}), "done")
    with mob.subscribe() as subscription:
        await mob.run()
    events = [event async for event in subscription]
    live = {event["kind"]["type"] for event in events if event["cursor"] is None}
    assert live >= {"turn_started", "text_delta", "message"}
    assert [event for event in events if not fits(event, public.PublicEvent)] == []
    await world.stop()


async def test_a_peer_message_names_its_sender():
    note = ev.PeerNote(sender="ana", hops=2, chain=("bo",))
    shown = await published(ev.WorkQueued("bo", "w1", "peer", 1, "b", peer=note))
    assert shown["kind"]["peer"]["sender"] == "ana"
    assert shown["kind"]["peer"]["hops"] == 2
