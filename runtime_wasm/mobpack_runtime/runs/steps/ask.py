"""The step that a person answers."""

from mobpack_runtime.errors import InputError
from mobpack_runtime.messages import Message
from mobpack_runtime.runs.steps.items import Batch, ItemSteps
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import item_id


class _Asking(Batch):
    def open(self) -> None:
        self.fill()

    def start_item(self, index: int, attempt: int) -> None:
        self.run.in_background(self._ask(index))

    async def _ask(self, index: int) -> None:
        run = self.run
        assert isinstance(self.step.message, str)
        try:
            question = ev.QuestionAsked(
                agent_identity=self.name,
                question_id=item_id(self.items.begun, index),
                text=self.values.render(self.step.message, run.limits.max_message_chars),
                schema=run.extras.reply_schemas.get(self.name),
                run_id=run.id,
            )
            answer = await self._wait_for_answer(question)
        except InputError as error:
            self.fail(index, 0, str(error), may_pass=False)
        else:
            self.complete(index, answer.id or 0, answer.text)

    async def _wait_for_answer(self, question: ev.QuestionAsked) -> Message:
        mob = self.run.mob
        answering = mob.questions.ask(mob.log, question, self.run.limits.approval_seconds)
        if mob.setup.tracer is None:
            return await answering
        attributes = {"mobpack.step.id": self.name, "mobpack.question.id": question.question_id}
        span = mob.setup.tracer.span(f"question {self.name}", attributes, self.span_of(0))
        error: str | None = "unanswered"
        try:
            answer = await answering
            error = None
            return answer
        finally:
            span.end(error=error)


class AskSteps(ItemSteps):
    batch = _Asking
