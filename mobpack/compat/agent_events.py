"""A mob's events as the agent events of Meerkat, whose "run" is our turn."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from mobpack.compat.dialect import Dialect, Json, milliseconds
from mobpack_runtime.state.public_events import EventKind, EventMessage, PublicEvent, WorkFinished


@dataclass
class Speaker:
    identity: str
    role: str
    generation: int
    session_id: str
    heard: list[str] | None = None  # a turn's input, until that is complete
    replies: int = 0
    asking: bool = False
    usage: dict[str, int] = field(default_factory=dict)


class AgentEvent(NamedTuple):
    speaker: Speaker
    timestamp_ms: int
    payload: Json


def arguments_of(call: Mapping[str, Any]) -> Any:
    """As JSON, if the model wrote that."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(call["arguments"])
    return call["arguments"]


class AgentStream:
    """The events of one member, or of all. `open` and `batches` raise MobpackError."""

    id: str

    def __init__(
        self, dialect: Dialect, identity: str | None, session_name: Callable[[str], str] = str
    ) -> None:
        self._call = dialect.call
        self._only = identity
        self._session_name = session_name
        self._speakers: dict[str, Speaker] = {}

    async def open(self, mob_id: str) -> None:
        if self._only is None:
            members = (await self._call("mob/members", mob_id=mob_id))["members"]
        else:
            members = [await self._call("mob/member", mob_id=mob_id, identity=self._only)]
        for member in members:
            self._meet(
                member["identity"], member["profile"], member["generation"], member["session_id"]
            )
        self.id = (await self._call("stream/open", mob_id=mob_id))["stream_id"]

    async def close(self) -> None:
        await self._call("stream/close", stream_id=self.id)

    async def batches(self) -> AsyncIterator[list[AgentEvent]]:
        """A batch may be empty. They end when the mob closes."""
        while not (batch := await self._call("stream/next", stream_id=self.id))["ended"]:
            yield list(self._translate(batch["events"]))

    def _meet(self, identity: str, role: str, generation: int, session_id: str) -> None:
        session_name = self._session_name(session_id)
        self._speakers[identity] = Speaker(identity, role, generation, session_name)

    def _translate(self, events: list[PublicEvent]) -> Iterator[AgentEvent]:
        starting: dict[str, tuple[Speaker, int]] = {}
        for event in events:
            kind = event["kind"]
            identity = kind.get("identity") or kind.get("agent_identity")
            if not isinstance(identity, str) or self._only not in (None, identity):
                continue
            if kind["type"] == "member_spawned":
                self._meet(identity, kind["role"], kind["generation"], kind["session_id"])
            elif kind["type"] == "member_retired":
                self._speakers.pop(identity, None)
            elif speaker := self._speakers.get(identity):
                at = milliseconds(event["timestamp"])
                yield from (
                    AgentEvent(speaker, at, payload) for payload in _payloads(speaker, kind)
                )
                if speaker.heard:
                    starting[identity] = speaker, at
        for speaker, at in starting.values():  # its model may take a while to say anything
            yield from (AgentEvent(speaker, at, payload) for payload in _opening(speaker))


def _opening(speaker: Speaker) -> Iterator[Json]:
    if speaker.heard is not None:
        given = {"kind": "content", "content": "\n\n".join(speaker.heard)}
        speaker.heard = None
        yield {"type": "run_started", "session_id": speaker.session_id, "input": given}
    if not speaker.asking:
        speaker.asking = True
        yield {"type": "turn_started", "turn_number": speaker.replies}


def _payloads(speaker: Speaker, kind: EventKind) -> Iterator[Json]:
    match kind["type"]:
        case "turn_started":
            speaker.heard = []
            speaker.replies = 0
            speaker.usage = {}
        case "usage_recorded":
            for name in "input_tokens", "output_tokens":
                speaker.usage[name] = speaker.usage.get(name, 0) + kind[name]
        case "text_delta":
            yield from _opening(speaker)
            yield {"type": "text_delta", "delta": kind["delta"]}
        case "message":
            yield from _message(speaker, kind["message"])
        case "work_finished":
            yield from _ending(speaker, kind)


def _message(speaker: Speaker, message: EventMessage) -> Iterator[Json]:
    role = message["role"]
    blocks = message["blocks"]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    if role == "user" and speaker.heard is not None:
        speaker.heard.append(text)
    elif role == "tool":
        for result in (block for block in blocks if block["type"] == "tool_result"):
            called = {"id": result["call_id"], "name": result["name"]}
            yield {"type": "tool_result_received", **called, "is_error": "is_error" in result}
    elif role == "assistant":
        yield from _opening(speaker)
        if text:
            yield {"type": "text_complete", "content": text}
        calls = [block for block in blocks if block["type"] == "tool_call"]
        for call in calls:
            called = {"id": call["id"], "name": call["name"]}
            yield {"type": "tool_call_requested", **called, "args": arguments_of(call)}
        speaker.asking = False
        speaker.replies = speaker.replies + 1
        yield {"type": "turn_completed", "stop_reason": "tool_use" if calls else "end_turn"}


def _ending(speaker: Speaker, kind: WorkFinished) -> Iterator[Json]:
    if speaker.heard is not None:
        yield from _opening(speaker)
    if speaker.asking and kind["status"] == "canceled":
        yield {"type": "turn_completed", "stop_reason": "cancelled"}
    speaker.asking = False
    session = {"session_id": speaker.session_id}
    if kind["status"] == "completed":
        usage = {"input_tokens": 0, "output_tokens": 0} | speaker.usage
        yield {"type": "run_completed", **session, "result": kind.get("text", ""), "usage": usage}
    else:
        report = {"class": kind["status"], "message": kind["error"] or kind["status"]}
        yield {"type": "run_failed", **session, "error_report": report}
