"""Thinking that a server leaves in the text of a reply."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mobpack
from mobpack_runtime.messages import Message, Reasoning, Text
from mobpack_runtime.providers.scripted import ScriptedModel
from mobpack_runtime.providers.thinking import part_thinking
from mobpack_runtime.team.definition.types import ProviderParams
from tests.model_server import Answer, ModelServer, chunk, sse
from tests.providers.helpers import ask, gemini_chunk, router_for, router_on

DRAFT = '```json\n{"approved": true}\n```'
THINKING = [
    ("<think>Hm.</think>Yes.", "Hm.", "Yes."),
    (f'\n<think>\n{DRAFT}\n</think>\n\n{{"approved": false}}', DRAFT, '{"approved": false}'),
    ("<thinking>Hm.</thinking>\nYes.\n", "Hm.", "Yes.\n"),
    ("<thought>Hm.</thought>Yes.", "Hm.", "Yes."),
    ("<seed:think>Hm.</seed:think>Yes.", "Hm.", "Yes."),
    ("[THINK]Hm.[/THINK]Yes.", "Hm.", "Yes."),
    ("◁think▷Hm.◁/think▷Yes.", "Hm.", "Yes."),
    ("<|channel>thought\nHm.<channel|>Yes.", "Hm.", "Yes."),
    ("<think>\n\n</think>\n\nYes.", "", "Yes."),
    ("<think>Hm.</think>\n\n    indented()", "Hm.", "    indented()"),
    ("<think>One.</think>\n<think>Two.</think>Yes.", "One.\n\nTwo.", "Yes."),
    ("<think>It never ends </thi", "It never ends </thi", ""),
    ("<think>They mean `</think>` here.</think>Yes.", "They mean `</think>` here.", "Yes."),
    ("<think>Hm.</think>```\n</think>\n```", "Hm.", "```\n</think>\n```"),
    ("<think>Hm.</think>Or no.\n</think>\nYes.", "Hm.\n\nOr no.", "Yes."),
    ("The template opened it.\n</think>\n\nYes.", "The template opened it.", "Yes."),
    ("So it is yes.</think>Yes.", "So it is yes.", "Yes."),
    ("So it is yes. </think> Yes.", "So it is yes.", "Yes."),
    ("</think>Yes.", "", "Yes."),
    (f"{DRAFT}</think>{{}}", DRAFT, "{}"),
    ("They mean `</think>`.\n</think>\nYes.", "They mean `</think>`.", "Yes."),
]
MENTIONS = [
    "Models write <think>like this</think> before they answer.",
    "A block looks so:\n<think>\nHm.\n</think>\nThat is all.",
    "Close it with </think> and go on.",
    "The tag is </think>",
    "</think> closes the block.",
    "Split on `text</think>more`.",
    "```\nHm.\n</think>\nYes.\n```",
    "~~~\nHm.\n</think>\nYes.\n~~~",
    "Like so:\n\n    </think>\n",
    '{"text": "Hm.</think>Yes."}',
    "text.split('</think>')[-1]",
    "`<think>` opens it.",
    "<thinker>Plato</thinker>",
    "  \n<thi",
    " Plain, with its white space.\n",
]


def screen(deltas):
    """The text that is left on show."""
    text = ""
    for kind, piece in deltas:
        if kind == "restart":
            text = ""
        elif kind == "text":
            text += piece
    return text


async def stream(pieces, **fields):
    deltas = []
    router = router_on(sse(*(chunk(content=piece) for piece in pieces), chunk("stop")))
    reply = await router.complete(ask(**fields), lambda *delta: deltas.append(delta))
    return reply.message, deltas


@pytest.mark.parametrize(("text", "thinking", "answer"), THINKING + [(m, "", m) for m in MENTIONS])
async def test_thinking_is_parted_from_the_answer_wherever_the_stream_is_cut(
    text, thinking, answer
):
    blocks = [block for block in (Reasoning(thinking), Text(answer)) if block.text]
    for pieces in [list(text), *([text[:at], text[at:]] for at in range(len(text)))]:
        message, deltas = await stream(pieces)
        assert message == Message("assistant", tuple(blocks))
        assert screen(deltas) == answer


async def test_thinking_streams_as_thinking():
    _, deltas = await stream(["<th", "ink>One", " two</th", "ink>\n\nYe", "s."])
    assert deltas == [("reasoning", "One"), ("reasoning", " two"), ("text", "Ye"), ("text", "s.")]


async def test_text_that_proves_to_be_thinking_is_withdrawn_before_the_answer():
    _, deltas = await stream(["Hm.", "\n</think>", "\n\nYe", "s."])
    assert deltas == [
        ("text", "Hm."),
        ("restart", ""),
        ("reasoning", "Hm."),
        ("text", "Ye"),
        ("text", "s."),
    ]


async def test_silent_reasoning_hides_thinking_in_the_text_too():
    silent = ProviderParams(reasoning="silent")
    message, deltas = await stream(["<think>Hm.</think>Yes."], params=silent)
    assert (message.blocks, deltas) == ((Text("Yes."),), [("text", "Yes.")])


PIECES = ["<think>", "</think>", "<th", "ink>", "</", "`", "```", '"', "a", ".", " ", "\n"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES)))
async def test_the_stream_always_ends_on_the_answer(pieces):
    message, deltas = await stream(pieces)
    assert screen(deltas) == message.text
    assert "".join(pieces).endswith(message.text)
    assert part_thinking(message) == message


async def test_other_apis_are_read_the_same_way():
    router = router_on(sse(gemini_chunk({"text": "<think>Hm.</think>Yes."}, finishReason="STOP")))
    reply = await router.complete(ask(model="gemini/m"), lambda *_: None)
    assert reply.message.blocks == (Reasoning("Hm."), Text("Yes."))


async def test_tool_calls_follow_thinking():
    with ModelServer(Answer("<think>Hm.</think>", calls=[("f", {})])) as server:
        async with router_for(server.base_url) as router:
            reply = await router.complete(ask(), lambda *_: None)
    assert reply.message.blocks[0] == Reasoning("Hm.")
    assert (reply.message.text, len(reply.message.tool_calls)) == ("", 1)


async def test_a_run_gives_the_answer_alone():
    team = {"id": "t", "profiles": {"w": {"model": "gpt-test"}}}
    said = "<think>Say no.</think>Yes."
    with ModelServer(said) as server:
        async with router_for(server.base_url) as router:
            for model in router, ScriptedModel(said):
                assert (await mobpack.run_async(team, "Well?", client=model)).result == "Yes."
