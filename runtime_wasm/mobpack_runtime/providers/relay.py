"""What passes from a provider to a member. A server may echo the key; it stops here."""

import os
import re

import msgspec
from msgspec import structs

from mobpack_runtime.messages import Message, Reasoning, ToolCall, Usage
from mobpack_runtime.providers.codec import OWN_ID_PREFIX
from mobpack_runtime.providers.model import DeltaKind, ModelReply, OnDelta

HIDDEN = "[key hidden]"
# Local servers are given keys like "ollama", and a reply may well use such a word.
SHORTEST_KEY = 12

_TELLTALE_CHARS = 8
_BYTES_PER_TOKEN = 4


def hide(text: str, secret: str) -> str:
    """For errors, which lose even a short secret where it stands as a word."""
    if len(secret) >= SHORTEST_KEY:
        return text.replace(secret, HIDDEN)
    return re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text) if secret else text


class Relay:
    """One call's deltas and reply. With `quiet`, thinking is left out of both."""

    __slots__ = ("_held", "_key", "_on_delta", "_quiet", "_tail", "_telltale")

    def __init__(self, on_delta: OnDelta, key: str, *, quiet: bool) -> None:
        self._on_delta = on_delta
        self._key = key if len(key) >= SHORTEST_KEY else ""
        self._telltale = self._key[:_TELLTALE_CHARS]
        self._quiet = quiet
        self._tail = ""  # the end of what has been shown
        self._held = False

    def delta(self, kind: DeltaKind, text: str) -> None:
        """A key may come in pieces, so once one seems to begin, the rest waits for the reply."""
        if self._held or (self._quiet and kind == "reasoning"):
            return
        recent = self._tail + text
        if self._telltale and self._telltale in recent:
            self._held = True
        else:
            self._tail = recent[-_TELLTALE_CHARS:]
            self._on_delta(kind, text)

    def restart(self) -> None:
        if self._tail:
            self._on_delta("restart", "")
        self._tail, self._held = "", False

    def reply(self, reply: ModelReply, sent_bytes: int) -> ModelReply:
        """Also gives each call an id of its own, and estimates usage that the server left out."""
        blocks, ids = [], {""}
        for block in reply.message.blocks:
            if type(block) is ToolCall:
                if block.id in ids:
                    block = structs.replace(block, id=OWN_ID_PREFIX + os.urandom(8).hex())
                ids.add(block.id)
            if not (self._quiet and type(block) is Reasoning):
                blocks.append(block)
        message = Message("assistant", tuple(blocks), reply.message.native)
        stored = msgspec.json.encode(message)
        if self._key and (key := msgspec.json.encode(self._key)[1:-1]) in stored:
            message = msgspec.json.decode(stored.replace(key, HIDDEN.encode()), type=Message)
        if self._held:
            self.restart()
            self._on_delta("text", message.text)
        usage = reply.usage
        if not (usage.input_tokens or usage.output_tokens):  # or a budget would never run down
            usage = Usage(sent_bytes // _BYTES_PER_TOKEN, len(stored) // _BYTES_PER_TOKEN)
        return ModelReply(message, usage, reply.stop_reason)
