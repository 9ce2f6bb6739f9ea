"""A turn on a member host, and its line back to the controller.

It outlives the controller process that asked for it. When another asks for the same turn, the turn
carries on and puts its open questions to that one.
"""

import asyncio
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, Literal

import msgspec
from msgspec import Struct

from mobpack.hosts import protocol
from mobpack.hosts.peer import Peer
from mobpack.hosts.run_files import FetchedFiles
from mobpack_runtime.agent.service import TurnRequest, TurnStatus
from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.limits import hosts as limits
from mobpack_runtime.messages import Message, ToolCall, ToolResult, Usage
from mobpack_runtime.providers.model import DeltaKind
from mobpack_runtime.store.journal import decode, encode


class _Progress(Struct, array_like=True):
    """Stored with the session's own events, so that a restart repeats and loses nothing."""

    turn: int
    heard: int = 0
    reported: int = 0
    unreported: list[protocol.Charge] = []


_PROGRESS = msgspec.json.Decoder(_Progress)


class HostedTurn:
    def __init__(self, mob: MobContext, call: protocol.RunTurn, peer: Peer) -> None:
        self._mob = mob
        self._journal = mob.log.journal
        self._key = f"{mob.log.prefix}turn/{call.session.id}"
        self._progress = _Progress(call.turn)
        self._standing = call.standing
        self._is_fresh = False  # `_standing` came with the turn, so there is no need to ask
        self._interrupted: TurnStatus | None = None
        self._questions: set[asyncio.Task[Any]] = set()
        self._live: list[tuple[DeltaKind | Literal["message"], str | Message]] = []
        self._live_timer: asyncio.TimerHandle | None = None
        self._waiting = False
        self._permitted: Collection[str] = ()
        self.call = call
        self.peer = peer
        self.task: asyncio.Task[protocol.Outcome]

    def take_over(self, call: protocol.RunTurn, peer: Peer) -> None:
        self.call = call
        self.peer = peer
        for question in self._questions:
            question.cancel()
        self._send_live(always=True)

    async def interrupt(self, status: TurnStatus) -> None:
        self._interrupted = status
        await self._mob.sessions.interrupt(self.call.session.id, str(self.call.turn))

    async def run(self, own_tools: Sequence[Tool]) -> protocol.Outcome:
        """Raises MobpackError."""
        call = self.call
        inputs = self.call.standing.inputs
        stored = await self._journal.store.get(self._key)
        progress = decode(_PROGRESS, stored, self._key) if stored else _Progress(0)
        if progress.turn > call.turn:
            raise MobpackError("a later turn has begun", code="stale_fence_token")
        if progress.turn == call.turn:
            self._progress = progress
        else:
            self._is_fresh = True
            self._progress.heard = len(inputs)
        request = TurnRequest(
            session_id=call.session.id,
            turn_id=str(call.turn),
            inputs=inputs,
            system=call.system,
            toolbox=call.policy.apply([*map(self._proxy, call.shared_tools), *own_tools]),
            model=call.model,
            output_schema=call.output_schema,
            max_output_tokens=call.max_output_tokens,
            compaction=call.compaction,
            limits=call.limits,
            fresh=call.fresh,
            files=cache(self._files) if call.serves_files else None,
            owes_answer=call.owes_answer,
            answering_tools=call.answering_tools,
        )
        self._permitted = request.toolbox.permitted
        try:
            result = await self._mob.sessions.run_turn(request, self)
            await self._journal.sync()
        finally:
            self._send_live()
        reply = result.reply and protocol.unnumbered(result.reply)
        return protocol.Outcome(result.status, reply, result.error, self._spent())

    def _files(self) -> FetchedFiles:
        return FetchedFiles(self._mob.files.contents, self._ask, self.call.files_of)

    def _spent(self) -> protocol.Spent:
        return protocol.Spent(self._progress.reported, list(self._progress.unreported))

    def _save(self) -> None:
        self._journal.put(self._key, encode(self._progress))

    async def _ask(self, kind: type[protocol.InTurn], answer: Any, *fields: object) -> Any:
        """Waits for a controller that is away, until the host lets go of the turn."""
        await self._journal.sync()
        while True:
            self._send_live()
            spent = self._spent()
            call: Any = kind(self.call.session.id, self.call.turn, spent, *fields)
            question = asyncio.ensure_future(self.peer.ask(call, answer, float("inf")))
            self._questions.add(question)
            try:
                await asyncio.wait([question])
            finally:
                self._questions.discard(question)
                question.cancel()
            if question.cancelled():
                continue
            if question.exception() is not None:
                await asyncio.sleep(limits.PROBE_SECONDS)
                continue
            done = spent.first + len(spent.charges) - self._progress.reported
            if done > 0:
                del self._progress.unreported[:done]
                self._progress.reported += done
            return question.result()

    def _proxy(self, shared: protocol.SharedTool) -> Tool:
        """The controller runs it at most once for each key, so it is safe to repeat."""
        spec = shared.spec

        async def run(arguments: msgspec.Raw, context: CallContext) -> str:
            call = ToolCall("", spec.name, bytes(arguments).decode())
            result: ToolResult = await self._ask(
                protocol.UseTool, ToolResult, context.key, call, sorted(context.permitted)
            )
            if result.is_error:
                failure = msgspec.json.decode(result.content, type=dict[str, str])
                raise ToolError(failure["message"], code=failure["error"])
            return result.content

        return Tool(
            spec.name,
            spec.description,
            spec.input_schema,
            run,
            read_only=shared.read_only,
            idempotent=True,
            approval=shared.approval,
            journaled=not shared.delegates,
            delegates=shared.delegates,
            arguments_type=msgspec.Raw,
        )

    # TurnLink

    async def boundary(self, listening: bool) -> Sequence[Message]:
        if self._is_fresh:  # the session has just heard the inputs, in this same commit
            self._is_fresh = False
            self._save()
            return ()
        if self._interrupted:
            return ()
        self._standing = await self._ask(
            protocol.Boundary, protocol.Standing, self._progress.heard, listening
        )
        inputs: list[Message] = self._standing.inputs
        if inputs:
            self._progress.heard += len(inputs)
            self._save()
        return inputs

    def halted(self) -> TurnStatus | None:
        return self._interrupted or self._standing.halted

    admit_call = halted

    def tool_calls_left(self) -> int:
        return self._standing.tool_calls_left

    def spend(self, usage: Usage, calls: Sequence[ToolCall]) -> None:
        names = [call.name if call.name in self._permitted else "" for call in calls]
        self._progress.unreported.append(protocol.Charge(usage, names))
        self._save()

    def calls_allowed(self) -> int:
        return 0 if self._progress.unreported else self._standing.calls_allowed

    async def approval(self, key: str, call: ToolCall) -> str | None:
        refusal: str | None = await self._ask(protocol.AskApproval, str | None, key, call)
        return refusal

    def waiting(self, is_waiting: bool) -> None:
        if is_waiting != self._waiting:
            self._waiting = is_waiting
            self._send_live(always=True)

    def delta(self, kind: DeltaKind, text: str) -> None:
        self._show(kind, text)

    def message(self, message: Message) -> None:
        self._show("message", protocol.unnumbered(message))

    def _show(self, kind: DeltaKind | Literal["message"], item: str | Message) -> None:
        self._live.append((kind, item))
        if self._live_timer is None:
            loop = asyncio.get_running_loop()
            self._live_timer = loop.call_later(limits.LIVE_SECONDS, self._send_live)

    def _send_live(self, always: bool = False) -> None:
        if self._live_timer is not None:
            self._live_timer.cancel()
            self._live_timer = None
        if self._live or always:
            items = self._live
            self._live = []
            self.peer.tell(
                protocol.Live(self.call.session.id, self.call.turn, items, self._waiting)
            )
