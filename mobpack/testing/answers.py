"""Answers to a run's questions while it is recorded or replayed."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from mobpack_runtime.engine.questions import Question
from mobpack_runtime.offline.recording import RecordedAnswer, Recording
from mobpack_runtime.offline.replay import ReplayModel
from mobpack_runtime.runs.handle import Answerer


def case_answerer(
    given: Mapping[str, object],
    noted_in: Recording,
    replay: ReplayModel | None,
    person: Answerer | None = None,
    *,
    first: Callable[[Question], object] | None = None,
) -> Answerer:
    """It tries `first`, what a case gives, the replay, then the person. Otherwise the run parks."""

    async def find(question: Question) -> object:
        if first is not None:
            with suppress(EOFError):
                return first(question)
        for key in (question.identity, question.text):
            if key in given:
                return given[key]
        if replay is not None and (recorded := replay.answer(question.identity, question.text)):
            return recorded.value
        if person is None:
            raise EOFError
        said = person(question)
        return await said if isinstance(said, Awaitable) else said

    async def answer(question: Question) -> object:
        value = await find(question)
        noted_in.answers.append(RecordedAnswer(question.identity, question.text, value))
        return value

    return answer
