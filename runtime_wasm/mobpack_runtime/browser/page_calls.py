"""Tools and a model that the page supplies as JavaScript functions."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from itertools import count
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.countdown import time_limit
from mobpack_runtime.errors import MobpackError, ModelError
from mobpack_runtime.limits.runs import Amount, Dollars
from mobpack_runtime.limits.web import MAX_PAGE_REPLY_CHARS, PAGE_CALL_SECONDS
from mobpack_runtime.messages import Block, Message, Reasoning, Text, ToolCall, Usage
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta
from mobpack_runtime.providers.thinking import ThinkingStream, part_thinking
from mobpack_runtime.store.journal import encode

_BYTES_PER_TOKEN = 4


class PageCalls:
    """The page answers with any number of `part`s, each JSON, and then `end` or `error`."""

    def __init__(self, post: Callable[[str, int, str], None]) -> None:
        self._post = post
        self._numbers = count(1)
        self._answers: dict[int, asyncio.Queue[tuple[str, str]]] = {}

    def receive(self, kind: str, number: int, text: str) -> None:
        if number in self._answers:
            self._answers[number].put_nowait((kind, text))

    async def parts(
        self, function: str, params: bytes, fault: type[MobpackError]
    ) -> AsyncGenerator[str, None]:
        """Raises `fault` if the function throws, goes quiet or says too much."""
        number = next(self._numbers)
        answers: asyncio.Queue[tuple[str, str]] = asyncio.Queue()
        self._answers[number] = answers
        size = 0
        self._post(function, number, params.decode())
        try:
            while True:
                async with time_limit(PAGE_CALL_SECONDS):
                    kind, text = await answers.get()
                if kind == "error":
                    raise fault(f"the page's {function} failed: {text}")
                if kind == "end":
                    return
                size += len(text)
                if size > MAX_PAGE_REPLY_CHARS:
                    raise fault(
                        f"the page's {function} gave over {MAX_PAGE_REPLY_CHARS} characters"
                    )
                yield text
        except TimeoutError:
            raise fault(f"the page's {function} said nothing for {PAGE_CALL_SECONDS:g} s") from None
        finally:
            del self._answers[number]
            self._post("abort", number, "")


class PageTool(Struct, rename="camel", forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}$")]  # what model APIs accept
    description: str
    input_schema: dict[str, Any] = msgspec.field(default_factory=lambda: {"type": "object"})
    read_only: bool = False
    idempotent: bool = False

    def bind(self, calls: PageCalls) -> Tool:
        async def run(arguments: dict[str, Any], call: CallContext) -> object:
            params = {
                "name": self.name,
                "args": arguments,
                "identity": call.identity,
                "key": call.key,
            }
            (value,) = [part async for part in calls.parts("tool", encode(params), ToolError)]
            return msgspec.json.decode(value)

        return Tool(
            name=self.name,
            description=self.description,
            input_schema=self.input_schema,
            run=run,
            read_only=self.read_only,
            idempotent=self.idempotent,
        )


class _Call(Struct):
    name: str
    arguments: dict[str, Any] = {}


class _Usage(Struct, rename="camel"):
    input_tokens: Amount = 0
    output_tokens: Amount = 0
    cost_usd: Dollars | None = None


class _Part(Struct, rename="camel", forbid_unknown_fields=True):
    text: str = ""
    reasoning: str = ""
    tool_calls: list[_Call] = []
    usage: _Usage | None = None


async def ask_page(calls: PageCalls, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
    """Raises ModelError."""
    asked = encode(
        {
            "member": request.member,
            "role": request.role,
            "system": request.system,
            "messages": [{"role": m.role, "blocks": m.blocks} for m in request.messages],
            "tools": request.tools if request.may_call_tools else (),
            "output_schema": request.output_schema,
        }
    )
    parts: list[_Part] = []
    shown = ThinkingStream(on_delta)
    async with aclosing(calls.parts("model", asked, ModelError)) as stream:
        async for raw in stream:
            try:
                value = msgspec.json.decode(raw, type=str | _Part)
            except msgspec.DecodeError as error:
                raise ModelError(f"the page's model gave no text or reply part: {error}") from None
            part = _Part(text=value) if isinstance(value, str) else value
            parts.append(part)
            if part.reasoning:
                on_delta("reasoning", part.reasoning)
            if part.text:
                shown.feed(part.text)
    reply = _join(parts, len(asked))
    shown.finish(reply.message.text)
    return reply


def _join(parts: list[_Part], asked_bytes: int) -> ModelReply:
    blocks: list[Block] = []
    if reasoning := "".join(part.reasoning for part in parts):
        blocks.append(Reasoning(reasoning))
    if text := "".join(part.text for part in parts):
        blocks.append(Text(text))
    tool_calls = [
        ToolCall(f"call_{os.urandom(8).hex()}", call.name, encode(call.arguments).decode())
        for part in parts
        for call in part.tool_calls
    ]
    if not text and not tool_calls:
        raise ModelError("the page's model gave an empty reply", code="empty_reply")
    message = part_thinking(Message("assistant", (*blocks, *tool_calls)))
    # A budget must run down even if the page counts nothing.
    usage = Usage(
        input_tokens=asked_bytes // _BYTES_PER_TOKEN,
        output_tokens=len(encode(message)) // _BYTES_PER_TOKEN,
    )
    for part in parts:
        if part.usage is not None:
            usage = Usage(
                input_tokens=part.usage.input_tokens,
                output_tokens=part.usage.output_tokens,
                cost_usd=part.usage.cost_usd,
            )
    return ModelReply(message, usage, "tool_use" if tool_calls else "end_turn")
