import pytest

from mobpack_runtime.errors import ModelError
from mobpack_runtime.messages import Message, Usage
from mobpack_runtime.providers.scripted import ScriptedModel, reply, tool_call
from tests.providers.helpers import ask, ignore


async def said(model, member="", role=""):
    return (await model.complete(ask(member=member, role=role), ignore)).message.text


async def test_a_members_script_comes_before_its_roles_and_anyones():
    async def late(request):
        return f"I am {request.member}"

    model = ScriptedModel({"analyst-2": "mine", "*": late}, analyst=["one", {"ok": True}])
    callers = [
        ("analyst-2", "analyst"),
        ("analyst-1", "analyst"),
        ("analyst-3", "analyst"),
        ("x", "y"),
    ]
    assert [await said(model, *who) for who in callers] == ["mine", "one", '{"ok":true}', "I am x"]
    assert len(model.requests_from("analyst")) == 3
    model.assert_finished()


async def test_a_repeated_reply_gets_new_call_ids():
    model = ScriptedModel(reply("On it.", tool_call("f", name="x"), tool_call("g"), input_tokens=4))
    first, second = [await model.complete(ask(), ignore) for _ in range(2)]
    assert len({call.id for call in first.message.tool_calls + second.message.tool_calls}) == 4
    assert first.message.tool_calls[0].arguments == '{"name":"x"}'
    assert (first.stop_reason, first.usage) == ("tool_use", Usage(4, cost_usd=0))


async def test_requests_are_kept_as_they_were():
    model, request = ScriptedModel("Hi"), ask()
    await model.complete(request, ignore)
    request.messages.append(Message.user("later"))
    assert len(model.requests[0].messages) == 1


async def test_errors_leftovers_and_calls_past_the_end_are_all_told():
    model = ScriptedModel(lead=[ModelError("down")], critic=["spare"], typo="never")
    for message in "down", "run out":
        with pytest.raises(ModelError, match=message):
            await said(model, "lead")
    with pytest.raises(AssertionError, match=r"left for 'lead'.*'spare'.*'typo' was never asked"):
        model.assert_finished()
