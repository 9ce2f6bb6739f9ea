"""The model of an evaluation: it holds all runs to one budget, and notes who was at fault."""

import asyncio

from msgspec import structs

from mobpack.evals.ledger import Ledger, Notes, Spent
from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED
from mobpack_runtime.errors import ModelError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.providers.model import UNKNOWN_PRICE, Model, ModelReply, ModelRequest, OnDelta
from mobpack_runtime.state.ids import root_id
from mobpack_runtime.state.mob_state import COST_DIGITS
from mobpack_runtime.team.definition.types import ProviderParams


class Meter:
    def __init__(self, model: Model, limits: Limits) -> None:
        self._model = model
        self._limits = limits
        self._ledger: Ledger | None = None
        self._spent = Spent()
        self._halted: str | None = None
        self.notes: dict[str, Notes] = {}  # of the runs under way, by mob

    async def take_up(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._spent = await ledger.spent()

    @property
    def tokens(self) -> int:
        return self._spent.tokens

    @property
    def cost_usd(self) -> float | None:
        return None if self._spent.unpriced_calls else round(self._spent.priced_usd, COST_DIGITS)

    def halt(self, reason: str) -> None:
        self._halted = self._halted or reason

    def why_stopped(self) -> str | None:
        """None while further calls may start."""
        limits = self._limits
        if self._halted:
            return self._halted
        if self.tokens >= limits.max_tokens:
            return (
                f"the budget of {limits.max_tokens:,} tokens is spent; raise the limit max_tokens"
            )
        if limits.max_cost_usd is None:
            return None
        if (cost := self.cost_usd) is None:
            return "no price is known for a reply, so the limit max_cost_usd cannot be kept"
        if cost >= limits.max_cost_usd:
            return f"the budget of ${limits.max_cost_usd:g} is spent; raise the limit max_cost_usd"
        return None

    def check(self, model: str, params: ProviderParams | None = None) -> None:
        self._model.check(model, params)

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        """For a member. Raises what the model does, or ModelError once the budget is spent."""
        mob_id = root_id(request.mob_id)
        member = f"{request.mob_id}/{request.member}"
        notes = self.notes.setdefault(mob_id, Notes())
        try:
            reply = await self.pay_for(request, on_delta)
        except asyncio.CancelledError:
            notes.was_cut_off = True
            raise
        except Exception as error:
            is_ours = isinstance(error, ModelError)
            notes.was_refused |= getattr(error, "code", "") in (BUDGET_EXHAUSTED, UNKNOWN_PRICE)
            notes.fault = str(error) if is_ours else f"the model raised {type(error).__name__}"
            notes.unanswered.add(member)
            self.save(mob_id, notes)
            raise
        called = {call.name for call in reply.message.tool_calls}
        if member in notes.unanswered or not called <= notes.tools_called:
            notes.unanswered.discard(member)
            notes.tools_called |= called
            self.save(mob_id, notes)
        return reply

    async def pay_for(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        if reason := self.why_stopped():
            raise ModelError(reason, code=BUDGET_EXHAUSTED)
        if self._limits.max_cost_usd is not None:
            request = structs.replace(request, needs_price=True)
        try:
            reply = await self._model.complete(request, on_delta)
        except ModelError as error:
            if error.code == UNKNOWN_PRICE:
                self.halt(str(error))
            raise
        usage = reply.usage
        self._spent.tokens += usage.input_tokens + usage.output_tokens
        self._spent.priced_usd += usage.cost_usd or 0
        self._spent.unpriced_calls += usage.cost_usd is None
        assert self._ledger is not None
        self._ledger.put_spent(self._spent)
        return reply

    def save(self, mob_id: str, notes: Notes) -> None:
        assert self._ledger is not None
        self._ledger.put_notes(mob_id, notes)
