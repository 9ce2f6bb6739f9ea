"""When to summarise a conversation, where to cut it, and how to ask for the summary."""

from collections.abc import Awaitable, Callable, Iterator, Sequence

from mobpack_runtime.agent.rejections import is_rejection
from mobpack_runtime.agent.session import SessionState
from mobpack_runtime.errors import ModelError
from mobpack_runtime.limits.runs import (
    COMPACT_KEEP_TURNS,
    COMPACT_SPACING_TURNS,
    COMPACT_THRESHOLD_TOKENS,
)
from mobpack_runtime.messages import Message, Text, ToolCall, ToolResult
from mobpack_runtime.providers.model import ModelReply
from mobpack_runtime.team.definition.defaults import Compaction

INSTRUCTIONS = (
    "You shorten a conversation so that its assistant can carry on without it. Keep the task and "
    "its constraints, decisions and their reasons, facts learnt from tools, exact names, numbers "
    "and ids, and whatever is still open. Answer with the summary alone."
)
SUMMARY_HEADING = "[Summary of the earlier conversation]\n"

# A turn with this many replies is treated as several, so that one long turn can be compacted.
_REPLIES_IN_A_LONG_TURN = 16
_SHORTEST_PIECE_CHARS = 64


def is_due(state: SessionState, settings: Compaction) -> bool:
    if state.tokens <= (settings.auto_compact_threshold or COMPACT_THRESHOLD_TOKENS):
        return False
    spacing = settings.min_turns_between_compactions or COMPACT_SPACING_TURNS
    return (
        state.turns_since_compaction is None
        or state.turns_since_compaction >= spacing
        or state.replies_since_compaction >= _REPLIES_IN_A_LONG_TURN
    )


def find_cut(
    state: SessionState, context: Sequence[Message], settings: Compaction, *, overflowed: bool
) -> int:
    """How many leading messages to summarise, or 0. No tool result ever follows the cut."""
    keep = 1 if overflowed else settings.recent_turn_budget or COMPACT_KEEP_TURNS
    cut = state.turn_starts[-keep] if len(state.turn_starts) >= keep else 0
    replies = [at for at in range(cut, len(context)) if context[at].role == "assistant"]
    if len(replies) >= (2 if overflowed else _REPLIES_IN_A_LONG_TURN):
        cut = replies[-keep] if len(replies) >= keep else cut
    return cut if cut > 1 else 0


def _lines(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        for block in message.blocks:
            match block:
                case Text(text):
                    yield f"{message.role}: {text}"
                case ToolCall(_, name, arguments):
                    yield f"assistant calls {name}: {arguments}"
                case ToolResult(_, name, content):
                    yield f"{name} returns: {content}"


async def summarise(
    messages: Sequence[Message], shorten: Callable[[str], Awaitable[ModelReply]]
) -> Message | None:
    """None unless all of the messages went into a whole summary. Raises MobpackError.

    They go as plain prose, which any model takes. Prose that is too long goes in pieces, each
    after the summary of those before it.
    """
    prose = "\n\n".join(_lines(messages))
    piece_chars = len(prose)
    summary = ""
    done = 0
    while done < len(prose):
        end = _piece_end(prose, done, piece_chars)
        piece = prose[done:end]
        try:
            reply = await shorten(f"{summary}\n\n{piece}" if summary else piece)
        except ModelError as error:
            if not is_rejection(error):
                raise
            piece_chars = len(piece) // 2
            if error.code != "context_overflow" or piece_chars < _SHORTEST_PIECE_CHARS:
                return None
            continue
        if reply.stop_reason != "end_turn" or not reply.message.text.strip():
            return None
        summary = SUMMARY_HEADING + reply.message.text
        done = end
    return Message.user(summary) if summary else None


def _piece_end(prose: str, start: int, most: int) -> int:
    """Between two paragraphs if that can be, or else between two words."""
    end = start + most
    if end >= len(prose):
        return len(prose)
    for gap in "\n\n", " ":
        found = prose.rfind(gap, start + most // 2, end)
        if found >= 0:
            return found + len(gap)
    return end
