"""What passes from a provider to a member. A server may echo the key; it stops here."""

import os

import msgspec
from msgspec import structs

from mobpack_runtime.messages import Message, Reasoning, ToolCall, Usage
from mobpack_runtime.providers.codec import OWN_ID_PREFIX
from mobpack_runtime.providers.keys import HIDDEN, SHORTEST_KEY, hide
from mobpack_runtime.providers.model import DeltaKind, ModelReply, OnDelta
from mobpack_runtime.providers.thinking import ThinkingStream, part_thinking

_TELLTALE_CHARS = 8
_BYTES_PER_TOKEN = 4


class Relay:
    """One attempt's deltas and reply. With `quiet`, thinking is left out of both."""

    __slots__ = ("_held", "_key", "_on_delta", "_quiet", "_tail", "_telltale", "_thinking")

    def __init__(self, on_delta: OnDelta, key: str, *, quiet: bool) -> None:
        self._on_delta = on_delta
        self._key = key if len(key) >= SHORTEST_KEY else ""
        self._telltale = self._key[:_TELLTALE_CHARS]
        self._quiet = quiet
        self._thinking = ThinkingStream(self._show)
        self._tail = ""  # the end of what has been shown
        self._held = False

    def delta(self, kind: DeltaKind, text: str) -> None:
        if kind == "text":
            self._thinking.feed(text)
        else:
            self._show(kind, text)

    def hold(self) -> None:
        """Show no more, and in the end show the reply's text in place of what was streamed."""
        self._held = True

    def withdraw(self) -> None:
        if self._tail:
            self._on_delta("restart", "")
        self._tail = ""

    def _show(self, kind: DeltaKind, text: str) -> None:
        """A key may come in pieces, so once one seems to begin, the rest waits for the reply."""
        if self._held or (self._quiet and kind == "reasoning"):
            return
        recent = self._tail + text
        if kind == "restart":
            self.withdraw()
        elif self._telltale and self._telltale in recent:
            self._held = True
        else:
            self._tail = recent[-_TELLTALE_CHARS:]
            self._on_delta(kind, text)

    def reply(self, reply: ModelReply, sent_bytes: int) -> ModelReply:
        """Also gives each call an id of its own, and estimates usage that the server left out."""
        blocks = []
        ids = {""}
        for block in part_thinking(reply.message).blocks:
            if type(block) is ToolCall:
                if block.id in ids:
                    block = structs.replace(block, id=OWN_ID_PREFIX + os.urandom(8).hex())
                ids.add(block.id)
            if not (self._quiet and type(block) is Reasoning):
                blocks.append(block)
        message = Message("assistant", tuple(blocks), reply.message.native)
        stored = hide(msgspec.json.encode(message).decode(errors="replace"), self._key)
        if HIDDEN in stored:
            message = msgspec.json.decode(stored, type=Message)
        self._thinking.finish(message.text)
        if self._held:
            self.withdraw()
            self._on_delta("text", message.text)
        usage = reply.usage
        if not (usage.input_tokens or usage.output_tokens):  # or a budget would never run down
            usage = Usage(
                input_tokens=sent_bytes // _BYTES_PER_TOKEN,
                output_tokens=len(stored) // _BYTES_PER_TOKEN,
            )
        return ModelReply(message, usage, reply.stop_reason)
