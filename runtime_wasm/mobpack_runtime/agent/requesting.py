"""Getting one reply from the model, with a conversation that its provider will take."""

from collections.abc import Awaitable, Sequence

from msgspec import structs

from mobpack_runtime.agent import compaction, notes, rejections
from mobpack_runtime.agent.ports import SessionPorts
from mobpack_runtime.agent.service import TurnLink, TurnRequest, TurnStatus
from mobpack_runtime.agent.session import NotCompacted, Rejected, Session
from mobpack_runtime.agent.tracing import traced_model_call
from mobpack_runtime.errors import ModelError
from mobpack_runtime.limits.runs import COMPACT_SUMMARY_TOKENS
from mobpack_runtime.messages import Message
from mobpack_runtime.providers.model import DeltaKind, ModelReply, ModelRequest, OnDelta
from mobpack_runtime.providers.thinking import part_thinking
from mobpack_runtime.team.definition.types import ProviderParams


class HaltedError(Exception):
    """The mob has ended the turn."""

    def __init__(self, status: TurnStatus) -> None:
        self.status = status


class Requester:
    __slots__ = ("_link", "_ports", "_request", "_session")

    def __init__(
        self, ports: SessionPorts, session: Session, request: TurnRequest, link: TurnLink
    ) -> None:
        self._ports = ports
        self._session = session
        self._request = request
        self._link = link

    async def ask(self, may_call_tools: bool) -> ModelReply:
        """Raises MobpackError or HaltedError."""
        session = self._session
        if compaction.is_due(session.state, self._request.compaction):
            await self._compact()
        context = await session.context(self._ports.read_attachment)
        model_request = self._model_request(context, may_call_tools)
        try:
            return await self._call_model(model_request, self._link.delta)
        except ModelError as error:
            if not rejections.is_rejection(error):
                raise
            if second := await self._ask_with_less(model_request, error):
                return second
            latest = [at for at in rejections.unaccepted(context) if at >= session.turn_start]
            session.set_aside(latest)
            session.record(Rejected())
            raise

    def leave_out_refused(self, refusal: Message) -> None:
        """A filter may refuse every conversation that holds what it has refused once."""
        session = self._session
        context = session.last_context
        start = min([session.turn_start, *rejections.unaccepted(context)])
        context.append(refusal)
        session.set_aside([at for at in range(start, len(context)) if not context[at].is_note])

    def _model_request(self, context: Sequence[Message], may_call_tools: bool) -> ModelRequest:
        request = self._request
        state = self._session.state
        params = state.params
        if request.max_output_tokens and not (params and params.max_output_tokens):
            limit = request.max_output_tokens
            params = structs.replace(params or ProviderParams(), max_output_tokens=limit)
        return ModelRequest(
            model=request.model or state.model,
            system=request.system,
            messages=context,
            tools=request.toolbox.listed,
            may_call_tools=may_call_tools,
            output_schema=request.output_schema,
            repairing=state.repairs > 0 and bool(request.output_schema),
            params=params,
            needs_price=request.limits.max_cost_usd is not None,
            member=state.identity,
            role=state.role,
            mob_id=self._ports.mob_id,
        )

    async def _ask_with_less(
        self, model_request: ModelRequest, error: ModelError
    ) -> ModelReply | None:
        """Earlier turns are changed only once a reply proves that they were the cause."""
        session = self._session
        context = model_request.messages
        if any(message.has_result_images for message in context):
            from mobpack_runtime.agent.result_images import without_images

            messages = list(map(without_images, context))
            if reply := await self._try(model_request, messages):  # not every model can see
                session.last_context[:] = messages
                return reply
        blamed = [at for at in rejections.unaccepted(context) if at < session.turn_start]
        if blamed and (reply := await self._ask_without(model_request, blamed)):
            return reply
        if error.code == "context_overflow":
            return await self._ask_with_summary(model_request)
        if session.state.was_rejected:
            older = {at for at in rejections.doubtful(context) if at < session.turn_start}
            if older.difference(blamed):
                return await self._ask_without(model_request, sorted(older.union(blamed)))
        return None

    async def _ask_without(
        self, model_request: ModelRequest, blamed: list[int]
    ) -> ModelReply | None:
        messages = list(model_request.messages)
        for at in blamed:
            messages[at] = notes.stand_in(messages[at])
        if reply := await self._try(model_request, messages):
            self._session.set_aside(blamed)
        return reply

    async def _ask_with_summary(self, model_request: ModelRequest) -> ModelReply | None:
        session = self._session
        context = model_request.messages
        cut = compaction.find_cut(session.state, context, self._request.compaction, overflowed=True)
        if not cut or not (summary := await compaction.summarise(context[:cut], self._shorten)):
            return None
        if reply := await self._try(model_request, [summary, *context[cut:]]):
            session.compact(summary, cut)
        return reply

    async def _try(self, model_request: ModelRequest, messages: list[Message]) -> ModelReply | None:
        """None if the provider rejects this too."""
        changed = structs.replace(model_request, messages=messages)
        try:
            return await self._call_model(changed, self._link.delta)
        except ModelError as error:
            if rejections.is_rejection(error):
                return None
            raise

    async def _compact(self) -> None:
        session = self._session
        context = await session.context(self._ports.read_attachment)
        settings = self._request.compaction
        if cut := compaction.find_cut(session.state, context, settings, overflowed=False):
            if summary := await compaction.summarise(context[:cut], self._shorten):
                session.compact(summary, cut)
            else:
                session.record(NotCompacted())

    async def _shorten(self, prose: str) -> ModelReply:
        state = self._session.state
        size = self._request.compaction.max_summary_tokens or COMPACT_SUMMARY_TOKENS
        model_request = ModelRequest(
            model=self._request.model or state.model,
            system=compaction.INSTRUCTIONS,
            messages=[Message.user(prose)],
            params=ProviderParams(max_output_tokens=size),
            needs_price=self._request.limits.max_cost_usd is not None,
            member=state.identity,
            role=state.role,
            mob_id=self._ports.mob_id,
        )
        reply = await self._call_model(model_request, self._show_waits)
        self._link.spend(reply.usage, ())
        return reply

    def _show_waits(self, kind: DeltaKind, text: str) -> None:
        """A summary is not shown as it is written, but a wait for its server is."""
        if kind == "restart":
            self._link.delta(kind, text)

    async def _call_model(self, model_request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        ports = self._ports
        await ports.journal.sync()
        if status := self._link.admit_call():
            raise HaltedError(status)
        call: Awaitable[ModelReply] = ports.model.complete(model_request, on_delta)
        if ports.tracer is not None:
            call = traced_model_call(ports.tracer, self._request, model_request, call)
        reply = await call
        # A caller's own model may leave its thinking in the text, to pass for the answer.
        message = part_thinking(reply.message)
        return reply if message is reply.message else structs.replace(reply, message=message)
