"""One request: the run that answers it, from its start to the reply.

Every call goes through the client's own connection, so its grant holds as on any other surface.
"""

import asyncio
import re
from typing import NamedTuple, cast

from mobpack.server.callers import Client
from mobpack.server.completions.requests import ChatMessage, ChatRequest, flow_of, run_params
from mobpack.server.service import DrainingError
from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.questions import Question
from mobpack_runtime.errors import MobpackError, RefusedError
from mobpack_runtime.rpc.runs import RunTakenUp
from mobpack_runtime.rpc.table import find_method
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.runs.typed_params import typed_answer
from mobpack_runtime.state.feed import Subscription
from mobpack_runtime.store.journal import encode

# The last line of a reply that is a question. The history brings it back with the answer.
_QUESTION_LINE = "(Question {question_id} of run {run_id}. Your next message answers it.)"
_ASKED = re.compile(r"\(Question (\S+) of run (\w+)\. Your next message answers it\.\)\s*\Z")
_QUESTION_LINE_CHARS = 1_000


class Reply(NamedTuple):
    text: str
    report: RunReport
    input_tokens: int
    output_tokens: int


class Exchange:
    """Methods raise MobpackError. Call `begin` first, and `close` in any case."""

    def __init__(self, client: Client, request: ChatRequest) -> None:
        self._client = client
        self._connection = client.rpc
        self._runtime = client.rpc.runtime
        self._request = request
        self._earlier_input_tokens = 0
        self._earlier_output_tokens = 0
        self._is_own_run = False
        self.team = client.rpc.require_team()
        self.flow = flow_of(self.team, request.model)
        self.events: Subscription | None = None
        self.run_id = ""
        self._mob_id = ""

    async def begin(self) -> None:
        if await self._answer_question():
            return
        params = run_params(self.team, self._request)
        opening = find_method("stream/open")
        subscribe = bool(self._request.stream and opening and self._connection.may_call(opening))
        run = await self._take_up("run/start", **params, subscribe=subscribe)
        self._is_own_run = True
        if run.stream_id is not None:
            self.events = self._connection.streams.pop(run.stream_id, None)

    async def _take_up(self, method: str, **params: object) -> RunTakenUp:
        self._client.require_in_force()
        run = cast(RunTakenUp, await self._connection.call(method, params))
        self.run_id = run.run_id
        self._mob_id = run.mob_id
        return run

    async def _answer_question(self) -> bool:
        """False unless the message follows a question that still waits."""
        messages = self._request.messages
        asked = _question_in(messages[-2]) if len(messages) > 1 else None
        if asked is None:
            return False
        question_id, run_id = asked.groups()
        try:
            await self._take_up("run/resume", run_id=run_id)
        except MobpackError as error:
            if error.code == "run_not_found":
                return False
            raise
        waiting = [each for each in self._questions() if each.question_id == question_id]
        if not waiting:
            return False
        usage = (await self._runtime.runs.get(run_id)).accounting["usage_total"]
        self._earlier_input_tokens = usage["input_tokens"]
        self._earlier_output_tokens = usage["output_tokens"]
        value = typed_answer(waiting[0].schema, messages[-1].text)
        await self._take_up("run/answer", run_id=run_id, question_id=question_id, value=value)
        return True

    def _mob(self) -> MobContext | None:
        mob = self._runtime.find(self._mob_id)
        return None if mob is None else mob.context

    def _questions(self) -> list[Question]:
        mob = self._mob()
        return [] if mob is None else mob.questions.pending()

    async def reply(self) -> Reply:
        """The run's result, or its next question. A call that awaits approval is waited for."""
        ending = asyncio.ensure_future(self._connection.call("run/wait", {"run_id": self.run_id}))
        waits: list[asyncio.Future[object]] = [ending]
        if mob := self._mob():
            waits.append(asyncio.ensure_future(mob.family.wait_until(mob.questions.pending)))
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            if not ending.done() and (questions := self._questions()):
                report = await self._runtime.runs.get(self.run_id)
                return self._reply(_worded(questions[0], self.run_id), report)
            report = cast(RunReport, await ending)
        except MobpackError as error:
            raise DrainingError if error.code == "mob_closed" else error from None
        finally:
            for wait in waits:
                wait.cancel()
        if report.error is not None:
            kind = RefusedError if report.error.cause == BUDGET_EXHAUSTED else MobpackError
            message = f"run {self.run_id} ended as {report.status}: {report.error.message}"
            raise kind(message, code=report.error.cause)
        return self._reply(_as_text(report.result), report)

    def _reply(self, text: str, report: RunReport) -> Reply:
        usage = report.accounting["usage_total"]
        return Reply(
            text=text,
            report=report,
            input_tokens=usage["input_tokens"] - self._earlier_input_tokens,
            output_tokens=usage["output_tokens"] - self._earlier_output_tokens,
        )

    async def abandon(self) -> None:
        """Nobody will read the reply, so nothing more is spent on it."""
        if self._is_own_run:
            await self._runtime.runs.cancel(self.run_id)

    def close(self) -> None:
        if self.events is not None:
            self.events.close()


def _question_in(message: ChatMessage) -> re.Match[str] | None:
    is_ours = message.role == "assistant"
    return _ASKED.search(message.text[-_QUESTION_LINE_CHARS:]) if is_ours else None


def _worded(question: Question, run_id: str) -> str:
    lines = [question.text]
    if question.schema is not None:
        lines.append(f"The answer must fit this JSON Schema: {encode(question.schema).decode()}")
    lines.append(_QUESTION_LINE.format(question_id=question.question_id, run_id=run_id))
    return "\n\n".join(lines)


def _as_text(result: object) -> str:
    if result is None:
        return ""
    return result if isinstance(result, str) else encode(result).decode()
