"""Questions that wait, durably, for a person's answer."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from mobpack_runtime.engine.content import check_text
from mobpack_runtime.engine.people import People
from mobpack_runtime.errors import InputError, MobError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import Message
from mobpack_runtime.schemas import schema_errors
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.store.journal import encode, storable


class Question(Struct, frozen=True):
    """What a step or a member asks of a person."""

    question_id: str
    text: str
    schema: dict[str, Any] | None  # of the answer; without one it is text
    identity: str  # of the member that asks, or the id of the step


def pending_questions(logs: Iterable[MobLog]) -> list[Question]:
    return [
        Question(asked.question_id, asked.text, asked.schema, asked.agent_identity)
        for log in logs
        for asked, answered in log.state.questions.values()
        if answered is None
    ]


def answer_problems(schema: dict[str, Any] | None, value: object) -> list[str]:
    if schema is not None:
        return schema_errors(schema, value)
    if not isinstance(value, str):
        return ["it must be text"]
    return [] if value.strip() else ["it is empty"]


class Questions:
    """An answer can be given to any mob of the family."""

    def __init__(self, people: People, limits: Limits) -> None:
        self._people = people
        self._logs = people.family.logs
        self._limits = limits

    def pending(self) -> list[Question]:
        return pending_questions(self._logs)

    async def ask(self, log: MobLog, question: ev.QuestionAsked, patience: float) -> Message:
        """The answer, as JSON. Raises MobError if there is none within `patience` seconds."""
        questions = log.state.questions
        key = question.question_id
        if key not in questions:
            log.record(question)
        _, answered = questions[key]
        if answered is None:
            await self._people.wait(key, patience)
            _, answered = questions[key]
        if answered is None:
            raise MobError("nobody answered in time (approval_seconds)", code="timed_out")
        (answer,) = await log.messages.fetch([answered.reply])
        return answer

    def answer(self, question_id: str, value: object) -> None:
        """Raises InputError, and the question then goes on waiting."""
        for log in self._logs:
            asked, answered = log.state.questions.get(question_id, (None, None))
            if asked is not None and answered is None:
                reply = log.messages.keep(Message.user(self._checked(asked, value)))
                log.record(ev.QuestionAnswered(asked.agent_identity, question_id, reply))
                self._people.heard(log, question_id, asked)
                return
        waiting = ", ".join(question.question_id for question in self.pending()) or "none"
        raise MobError(
            f"no question {question_id[:200]!a} awaits an answer; these do: {waiting}",
            code="question_not_found",
        )

    def _checked(self, asked: ev.QuestionAsked, value: object) -> str:
        value = storable(value, object, "the answer")
        if problems := answer_problems(asked.schema, value):
            raise InputError(
                f"the answer to {asked.question_id} does not fit: {'; '.join(problems)}",
                code="invalid_answer",
                question_id=asked.question_id,
            )
        text = encode(value).decode()
        check_text(text, self._limits)
        return text
