"""Finding the question that a person means by a part of its id."""

from collections.abc import Iterable

from mobpack.api.runs import logs_async
from mobpack_runtime.errors import InputError
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.state.feed import PublicEvent


async def whole_ids(report: RunReport, given: Iterable[str]) -> list[str]:
    """What fits no question stays as it is, for the run to refuse. Raises InputError."""
    waiting = [question.question_id for question in report.questions]
    asked = set(waiting)  # and those answered, whose ids may start another's

    def notice(event: PublicEvent) -> None:
        if event["kind"]["type"] == "question_asked":
            asked.add(event["kind"]["question_id"])

    def whole(part: str) -> str:
        spellings = (part, f"{report.run_id}.{part}")
        fitting = [name for name in spellings if name in asked][:1]
        fitting = fitting or sorted(name for name in waiting if name.startswith(spellings))
        if len(fitting) > 1:
            raise InputError(f"{part!r} could mean any of {', '.join(fitting)}; give more of it")
        return fitting[0] if fitting else part

    parts = list(given)
    if not asked.issuperset(parts):
        await logs_async(report.run_id, notice)
    found = list(map(whole, parts))
    if twice := {name for name in found if found.count(name) > 1}:
        raise InputError(f"{min(twice)} is answered twice; give it one answer")
    return found
