"""Recording and replay, call by call."""

import asyncio
import json

import pytest

from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.messages import Image, Message, Text, ToolResult
from mobpack_runtime.offline.replay import Recording, RecordingModel, ReplayModel
from mobpack_runtime.providers.scripted import ScriptedModel, tool_call
from tests.providers.helpers import ask, ignore
from tests.virtual_time import on_virtual_time, pass_time


def saved(recorder):
    return ReplayModel(Recording.from_json(recorder.recording.to_json()))


async def recorded(script, *requests):
    recorder = RecordingModel(ScriptedModel(script))
    for request in requests:
        await recorder.complete(request, ignore)
    return saved(recorder)


async def said(model, request):
    return (await model.complete(request, ignore)).message.text


@on_virtual_time
async def test_calls_are_matched_by_what_they_ask_in_any_order():
    requests = [ask("from a", member="m"), ask("from b", member="m"), ask("from a", member="n")]
    model = await recorded(["1", "2", "3"], *requests)
    assert [await said(model, request) for request in requests[::-1]] == ["3", "2", "1"]
    assert not model.drifts and not model.unused


@on_virtual_time
async def test_concurrent_calls_finish_in_their_recorded_order():
    async def slow(request):
        await pass_time(0.02 * "cab".index(request.member))
        return request.member

    async def finishing_order(model, members):
        calls = [asyncio.create_task(said(model, ask(member=member))) for member in members]
        return [await call for call in asyncio.as_completed(calls)]

    recorder = RecordingModel(ScriptedModel(slow))
    order = await finishing_order(recorder, "abc")
    assert await finishing_order(saved(recorder), "bac") == order == [*"cab"]


@on_virtual_time
async def test_the_order_of_a_fan_in_or_of_waiting_messages_is_no_drift():
    def request(names):
        outputs = json.dumps([{"output": [name, "]"], "target": name} for name in names])
        return ask(messages=[Message.user(f"Join {outputs}."), *map(Message.user, names)])

    model = await recorded("ok", request("ab"))
    assert await said(model, request("ba")) == "ok" and not model.drifts


@on_virtual_time
async def test_work_may_fall_to_another_member_of_the_role():
    model = await recorded("ok", ask(member="w-1", role="w", system="You are w-1."))
    assert await said(model, ask(member="w-2", role="w", system="You are w-2.")) == "ok"
    assert not model.drifts


@on_virtual_time
async def test_a_reply_quotes_the_id_that_this_runs_tool_gave():
    def after_start(run_id):
        return ask(messages=[Message("tool", (ToolResult("c", "start", f'{{"id":"{run_id}"}}'),))])

    old, new = "3f9a1c07be42", "00aa11bb22cc"
    script = [tool_call("status", run_id=old), "noted"]
    model = await recorded(script, after_start(old), ask(f"See {old}"))
    (call,) = (await model.complete(after_start(new), ignore)).message.tool_calls
    assert json.loads(call.arguments) == {"run_id": new}
    assert await said(model, ask(f"See {new}")) == "noted" and not model.drifts


@pytest.mark.parametrize(
    ("changed", "lines"),
    [
        (ask("Review 3f9a1c07be42", system="Be kind.\nBe long."), ["-Be brief.", "+Be long."]),
        (ask("Review 00aa11bb22cc", system="Be kind.\nBe brief."), ["+Review 00aa11bb22cc"]),
    ],
)
@on_virtual_time
async def test_a_changed_prompt_is_answered_and_shown_as_a_diff(changed, lines):
    model = await recorded("ok", ask("Review 3f9a1c07be42", system="Be kind.\nBe brief."))
    assert await said(model, changed) == "ok"
    (drift,) = model.drifts
    assert {*lines} <= {*drift.diff.splitlines()}
    with pytest.raises(ModelError, match="no reply left"):
        await said(model, changed)


@on_virtual_time
async def test_an_error_is_replayed_with_its_code():
    recorder = RecordingModel(ScriptedModel(ModelError("too long", code="context_overflow")))
    with pytest.raises(ModelError):
        await said(recorder, ask())
    with pytest.raises(ModelError, match="too long") as caught:
        await said(saved(recorder), ask())
    assert caught.value.code == "context_overflow"


@on_virtual_time
async def test_a_recording_grows_in_step_with_the_conversation():
    recorder, sizes = RecordingModel(ScriptedModel("Noted.")), []
    picture = Message("user", (Text("Look"), Image("image/png", "A" * 100_000)))
    request = ask(messages=[picture], system="Be brief. " * 500)
    for turn in range(200):
        request.messages += (await recorder.complete(request, ignore)).message, Message.user("More")
        if turn in (99, 199):
            sizes.append(len(recorder.recording.to_json()))
    assert sizes[1] < 2 * sizes[0] < 200_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 2, "exchanges": 7}', "upgrade mobpack"),
        ("{}", "not a recording"),
        ("[", "not a"),
    ],
)
def test_a_newer_or_broken_recording_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        Recording.from_json(text)


@on_virtual_time
async def test_a_paced_replay_streams_each_reply_and_keeps_the_recorded_order():
    long = "word " * 400
    recorder = RecordingModel(ScriptedModel([long, "short"]))
    requests = [ask("first", member="m"), ask("second", member="n")]
    for request in requests:
        await recorder.complete(request, ignore)
    model = ReplayModel(recorder.recording, paced=True)
    now = asyncio.get_running_loop().time
    began = now()
    pieces = []
    ended = []

    async def play(request):
        await model.complete(request, lambda _, text: pieces.append((request.member, text)))
        ended.append(request.member)

    await asyncio.gather(*map(play, requests))
    of_long = [text for member, text in pieces if member == "m"]
    assert "".join(of_long) == long and len(of_long) > 20
    assert ended == ["m", "n"] and 3 < now() - began < 10
