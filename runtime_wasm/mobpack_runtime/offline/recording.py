"""A run's model calls as a document, and the model that writes one.

An exchange holds only what its member heard since its last reply, and a prompt is stored once,
so a recording grows in step with the run. It holds no URL, header or key.
"""

import asyncio
from collections.abc import Iterable
from hashlib import sha256
from itertools import takewhile
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta, Struct

from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.limits.models import SETTLING_TICKS
from mobpack_runtime.messages import (
    Block,
    File,
    Image,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from mobpack_runtime.providers.keys import HIDDEN
from mobpack_runtime.providers.model import Model, ModelReply, ModelRequest, OnDelta, StopReason
from mobpack_runtime.team.definition.types import ProviderParams

VERSION = 1

Index = Annotated[int, Meta(ge=0)]


class RecordedError(Struct, frozen=True):
    code: str
    message: str


class Exchange(Struct, kw_only=True, omit_defaults=True):
    """One call. With neither `stop_reason` nor `error`, it was cancelled."""

    member: str
    role: str
    model: str
    # Its start and end, counted among the starts and ends of all the run's calls.
    asked: Index
    answered: Index = 0
    system: Index  # in `Recording.prompts`
    contract: Index  # likewise: the tools on offer and the reply's schema
    heard: list[Block]
    reply: list[Text | Reasoning | ToolCall] = []
    stop_reason: StopReason | None = None
    usage: Usage = Usage()
    error: RecordedError | None = None


class RecordedAnswer(Struct, frozen=True):
    asker: str  # a member, or the id of a step
    question: str
    value: Any


class RecordedDecision(Struct, frozen=True):
    tool: str
    arguments: str  # JSON
    approve: bool
    reason: str = ""


class Recording(Struct, kw_only=True):
    version: int = VERSION
    exchanges: list[Exchange] = []
    prompts: list[str] = []
    answers: list[RecordedAnswer] = []  # that a person gave
    decisions: list[RecordedDecision] = []  # on the calls that needed approval
    team: str = ""  # its name, if that was known
    made_with: str = "0.1.0"  # the version of mobpack, which that one did not write down

    def __post_init__(self) -> None:
        if any(max(e.system, e.contract) >= len(self.prompts) for e in self.exchanges):
            raise ValueError("an exchange names a prompt that is not in `prompts`")

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=2)

    @classmethod
    def from_json(cls, data: bytes | str, name: str = "the recording") -> Self:
        """Raises InputError."""
        try:
            check_version(data, VERSION, name)
            return msgspec.json.decode(data, type=cls)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{name} is not a recording ({error})", code="bad_recording", case="not_a_recording"
            ) from None


class _Versioned(Struct):
    version: int


def check_version(data: bytes | str, newest: int, name: str) -> None:
    """Raises InputError for a newer format, and ValueError for a document with no version."""
    version = msgspec.json.decode(data, type=_Versioned).version
    if version > newest:
        raise InputError(
            f"{name} has format version {version}, and this mobpack reads up to {newest}; "
            "upgrade mobpack",
            code="newer_format",
        )


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in filter(None, secrets):
        text = text.replace(secret, HIDDEN)
    return text


def heard_in(request: ModelRequest) -> list[Block]:
    """What is new since the member's last reply. An image or a file is kept as its hash."""
    new = list(takewhile(lambda message: message.role != "assistant", reversed(request.messages)))
    return [
        type(block)(block.media_type, path=f"sha256:{sha256(block.data.encode()).hexdigest()}")
        if isinstance(block, Image | File)
        else block
        for message in reversed(new)
        if not message.is_note
        for block in message.blocks
        if isinstance(block, Text | Image | File | ToolResult)
    ]


def contract_of(request: ModelRequest) -> str:
    def compact(schema: object) -> str:
        return msgspec.json.encode(schema, order="sorted").decode()

    lines = [
        f"tool {tool.name}: {tool.description}\n  takes {compact(tool.input_schema)}"
        for tool in sorted(request.tools, key=lambda tool: tool.name)
    ]
    if request.output_schema is not None:
        lines.append(f"reply schema: {compact(request.output_schema)}")
    return "\n".join(lines)


async def settle() -> None:
    """Let what the last reply set off run its course, up to its next wait for the outside.

    Replies that come a moment apart race through the runtime, and a replay could not repeat how
    that race went. So recording and replay both let them out one at a time.
    """
    for _ in range(SETTLING_TICKS):
        await asyncio.sleep(0)


class RecordingModel:
    """Passes each call to `inner`, and notes it in `recording`."""

    def __init__(self, inner: Model) -> None:
        self.recording = Recording()
        self._inner = inner
        self._prompts: dict[str, int] = {}
        self._moments = 0
        self._one_at_a_time = asyncio.Lock()

    def check(self, model: str, params: ProviderParams | None = None) -> None:
        self._inner.check(model, params)

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        exchange = Exchange(
            member=request.member,
            role=request.role,
            model=request.model,
            asked=self._now(),
            system=self._index(request.system),
            contract=self._index(contract_of(request)),
            heard=heard_in(request),
        )
        self.recording.exchanges.append(exchange)
        try:
            reply = await self._inner.complete(request, on_delta)
            async with self._one_at_a_time:
                await settle()
        except (ModelError, InputError) as error:
            exchange.error = RecordedError(error.code, str(error))
            raise
        except Exception as error:  # its text is not known to be free of keys
            exchange.error = RecordedError(
                "model_error", f"the model raised {type(error).__name__}"
            )
            raise
        finally:
            exchange.answered = self._now()
        blocks = reply.message.blocks
        exchange.reply = [b for b in blocks if isinstance(b, Text | Reasoning | ToolCall)]
        exchange.stop_reason = reply.stop_reason
        exchange.usage = reply.usage
        return reply

    def _now(self) -> int:
        self._moments += 1
        return self._moments

    def _index(self, prompt: str) -> int:
        if prompt not in self._prompts:
            self._prompts[prompt] = len(self._prompts)
            self.recording.prompts.append(prompt)
        return self._prompts[prompt]
