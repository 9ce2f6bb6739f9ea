"""One turn: call the model, run its tools, and go round until it answers.

The loop keeps no state of its own. It reads where it stands from the session, so a turn that is
run again after a crash carries on from the last commit.
"""

import asyncio
from collections.abc import Sequence

from mobpack_runtime.agent import notes
from mobpack_runtime.agent.calls import ToolCalls
from mobpack_runtime.agent.ports import SessionPorts
from mobpack_runtime.agent.repeats import Repeats
from mobpack_runtime.agent.replies import schema_mismatch
from mobpack_runtime.agent.requesting import HaltedError, Requester
from mobpack_runtime.agent.service import TurnLink, TurnRequest, TurnResult, TurnStatus
from mobpack_runtime.agent.session import (
    Heard,
    Noted,
    Replied,
    Session,
    TurnBegan,
    TurnEnded,
    Warned,
)
from mobpack_runtime.agent.tools import is_being_cancelled
from mobpack_runtime.errors import MobpackError, ModelError, StoreError
from mobpack_runtime.limits.runs import REPEATS_AFTER_WARNING
from mobpack_runtime.messages import Message, ToolResult

_COMPLETED = TurnResult("completed")


class Turn:
    __slots__ = ("_is_interrupted", "_link", "_ports", "_session", "_task", "request")

    def __init__(
        self, ports: SessionPorts, session: Session, request: TurnRequest, link: TurnLink
    ) -> None:
        self._ports = ports
        self._session = session
        self.request = request
        self._link = link
        self._task: asyncio.Task[object] | None = None  # while it can be interrupted
        self._is_interrupted = False

    def interrupt(self) -> None:
        """Call this from another task. It is `asyncio.timeout` by hand, at a fifth of its cost."""
        if self._task is not None and not self._is_interrupted:
            self._is_interrupted = True
            self._task.cancel()

    async def run(self) -> TurnResult:
        """Raises StoreError."""
        session = self._session
        state = session.state
        turn_id = self.request.turn_id
        if state.ended is None or state.ended.turn != turn_id:
            if state.turn != turn_id:
                if state.asking:
                    await self._calls().close()
                await self._begin()
            outcome = await self._attempt()
            if state.asking:
                await self._calls().close()
            # Words before a tool call are no answer, and silence must not replace an earlier one.
            is_silent = outcome.status == "completed" and state.last_word != state.context[-1]
            reply = 0 if is_silent else state.last_word
            session.record(
                TurnEnded(
                    turn_id, reply, status=outcome.status, error=outcome.error, code=outcome.code
                )
            )
        ended = state.ended
        assert ended is not None
        message = (await session.messages.fetch([ended.reply]))[0] if ended.reply else None
        return TurnResult(ended.status, message, ended.error, ended.code)

    async def _begin(self) -> None:
        session = self._session
        request = self.request
        if request.fresh:
            session.last_context = []
        elif ending := self._unfinished_ending():
            if await self._take_up_unfinished():
                return
            # Providers join user messages that follow each other, so two would read as one.
            session.record(Noted(session.messages.keep(notes.withdrawn(ending))))
        session.record(TurnBegan(request.turn_id, request.fresh))
        self._hear(request.inputs)

    def _unfinished_ending(self) -> TurnStatus | None:
        """How the turn before this one ended, unless it completed."""
        state = self._session.state
        if state.turn is not None:  # the mob gave up waiting for its end
            return "canceled"
        if state.ended is None or state.ended.status == "completed":
            return None
        return state.ended.status

    async def _take_up_unfinished(self) -> bool:
        """If this turn asks the same as that one, whose request the model then sees only once."""
        session = self._session
        state = session.state
        if len(self.request.inputs) != 1 or not state.turn_starts:
            return False
        earlier = state.context[state.turn_starts[-1] :]
        if not earlier:
            return False
        first, last = await session.messages.fetch([earlier[0], earlier[-1]])
        asked, note = notes.request_and_note(self.request.inputs[0])
        if notes.request_and_note(first)[0] != asked:
            return False
        session.record(TurnBegan(self.request.turn_id, repeats_request=True))
        if last.role != "user":
            session.record(Noted(session.messages.keep(note)))
        return True

    def _calls(self) -> ToolCalls:
        return ToolCalls(self._ports, self._session, self.request, self._link)

    async def _attempt(self) -> TurnResult:
        task = self._task = asyncio.current_task()
        try:
            try:
                await self._converse()
            finally:
                self._task = None
                if self._is_interrupted and task is not None:
                    task.uncancel()
        except HaltedError as halt:
            return TurnResult(halt.status)
        except StoreError:
            raise
        except MobpackError as error:
            return TurnResult("failed", error=str(error), code=error.code)
        except (Exception, asyncio.CancelledError) as error:  # a caller's model may raise anything
            if is_being_cancelled(error):
                raise
            if not self._is_interrupted:
                return TurnResult("failed", error=f"the model raised {error!r}")
            return TurnResult(self._link.halted() or "canceled")
        return _COMPLETED

    async def _converse(self) -> None:
        session = self._session
        state = session.state
        link = self._link
        requester = Requester(self._ports, session, self.request, link)
        while True:
            if joining := await link.boundary(not state.asking):
                self._hear(joining)
            if status := link.halted():
                raise HaltedError(status)
            if state.asking:
                await self._calls().answer()
                continue
            if state.repeats is not None:
                self._check_repeats(state.repeats)
            may_call_tools = link.tool_calls_left() > 0
            reply = await requester.ask(may_call_tools)
            message = reply.message
            calls = message.tool_calls
            text = message.text
            link.spend(reply.usage, calls)
            tokens = reply.usage.input_tokens + reply.usage.output_tokens
            session.record(Replied(session.messages.keep(message), tokens, bool(text), len(calls)))
            link.message(message)
            if calls:
                if may_call_tools:
                    continue
                await self._calls().answer()  # with a refusal each
                raise HaltedError("budget_exhausted")
            if reply.stop_reason == "max_tokens":
                raise ModelError(
                    "the reply was cut off at the output limit; raise the profile's "
                    "provider_params.max_output_tokens or ask for less"
                )
            if reply.stop_reason == "refusal":
                requester.leave_out_refused(message)
                raise ModelError(f"the model refused: {text[:300]}")
            if self._is_final(text):
                return

    def _check_repeats(self, repeats: Repeats) -> None:
        """Raises ModelError."""
        suspect = repeats.suspect
        if suspect is None:
            return
        failures = repeats.failures[suspect.call]
        warned_at = repeats.warned_at.get(suspect.call)
        if warned_at is None:
            note = self._session.messages.keep(notes.repeating(suspect.tool, failures))
            self._session.record(Warned(note, suspect.call))
        elif failures >= warned_at + REPEATS_AFTER_WARNING:
            raise ModelError(
                f"the model made the same failing call to '{suspect.tool}' {failures} times, "
                "though it was told to stop (tool_loop)",
                code="tool_loop",
                tool=suspect.tool,
            )

    def _is_final(self, text: str) -> bool:
        """If not, the model has been told why. Raises ModelError."""
        schema = self.request.output_schema
        if schema is not None and (problem := schema_mismatch(text, schema)):
            error = ModelError(f"the reply does not fit its schema: {problem}")
            repair = (
                f"That does not fit the required JSON schema: {problem}\nSend only the JSON again."
            )
        elif self.request.owes_answer and not text.strip() and not self._answered_by_tool():
            error = ModelError("the model's reply held no answer", code="empty_reply")
            repair = "Your reply held no answer. Give your answer now, outside any thinking."
        else:
            return True
        if self._session.state.repairs >= self.request.limits.schema_repairs:
            raise error
        self._hear([Message.user(repair)], repair=True)
        return False

    def _answered_by_tool(self) -> bool:
        session = self._session
        return any(
            type(block) is ToolResult
            and block.name in self.request.answering_tools
            and not block.is_error
            for message in session.last_context[session.turn_start :]
            for block in message.blocks
        )

    def _hear(self, messages: Sequence[Message], *, repair: bool = False) -> None:
        for message in messages:
            self._session.record(Heard(self._session.messages.number(message), repair))
            self._link.message(message)
