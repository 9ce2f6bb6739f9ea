"""Letting a recorded reply out at a pace that a person can follow."""

import asyncio
from collections.abc import Sequence

from mobpack_runtime.limits import models as limits
from mobpack_runtime.messages import Block, Reasoning, Text
from mobpack_runtime.providers.model import OnDelta


async def stream_slowly(reply: Sequence[Block], on_delta: OnDelta, *, replies_in_all: int) -> None:
    shown = [block for block in reply if isinstance(block, Text | Reasoning) and block.text]
    length = sum(len(block.text) for block in shown)
    least, most = limits.REPLAY_REPLY_SECONDS
    seconds = min(max(length / limits.REPLAY_CHARS_PER_SECOND, least), most)
    seconds = min(seconds, limits.REPLAY_WHOLE_SECONDS / replies_in_all)
    if not shown:
        await asyncio.sleep(seconds)
        return
    size = max(round(length * limits.REPLAY_PIECE_SECONDS / seconds), 1)
    for block in shown:
        for start in range(0, len(block.text), size):
            piece = block.text[start : start + size]
            await asyncio.sleep(seconds * len(piece) / length)
            on_delta("text" if type(block) is Text else "reasoning", piece)
