"""Keeping a wrong key or a stopped server from failing a run that has just been resumed."""

import asyncio

from mobpack_runtime.errors import ModelError
from mobpack_runtime.providers.model import Model, ModelReply, ModelRequest, OnDelta
from mobpack_runtime.signals import Signal
from mobpack_runtime.team.definition.types import ProviderParams

_FAULTS_OF_SETUP = ("unauthorized", "out_of_credit", "network_error", "blocked")


class ResumeGuard:
    """Until a model has answered, a fault in reaching it is this process's, and not the run's.

    Whoever listens to `tripped` closes the mob, which leaves its runs as they were.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._have_answered: set[str] = set()
        self.tripped: Signal[[ModelError]] = Signal()

    def check(self, model: str, params: ProviderParams | None = None) -> None:
        self._model.check(model, params)

    async def complete(self, request: ModelRequest, on_delta: OnDelta) -> ModelReply:
        try:
            reply = await self._model.complete(request, on_delta)
        except ModelError as error:
            if error.code in _FAULTS_OF_SETUP and request.model not in self._have_answered:
                self.tripped.emit(error)
                await asyncio.Event().wait()  # until the closing mob suspends this turn
            raise
        self._have_answered.add(request.model)
        return reply
