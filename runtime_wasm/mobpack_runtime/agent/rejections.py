"""Which messages to blame when a provider rejects a request. Each answer lists positions."""

from collections.abc import Sequence

from mobpack_runtime.errors import ModelError
from mobpack_runtime.messages import Message


def is_rejection(error: ModelError) -> bool:
    """Whether the request's content may be the cause. A wrong model or address is not."""
    if error.code == "bad_request":
        return error.facts.get("status") in (None, 0, 400, 415, 422, 451)
    return error.code == "context_overflow"


def unaccepted(context: Sequence[Message]) -> list[int]:
    """The last messages, which no model has answered. Tool calls go with their results."""
    start = len(context)
    while start and context[start - 1].role != "assistant":
        start -= 1
    if start and context[start - 1].tool_calls:
        start -= 1
    return [at for at in range(start, len(context)) if not context[at].is_note]


def doubtful(context: Sequence[Message]) -> list[int]:
    """Older messages that this model may never have accepted.

    A copied transcript holds its rejected prompts, and a new model may take no images.
    """
    return [
        at
        for at, message in enumerate(context[:-1])
        if message.role == "user"
        and not message.is_note
        and (context[at + 1].role != "assistant" or message.has_attachments)
    ]
