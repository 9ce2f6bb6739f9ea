"""The answers that `mobpack run --answer` gives before anything is asked."""

from mobpack_runtime.engine.questions import Question
from mobpack_runtime.runs.handle import Answerer
from mobpack_runtime.runs.typed_params import typed_answer


class GivenAnswers:
    def __init__(self, texts: dict[str, str]) -> None:
        self.texts = texts  # by a step's id or a member's name
        self.unused = set(texts)

    def find(self, question: Question) -> object:
        """Raises EOFError if none is for this question."""
        if question.identity not in self.texts:
            raise EOFError
        self.unused.discard(question.identity)
        return typed_answer(question.schema, self.texts[question.identity])

    def before(self, person: Answerer | None) -> Answerer:
        def answer(question: Question) -> object:
            if person is None or question.identity in self.texts:
                return self.find(question)
            return person(question)

        return answer
