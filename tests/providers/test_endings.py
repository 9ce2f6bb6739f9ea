"""The words with which servers end a reply."""

import pytest

from mobpack_runtime.errors import ModelError
from tests.model_server import chunk, sse
from tests.providers.helpers import decode, gemini_chunk

CUT_OFF = """length LENGTH model_length max_tokens MAX_TOKENS max_output_tokens token_limit
    time_limit model_context_window_exceeded context_length_exceeded incomplete truncated
    repetition pause_turn""".split()  # noqa: SIM905
WHOLE = ["stop", "STOP", "eos", "eos_token", "stop_sequence", "end_turn", "tool_calls", "COMPLETE"]


def chat(word):
    return decode("openai", sse(chunk(content="Half"), chunk(word))).stop_reason


def messages(word):
    ending = {"type": "message_delta", "delta": {"stop_reason": word}}
    return decode("anthropic", sse(ending)).stop_reason


def responses(**response):
    ending = {"type": "response.completed", "response": response}
    return decode("openai-responses", sse(ending)).stop_reason


@pytest.mark.parametrize("word", CUT_OFF)
def test_every_word_for_cut_off_counts_in_every_api(word):
    assert chat(word) == "max_tokens"
    assert decode("gemini", sse(gemini_chunk(finishReason=word))).stop_reason == "max_tokens"
    assert responses(incomplete_details={"reason": word}) == "max_tokens"
    if word != "model_context_window_exceeded":  # which Messages answers by compacting
        assert messages(word) == "max_tokens"


@pytest.mark.parametrize("word", WHOLE)
def test_a_whole_reply_is_whole(word):
    assert chat(word) == messages(word) == "end_turn"


@pytest.mark.parametrize("word", ["content_filter", "sensitive", "SAFETY", "guardrail_intervened"])
def test_a_filtered_reply_is_a_refusal(word):
    assert chat(word) == messages(word) == "refusal"


@pytest.mark.parametrize("word", ["error", "abort", "cancelled", "network_error", "ERROR"])
def test_a_reply_that_the_server_gave_up_is_tried_again(word):
    for ending in chat, messages, lambda word: responses(status=word):
        with pytest.raises(ModelError, match="gave up") as raised:
            ending(word)
        assert raised.value.retry


def test_a_later_stop_does_not_mend_a_reply_that_was_cut_off():
    assert decode("openai", sse(chunk("length"), chunk("stop"))).stop_reason == "max_tokens"


def test_a_gateways_word_does_not_hide_that_of_the_server_behind_it():
    ending = chunk("tool_calls")
    ending["choices"][0]["native_finish_reason"] = "max_output_tokens"
    assert decode("openai", sse(ending)).stop_reason == "max_tokens"


def test_a_completed_response_with_an_incomplete_item_is_cut_off():
    assert responses(output=[{"type": "message", "status": "incomplete"}]) == "max_tokens"
