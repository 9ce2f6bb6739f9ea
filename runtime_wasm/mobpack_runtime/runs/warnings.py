"""What a run's status does not say: work that was cut short, and a result that is missing."""

from typing import Literal

from msgspec import Struct

from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import Budget, RunState, StepEnded
from mobpack_runtime.state.summaries import RunSummary

_WHAT_IT_CUT = {
    "max_helpers": ("helper was refused", "helpers were refused"),
    "max_delegation_depth": ("helper was refused", "helpers were refused"),
    "max_members": ("member was refused", "members were refused"),
    "max_tool_calls": ("tool call was refused", "tool calls were refused"),
    "max_queued": ("message was refused", "messages were refused"),
    "max_message_chars": ("message was refused", "messages were refused"),
    "max_tool_result_chars": ("tool result was cut", "tool results were cut"),
}


class RunWarning(Struct, frozen=True):
    """Something that a run's status does not say."""

    code: Literal["limit_reached", "step_failed", "result_skipped"]
    message: str
    subject: str  # the limit's name, or the step's


def warnings_of(summary: RunSummary, run: RunState, budget: Budget) -> list[RunWarning]:
    found = [_cut_short(limit, count) for limit, count in budget.cut_short.items()]
    if summary.status != "completed":
        return found
    last_ends: dict[str, StepEnded] = {}
    for step in run.steps.values():
        if step.ended is not None:
            last_ends[step.ended.step_id] = step.ended
    for name, ended in last_ends.items():
        if type(ended) is ev.StepFailed:
            message = f"step '{name}' failed, and the run went on without it: {ended.reason}"
            found.append(RunWarning("step_failed", message, name))
    for loop in run.loops.values():
        if loop.status == "failed" and loop.reason:
            message = f"loop '{loop.loop_id}' failed, and the run went on: {loop.reason}"
            found.append(RunWarning("step_failed", message, loop.loop_id))
    result_step = run.start.result_step
    if result_step is not None and not _has_result(run):
        ended_as = last_ends.get(result_step)
        why = f": {ended_as.reason}" if type(ended_as) is ev.StepSkipped else ""
        fate = "failed" if type(ended_as) is ev.StepFailed else "was skipped"
        message = f"there is no result, because step '{result_step}' {fate}{why}"
        found.append(RunWarning("result_skipped", message, result_step))
    return found


def _has_result(run: RunState) -> bool:
    ends = (step.ended for step in run.steps.values())
    return any(
        type(ended) is ev.StepCompleted and run.start.gives_result(ended.step_id) for ended in ends
    )


def _cut_short(limit: str, count: int) -> RunWarning:
    one, many = _WHAT_IT_CUT[limit]
    message = f"the limit {limit} cut work short: {count:,} {one if count == 1 else many}"
    return RunWarning("limit_reached", message, limit)
