"""Frames, and the facts that an error carries in one."""

import json
from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mobpack_runtime import jsonrpc
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.rpc import Connection
from tests.scenarios.world import World, profile, team


async def error_of(connection, method, **params):
    answer = await connection.handle(jsonrpc.request_frame(1, method, params))
    return json.loads(answer)["error"]


async def test_the_documented_errors_have_their_numbers_and_facts():
    world = World()
    mob = await world.open(team({"w": profile()}))
    member = await mob.ensure_member("a", "w")
    owner = Connection(world.runtime, None)

    denied = await error_of(Connection(world.runtime, None, scopes=["cancel"]), "run/list")
    assert denied["code"] == -32025
    assert denied["data"] == {"code": "scope_denied", "required": "list", "presented": ["cancel"]}

    stale = await error_of(owner, "mob/events", mob_id="m", after=999)
    assert stale["code"] == -32027
    assert 0 < stale["data"].pop("watermark") < 999
    assert stale["data"] == {"code": "stale_cursor", "requested": 999}

    fenced = await error_of(owner, "mob/retire", mob_id="m", identity="a", fence_token=999)
    assert fenced["code"] == -32028
    assert fenced["data"] == {
        "code": "stale_fence_token",
        "runtime_id": "a:0",
        "expected": member.fence_token,
        "actual": 999,
    }
    await world.stop()


async def test_any_errors_facts_are_its_data():
    async def fail(*_):
        raise MobpackError("no", code="full", limit="max_tokens", path=PurePosixPath("a/b"))

    answer = await jsonrpc.answer_frame(jsonrpc.request_frame("x", "m", {}), fail)
    data = {"code": "full", "limit": "max_tokens", "path": "a/b"}
    error = {"code": -32000, "message": "no", "data": data}
    assert json.loads(answer) == {"jsonrpc": "2.0", "id": "x", "error": error}
    assert jsonrpc.read_frame(answer).error == jsonrpc.Fault(-32000, "no", data)


@pytest.mark.parametrize("text", [b"", b"<html>", b"[]", b'{"id": {}}', b'{"id": "\xff"}'])
def test_what_is_no_frame_reads_as_an_empty_one(text):
    assert jsonrpc.read_frame(text) == jsonrpc.Frame()


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(0, 1 << 53) | st.text(), st.text(), st.dictionaries(st.text(), st.text()))
def test_a_request_reads_back(request_id, method, params):
    frame = jsonrpc.read_frame(jsonrpc.request_frame(request_id, method, params))
    assert (frame.id, frame.method) == (request_id, method)
    assert json.loads(bytes(frame.params)) == params
