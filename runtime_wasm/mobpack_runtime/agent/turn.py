"""One turn: call the model, run its tools, and go round until it answers.

The loop keeps no state of its own. It reads where it stands from the session, so a turn that is
run again after a crash carries on from the last commit.
"""

import asyncio
from collections.abc import Sequence

from msgspec import structs

from mobpack_runtime.agent import compaction
from mobpack_runtime.agent.calls import ToolCalls
from mobpack_runtime.agent.ports import SessionPorts
from mobpack_runtime.agent.replies import schema_mismatch
from mobpack_runtime.agent.service import TurnLink, TurnRequest, TurnResult, TurnStatus
from mobpack_runtime.agent.session import (
    Heard,
    Replied,
    Session,
    TurnBegan,
    TurnEnded,
)
from mobpack_runtime.agent.tools import is_being_cancelled
from mobpack_runtime.errors import MobpackError, ModelError, StoreError
from mobpack_runtime.limits.runs import COMPACT_SUMMARY_TOKENS
from mobpack_runtime.messages import Message
from mobpack_runtime.providers.model import ModelReply, ModelRequest, OnDelta
from mobpack_runtime.team.definition.types import ProviderParams

_MAX_HALVINGS = 4


class _Halted(Exception):
    def __init__(self, status: TurnStatus) -> None:
        self.status = status


