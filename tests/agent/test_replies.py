import json
import random

import pytest

from mobpack_runtime.agent.replies import parse_json_reply, schema_mismatch


def fenced(text):
    return f"```json\n{text}\n```"


@pytest.mark.parametrize(
    "text",
    [
        fenced('{"a": 1}') + '\n{"a": true}',
        fenced('{"a": 1}') + '\n{"a": 2,}',
        '{"a": 2}\n' + fenced('{"a": 1}'),
        fenced("[1]") + " or rather [1, 2].",
        fenced("true") + "\nfalse",
        fenced("1") + "\n" + fenced("2"),
    ],
)
def test_a_second_value_is_a_rival(text):
    assert "more than one" in schema_mismatch(text, {})


@pytest.mark.parametrize(
    "text",
    [
        fenced('{"a": 1, "b": 2}') + '\nThat is {"b":2,"a":1}.',
        "As in [1] and {x}, with 3 doubts:\n" + fenced('{"a": 1}') + "\n```sh\nls\n```",
        json.dumps({"code": fenced('{"a": 2}')}),
    ],
)
def test_words_and_copies_are_no_rivals(text):
    assert schema_mismatch(text, {}) == ""


def test_a_reply_is_accepted_only_if_all_its_candidates_agree():
    rng = random.Random(1)
    values = [{"a": 1}, {"a": True}, {"a": {"a": 1}}, {"a": '} {"'}]
    for _ in range(500):
        texts = [json.dumps(value) for value in rng.choices(values, k=rng.randint(1, 3))]
        parts = [fenced(texts[0]), *(rng.choice([fenced(t), f"So {t}."]) for t in texts[1:])]
        rng.shuffle(parts)
        reply = "\n".join(parts)
        assert (schema_mismatch(reply, {}) == "") == (len(set(texts)) == 1), reply
        assert json.dumps(parse_json_reply(reply)) in texts
