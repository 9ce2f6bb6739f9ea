"""Answering the tool calls of one reply, each exactly once, whatever interrupts them."""

import asyncio
from typing import NamedTuple

from msgspec import structs

from mobpack_runtime.agent.ports import SessionPorts
from mobpack_runtime.agent.repeats import Attempt
from mobpack_runtime.agent.service import TurnLink, TurnRequest
from mobpack_runtime.agent.session import Session, ToolAnswered, ToolStarted
from mobpack_runtime.agent.tools import (
    CallContext,
    Tool,
    ToolError,
    failed,
    files_for,
    parse_arguments,
    run_tool,
    with_files_committed,
)
from mobpack_runtime.agent.tracing import traced_tool_call
from mobpack_runtime.messages import Message, ToolCall, ToolResult
from mobpack_runtime.store.blobs import keep_blob


class _OutsideCall(NamedTuple):
    position: int
    call: ToolCall
    tool: Tool


class ToolCalls:
    def __init__(
        self, ports: SessionPorts, session: Session, request: TurnRequest, link: TurnLink
    ) -> None:
        self._ports = ports
        self._session = session
        self._request = request
        self._link = link
        self._running = 0

    def _record(self, position: int, call: ToolCall, result: ToolResult) -> None:
        session = self._session
        message = Message("tool", (result,))
        is_watched = result.is_error or session.state.repeats is not None
        attempt = Attempt.of(call, result) if is_watched else None
        session.record(ToolAnswered(position, session.messages.keep(message), attempt))
        self._link.message(message)

    def _fail(self, position: int, call: ToolCall, code: str, message: str) -> None:
        self._record(position, call, failed(call, code, message))

    async def _open(self) -> list[tuple[int, ToolCall]]:
        state = self._session.state
        (reply,) = await self._session.messages.fetch([state.asking])
        return [(at, call) for at, call in enumerate(reply.tool_calls) if not state.answers[at]]

    async def close(self) -> None:
        """Model APIs refuse a conversation in which a call has no result."""
        for position, call in await self._open():
            if position in self._session.state.started:
                result = failed(call, "outcome_unknown", "interrupted; it may have taken effect")
            else:
                result = failed(call, "canceled", "the turn ended before this call ran")
            self._record(position, call, result)

    async def answer(self) -> None:
        """Journaled tools run in order, so that messages keep theirs. The rest run together."""
        toolbox = self._request.toolbox
        state = self._session.state
        allowed = self._link.calls_allowed()
        outside: list[_OutsideCall] = []
        for position, call in await self._open():
            tool = toolbox.tools.get(call.name)
            if position >= allowed:
                spent = "the run has no tool calls left; answer with what you have"
                self._fail(position, call, "budget_exhausted", spent)
            elif position in state.started and not (tool and tool.may_repeat):
                unknown = "the process stopped during this call; check before you repeat it"
                self._fail(position, call, "outcome_unknown", unknown)
            elif tool is None:
                self._fail(position, call, "unknown_tool", "you have no such tool")
            elif call.name not in toolbox.permitted:
                self._fail(position, call, "access_denied", "you may not use this tool")
            elif tool.journaled and not tool.approval:
                await self._run(position, call, tool)
            else:
                outside.append(_OutsideCall(position, call, tool))
        if not outside:
            return
        try:
            async with asyncio.TaskGroup() as group:
                for position, call, tool in outside:
                    group.create_task(self._run_outside(position, call, tool))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            self._link.waiting(False)

    async def _run_outside(self, position: int, call: ToolCall, tool: Tool) -> None:
        if tool.approval and not await self._approved(position, call, tool):
            return
        if self._link.halted():
            return
        weight = 0 if tool.delegates else 1  # waiting for another member is not work
        self._running += weight
        self._link.waiting(not self._running)
        try:
            self._session.record(ToolStarted(position))
            await self._ports.journal.sync()
            await self._run(position, call, tool)
        finally:
            self._running -= weight
            self._link.waiting(not self._running)

    async def _approved(self, position: int, call: ToolCall, tool: Tool) -> bool:
        try:
            parse_arguments(tool, call)  # nobody should be asked about a call that cannot run
        except ToolError as error:
            self._fail(position, call, error.code, str(error))
            return False
        self._link.waiting(not self._running)
        refusal = await self._link.approval(self._key(position), call)
        if refusal is not None:
            self._fail(position, call, "denied", f"a person said no. {refusal}".strip())
        return refusal is None

    def _key(self, position: int) -> str:
        return f"{self._request.session_id}.{self._session.state.asking}.{position}"

    async def _run(self, position: int, call: ToolCall, tool: Tool) -> None:
        ports = self._ports
        request = self._request
        state = self._session.state
        context = CallContext(
            key=self._key(position),
            mob_id=ports.mob_id,
            identity=state.identity,
            permitted=request.toolbox.permitted,
            place=(state.asking, position),
            files=files_for(tool, request.files),
        )
        running = run_tool(tool, call, context)
        if ports.tracer is not None:
            running = traced_tool_call(ports.tracer, request, call, running)
        result = await running
        limit = request.limits.max_tool_result_chars
        size = len(result.content)
        if size > limit:
            reference = await keep_blob(ports.blobs, result.content.encode())
            rest = f"\n[cut after {limit} of {size} characters; the whole is {reference}]"
            result = structs.replace(result, content=result.content[:limit] + rest)
        self._record(position, call, await with_files_committed(result, call, context))