class Turn:
    __slots__ = ("_link", "_ports", "_scope", "_session", "request")

    def __init__(
        self, ports: SessionPorts, session: Session, request: TurnRequest, link: TurnLink
    ) -> None:
        self._ports = ports
        self._session = session
        self.request = request
        self._link = link
        self._scope: asyncio.Timeout | None = None

    def interrupt(self) -> None:
        if self._scope is not None and not self._scope.expired():
            self._scope.reschedule(0)

    async def run(self) -> TurnResult:
        """Raises StoreError."""
        session, state = self._session, self._session.state
        if state.ended is None or state.ended.turn != self.request.turn_id:
            if state.turn != self.request.turn_id:
                if state.asking:
                    await self._calls().close()
                session.record(TurnBegan(self.request.turn_id))
                self._hear(self.request.inputs)
            status, error = await self._attempt()
            if state.asking:
                await self._calls().close()
            # An empty final reply is the answer, even if words came before a tool call.
            reply = state.context[-1] if status == "completed" else state.last_word
            session.record(TurnEnded(self.request.turn_id, reply, status, error))
        ended = state.ended
        assert ended is not None
        message = (await session.messages.fetch([ended.reply]))[0] if ended.reply else None
        return TurnResult(ended.status, message, ended.error)

    def _calls(self) -> ToolCalls:
        return ToolCalls(self._ports, self._session, self.request, self._link)

    async def _attempt(self) -> tuple[TurnStatus, str]:
        scope = asyncio.timeout(None)  # only `interrupt` ends it
        try:
            async with scope:
                self._scope = scope
                await self._converse()
        except _Halted as halt:
            return halt.status, ""
        except StoreError:
            raise
        except MobpackError as error:
            return "failed", str(error)
        except (Exception, asyncio.CancelledError) as error:  # a caller's model may raise anything
            if is_being_cancelled(error):
                raise
            if not scope.expired():
                return "failed", f"the model raised {error!r}"
            return self._link.halted() or "canceled", ""
        finally:
            self._scope = None
        return "completed", ""

    async def _converse(self) -> None:
        session, link = self._session, self._link
        state = session.state
        while True:
            if joining := await link.boundary(not state.asking):
                self._hear(joining)
            if status := link.halted():
                raise _Halted(status)
            if state.asking:
                await self._calls().answer()
                continue
            may_call_tools = link.tool_calls_left() > 0
            reply = await self._ask(may_call_tools)
            message, usage = reply.message, reply.usage
            calls, text = message.tool_calls, message.text
            link.spend(usage, calls)
            tokens = usage.input_tokens + usage.output_tokens
            session.record(Replied(session.messages.keep(message), tokens, bool(text), len(calls)))
            link.message(message)
            if calls and not may_call_tools:
                await self._calls().answer()  # with a refusal each
                raise _Halted("budget_exhausted")
            if not calls and self._is_final(reply, text):
                return

    def _is_final(self, reply: ModelReply, text: str) -> bool:
        """If not, the model has been told why. Raises ModelError."""
        if reply.stop_reason == "max_tokens":
            raise ModelError(
                "the reply was cut off at the output limit; raise the profile's "
                "provider_params.max_output_tokens or ask for less"
            )
        if reply.stop_reason == "refusal":
            raise ModelError(f"the model refused: {text[:300]}")
        schema = self.request.output_schema
        if not schema or not (problem := schema_mismatch(text, schema)):
            return True
        if self._session.state.repairs >= self.request.limits.schema_repairs:
            raise ModelError(f"the reply does not fit its schema: {problem}")
        repair = f"That does not fit the required JSON schema: {problem}\nSend only the JSON again."
        self._hear([Message.user(repair)], repair=True)
        return False

    def _hear(self, messages: Sequence[Message], *, repair: bool = False) -> None:
        for message in messages:
            self._session.record(Heard(self._session.messages.number(message), repair))
            self._link.message(message)

    async def _ask(self, may_call_tools: bool) -> ModelReply:
        request, state = self.request, self._session.state
        if compaction.is_due(state, request.compaction):
            await self._compact(overflowed=False)
        params = state.params
        if request.max_output_tokens and not (params and params.max_output_tokens):
            limit = request.max_output_tokens
            params = structs.replace(params or ProviderParams(), max_output_tokens=limit)
        overflowed = False
        while True:
            question = ModelRequest(
                model=request.model or state.model,
                system=request.system,
                messages=await self._session.context(self._ports.read_image),
                tools=request.toolbox.listed,
                may_call_tools=may_call_tools,
                output_schema=request.output_schema,
                repairing=state.repairs > 0,
                params=params,
                mob_id=self._ports.mob_id,
                member=state.identity,
                role=state.role,
            )
            try:
                return await self._call_model(question, self._link.delta)
            except ModelError as error:
                if error.code != "context_overflow" or overflowed:
                    raise
                overflowed = True
                if not await self._compact(overflowed=True):
                    raise

    async def _call_model(self, question: ModelRequest, on_delta: OnDelta) -> ModelReply:
        ports = self._ports
        await ports.journal.sync()
        if status := self._link.admit_call():
            raise _Halted(status)
        if ports.tracer is None:
            return await ports.model.complete(question, on_delta)
        from mobpack_runtime.agent.tracing import traced_model_call

        return await traced_model_call(
            ports.tracer, self.request, question, ports.model.complete(question, on_delta)
        )

    async def _compact(self, *, overflowed: bool) -> bool:
        session, settings = self._session, self.request.compaction
        context = await session.context(self._ports.read_image)
        cut = compaction.find_cut(session.state, context, settings, overflowed=overflowed)
        if not cut:
            return False
        size = settings.max_summary_tokens or COMPACT_SUMMARY_TOKENS
        halvings = 0
        while True:
            question = ModelRequest(
                model=self.request.model or session.state.model,
                system=compaction.INSTRUCTIONS,
                messages=[compaction.as_prose(context[:cut], halvings)],
                params=ProviderParams(max_output_tokens=size),
                mob_id=self._ports.mob_id,
                member=session.state.identity,
                role=session.state.role,
            )
            try:
                reply = await self._call_model(question, lambda kind, text: None)
                break
            except ModelError as error:
                halvings += 1
                if error.code != "context_overflow" or halvings > _MAX_HALVINGS:
                    raise
        self._link.spend(reply.usage, ())
        if not reply.message.text.strip():
            return False  # an empty summary would lose the conversation
        session.compact(Message.user(compaction.SUMMARY_HEADING + reply.message.text), cut)
        return True
