"""From the replies that a run has recorded to its steps' outputs."""

from collections.abc import Mapping
from typing import Any

from mobpack_runtime.agent.replies import parse_json_reply
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import RunState, StepState
from mobpack_runtime.store.messages import MessageLog


async def reply_texts(
    run: RunState, messages: MessageLog, known: Mapping[int, str] | None = None
) -> dict[int, str]:
    """By message number, where 0 stands for no reply. Those that are `known` are not read again."""
    texts = {0: "", **(known or {})}
    replies = [reply for step in run.steps.values() for reply in step.replies.values()]
    for step in run.steps.values():
        if step.items is not None:
            replies += step.items.replies.values()
    numbers = [number for number in (*replies, run.last_word) if number not in texts]
    found = await messages.fetch(numbers)
    return texts | {number: reply.text for number, reply in zip(numbers, found, strict=True)}


def step_output(step: StepState, ended: ev.StepCompleted, texts: Mapping[int, str]) -> Any:
    if (items := step.items) is not None:
        in_order = [texts[items.replies[index]] for index in range(items.begun.count)]
        outputs = list(map(parse_json_reply, in_order)) if ended.is_json else in_order
        return outputs if ended.shape == "items" else outputs[0]
    values = {
        identity: parse_json_reply(texts[reply]) if ended.is_json else texts[reply]
        for identity, reply in step.replies.items()
    }
    if ended.shape == "list":
        return [{"target": identity, "output": value} for identity, value in values.items()]
    if ended.shape == "bare":
        return next(iter(values.values()))
    return dict(sorted(values.items()))
