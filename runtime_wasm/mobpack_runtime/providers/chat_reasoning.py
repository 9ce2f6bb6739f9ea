"""The reasoning that goes back to DeepSeek and OpenRouter. It is imported once there is some."""

from typing import Any

from mobpack_runtime.messages import Reasoning
from mobpack_runtime.providers.codec import Json
from mobpack_runtime.providers.model import ModelRequest

# The field that holds the text of each kind of OpenRouter's `reasoning_details`.
_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}


def settle_reasoning(history: list[Json], request: ModelRequest) -> None:
    """With tools, DeepSeek demands `reasoning_content` on every reply. Without, it has no use."""
    replies = [reply for reply in history if reply["role"] == "assistant"]
    messages = [message for message in request.messages if message.role == "assistant"]
    for reply, message in zip(replies, messages, strict=True):
        if request.tools:
            thoughts = [block.text for block in message.blocks if type(block) is Reasoning]
            reply.setdefault("reasoning_content", "".join(thoughts))
        elif "tool_calls" not in reply:
            reply.pop("reasoning_content", None)


def merged_details(pieces: list[Any]) -> list[Any]:
    """A text or summary is streamed in pieces, and must go back whole. A signature ends one."""
    details: list[Any] = []
    texts: list[str] = []  # of the last detail, while more may follow
    for piece in pieces:
        field = _DETAIL_TEXT.get(str(piece.get("type"))) if isinstance(piece, dict) else None
        last = details[-1] if texts else {}
        if field and last.get("type") == piece["type"] and not last.get("signature"):
            last |= {key: value for key, value in piece.items() if value and not last.get(key)}
        else:
            _close_detail(details, texts)
            details.append(dict(piece) if field else piece)
        if field:
            texts.append(str(piece.get(field) or ""))
    _close_detail(details, texts)
    return details


def _close_detail(details: list[Any], texts: list[str]) -> None:
    if len(texts) > 1:
        details[-1][_DETAIL_TEXT[details[-1]["type"]]] = "".join(texts)
    texts.clear()
