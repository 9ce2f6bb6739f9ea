"""What ties one open mob to the grant that pays for it."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext

from mobpack_runtime.engine.grants.budget import GrantBudget
from mobpack_runtime.engine.grants.records import Share
from mobpack_runtime.limits.grants import CHARS_PER_TOKEN, RUN_RECORD_BYTES
from mobpack_runtime.messages import Text, ToolResult, Usage
from mobpack_runtime.providers.model import DeltaKind, Model, ModelReply, ModelRequest, OnDelta
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.team.definition.types import ProviderParams


class Meter:
    """It is also the mob's `Model`, so that one grant's calls cannot fill a provider's queue.

    Nothing here commits.
    """

    def __init__(self, grant: GrantBudget, log: MobLog, model: Model) -> None:
        self._grant = grant
        self._log = log
        self._model = model

    def attach(self, has_work: Callable[[], bool], tell_spent: Callable[[], None]) -> None:
        self._tell_spent = tell_spent
        self._grant.opened(self._log.mob_id, has_work)
        self._grant.spent.connect(self._tell_spent)

    def detach(self) -> None:
        self._grant.spent.disconnect(self._tell_spent)
        self._grant.closed(self._log.mob_id, has_work=bool(self._log.state.runs))

    def why_spent(self) -> str | None:
        refusal = self._grant.why_spent()
        return None if refusal is None else str(refusal)

    def count_call(self, usage: Usage) -> None:
        amount = Share(
            tokens=usage.input_tokens + usage.output_tokens,
            priced_usd=usage.cost_usd or 0.0,
            unpriced_calls=int(usage.cost_usd is None),
        )
        self._charge(amount)

    def count_run(self, run_id: str, input_bytes: int) -> None:
        self._charge(Share(runs=1, run_ids=[run_id], stored_bytes=RUN_RECORD_BYTES + input_bytes))

    def count_bytes(self, size: int) -> None:
        self._charge(Share(stored_bytes=size))

    def check_room(self, size: int) -> None:
        """Raises RefusedError."""
        self._grant.check_room(size)

    def _charge(self, amount: Share) -> None:
        self._grant.charge(self._log.journal, self._log.mob_id, amount)

    def check(self, model: str, params: ProviderParams | None = None) -> None:
        self._model.check(model, params)

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        shown_chars = 0

        def show(kind: DeltaKind, text: str) -> None:
            nonlocal shown_chars
            if kind != "restart":
                shown_chars += len(text)
            on_delta(kind, text)

        request.needs_price |= self._grant.limits.max_cost_usd is not None
        async with self._grant.call_slots or nullcontext():
            try:
                return await self._model.complete(request, show)
            except asyncio.CancelledError:
                if shown_chars:
                    self._count_cut_off_call(_chars_in(request) + shown_chars)
                raise

    def _count_cut_off_call(self, chars: int) -> None:
        """A provider reports usage last, so a reply that is cancelled just before would be free."""
        tokens = -(-chars // CHARS_PER_TOKEN)
        so_far = self._grant.total
        usd_per_token = so_far.priced_usd / so_far.tokens if so_far.tokens else 0.0
        self._charge(Share(tokens=tokens, priced_usd=tokens * usd_per_token))


def _chars_in(request: ModelRequest) -> int:
    chars = len(request.system)
    for message in request.messages:
        for block in message.blocks:
            if isinstance(block, Text):
                chars += len(block.text)
            elif isinstance(block, ToolResult):
                chars += len(block.content)
    return chars
