"""Decoding, with no network."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mobpack_runtime.errors import ModelError
from mobpack_runtime.limits.models import MAX_EVENT_BYTES
from mobpack_runtime.messages import Reasoning, Usage
from mobpack_runtime.providers.sse import SseDecoder
from tests.model_server import chunk, sse
from tests.providers.helpers import (
    APIS,
    CALLS,
    EVENTS,
    SAID,
    STREAMS,
    THOUGHT,
    decode,
    gemini_chunk,
)

every_api = pytest.mark.parametrize("api", APIS)


def calls_of(reply):
    return [(call.name, json.loads(call.arguments)) for call in reply.message.tool_calls]


def events_of(chunks):
    decoder = SseDecoder()
    return [event for piece in chunks for event in decoder.feed(piece)] + decoder.close()


@given(
    st.lists(
        st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r\n")), min_size=1)
    ),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.lists(st.integers(0, 300)),
)
def test_events_survive_any_line_ending_and_any_cuts(events, end, cuts):
    text = "".join(
        f": note{end}id: 1{end}" + "".join(f"data: {line}{end}" for line in lines) + end
        for lines in events
    )
    data, cuts = text.encode(), sorted(cuts)
    pieces = [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    assert events_of(pieces) == [(False, "\n".join(lines).encode()) for lines in events]


def test_a_bom_no_space_and_no_last_blank_line_are_all_taken():
    assert events_of([b"\xef\xbb\xbfdata:one\n\ndata: two"]) == [(False, b"one"), (False, b"two")]


@pytest.mark.parametrize("piece", [b"x" * 65536, b"data: " + b"x" * 65536 + b"\n"], ids="ab")
def test_an_endless_event_is_refused(piece):
    with pytest.raises(ModelError, match="over 16 MiB"):
        events_of([piece] * (MAX_EVENT_BYTES // 65536 + 1))


@every_api
def test_a_reply_has_its_thinking_text_calls_and_usage(api):
    deltas = []
    reply = decode(api, STREAMS[api], lambda *delta: deltas.append(delta))
    assert deltas == [("reasoning", THOUGHT), ("text", SAID[:3]), ("text", SAID[3:])]
    assert reply.message.blocks[0] == Reasoning(THOUGHT)
    assert reply.message.text == SAID
    assert calls_of(reply) == CALLS
    assert [call.id for call in reply.message.tool_calls] == ["a", "b"]
    written = 6 if api == "anthropic" else 0
    assert (reply.usage, reply.stop_reason) == (Usage(30, 12, 20, 4, written), "tool_use")


@every_api
def test_a_stream_decodes_the_same_split_at_every_byte(api):
    data = b"".join(STREAMS[api])
    whole = decode(api, [data])
    for at in range(len(data)):
        assert decode(api, [data[:at], data[at:]]) == whole
    assert decode(api, [bytes([byte]) for byte in data]) == whole


@every_api
def test_a_stream_cut_at_any_byte_is_an_error_or_the_whole_message(api):
    data = b"".join(STREAMS[api])
    whole, errors = decode(api, [data]).message, 0
    for at in range(len(data)):
        try:
            assert decode(api, [data[:at]]).message == whole
        except ModelError:
            errors += 1
    assert errors > 0.8 * len(data)


_json = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 5) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def _places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


@every_api
@given(st.data())
def test_any_value_in_any_field_gives_a_reply_or_a_model_error(api, data):
    events = json.loads(json.dumps(EVENTS[api]))
    places = list(_places(events))
    node, key = places[data.draw(st.integers(0, len(places) - 1))]
    node[key] = data.draw(_json)
    try:
        reply = decode(api, sse(*events))
    except ModelError as error:
        assert str(error)
    else:
        assert all(isinstance(call.arguments, str) for call in reply.message.tool_calls)


def call(arguments, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    "pieces",
    [
        [call('{"n":1}', "f", id="a", index=0), call('{"n":2}', "f", id="b", index=0)],
        [call('{"n":', "f", id="a"), call("1}"), call('{"n":', "f", id="b"), call("2}")],
        [call('{"n":1}', "f"), call('{"n":2}', "f")],
        [call({"n": 1}, "f", id="a", index=0), call({"n": 2}, "f", id="a", index=1)],
        [
            call("{", "f", id="a"),
            call("{", "f", id="b"),
            call('"n":1}', id="a"),
            call('"n":2}', id="b"),
        ],
        [
            call('{"n":', "f", id="a", index=0),
            call("1}", "f", id="a", index=0),
            call('{"n":2}', "f", id="b"),
        ],
    ],
    ids=["same index", "no index", "no id", "same id", "interleaved", "name repeated"],
)
def test_two_calls_stay_two_however_the_server_numbers_them(pieces):
    reply = decode("openai", sse(*pieces, chunk("stop")))
    assert calls_of(reply) == [("f", {"n": 1}), ("f", {"n": 2})]
    assert reply.stop_reason == "tool_use"


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_both_names_for_reasoning_are_read(field):
    reply = decode("openai", sse(chunk(**{field: "hm"}), chunk("stop", content="ok")))
    assert reply.message.blocks[0] == Reasoning("hm")


def _ending(api, ending):
    events = json.loads(json.dumps(EVENTS[api]))
    if api == "openai":
        events[-2]["choices"][0]["finish_reason"] = ["length", "content_filter"][ending]
    elif api == "anthropic":
        events[-2]["delta"]["stop_reason"] = ["max_tokens", "refusal"][ending]
    elif api == "gemini":
        events[-1]["candidates"][0]["finishReason"] = ["MAX_TOKENS", "SAFETY"][ending]
    else:
        details = {"reason": ["max_output_tokens", "content_filter"][ending]}
        events[-1] = {"type": "response.incomplete", "response": {"incomplete_details": details}}
    return sse(*events)


@every_api
@pytest.mark.parametrize(("ending", "reason"), [(0, "max_tokens"), (1, "refusal")])
def test_a_reply_that_was_stopped_holds_no_call(api, ending, reason):
    reply = decode(api, _ending(api, ending))
    assert (reply.stop_reason, reply.message.tool_calls, reply.message.native) == (reason, [], None)


@pytest.mark.parametrize(
    ("api", "data"),
    [
        ("openai", b'data: {"error":{"message":"it broke"}}\n\n'),
        ("openai", b'data: {"error":"it broke"}\n\n'),
        ("openai", b'data: {"choices":[{"error":{"message":"it broke"}}]}\n\n'),
        ("openai", b'error: {"code":500,"message":"it broke"}\n\n'),
        ("anthropic", b'data: {"type":"error","error":{"message":"it broke"}}\n\n'),
        ("openai-responses", b'data: {"type":"error","code":"x","message":"it broke"}\n\n'),
        (
            "openai-responses",
            *sse({"type": "response.failed", "response": {"error": {"message": "it broke"}}}),
        ),
        ("gemini", b'data: {"error":{"code":503,"message":"it broke"}}\n\n'),
        (
            "gemini",
            *sse(gemini_chunk(finishReason="MALFORMED_FUNCTION_CALL", finishMessage="it broke")),
        ),
    ],
)
def test_an_error_inside_a_stream_carries_the_servers_message(api, data):
    with pytest.raises(ModelError, match="it broke"):
        decode(api, [*STREAMS[api][:3], data])


def test_a_blocked_prompt_is_a_refusal_that_says_why():
    reply = decode("gemini", sse({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}))
    assert reply.stop_reason == "refusal"
    assert "PROHIBITED_CONTENT" in reply.message.text


def test_commentary_is_no_part_of_the_final_answer():
    output = [
        {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in [("commentary", "Let me see."), ("final_answer", "{}")]
    ]
    reply = decode(
        "openai-responses", sse({"type": "response.completed", "response": {"output": output}})
    )
    assert reply.message.text == "{}"


def test_a_reply_that_missed_an_enforced_schema_is_discarded_with_its_calls():
    events = json.loads(json.dumps(EVENTS["anthropic"]))
    events[-2]["delta"]["stop_reason"] = "schema_enforcement_failed"
    with pytest.raises(ModelError, match="schema") as raised:
        decode("anthropic", sse(*events))
    assert raised.value.retry


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("CONTINUATION", "max_tokens"),
        ("ESCALATION", "refusal"),
        ("PUP_LIMITED_DISABLED", "refusal"),
        ("MODEL_ARMOR", "refusal"),
    ],
)
def test_an_ending_that_another_try_would_repeat_is_final(given, reason):
    assert decode("gemini", sse(gemini_chunk(finishReason=given))).stop_reason == reason


def test_a_failed_response_is_tried_again_only_if_its_input_was_not_the_cause():
    from openai.types.responses import ResponseError

    retried = set()
    for code in ResponseError.model_fields["code"].annotation.__args__:
        failed = {"type": "response.failed", "response": {"error": {"code": code, "message": "no"}}}
        with pytest.raises(ModelError) as raised:
            decode("openai-responses", sse(failed))
        if raised.value.retry:
            retried.add(code)
    assert retried == {"server_error", "rate_limit_exceeded", "vector_store_timeout"}
