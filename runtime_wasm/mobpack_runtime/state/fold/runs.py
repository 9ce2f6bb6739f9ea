"""The rules for runs, their files and their steps."""

import msgspec

from mobpack_runtime.state import events as ev
from mobpack_runtime.state.fold.rules import count_open, forget_asking, on
from mobpack_runtime.state.mob_state import (
    Budget,
    Items,
    MobState,
    RunState,
    StepEnded,
    StepState,
    item_id,
    node_key,
)

_KEPT_RUN = msgspec.json.Decoder(tuple[RunState, Budget])


@on(ev.FlowStarted)
def _run_started(state: MobState, event: ev.FlowStarted, at: int) -> None:
    state.runs[event.run_id] = RunState(event, at, state.cursor)
    state.budgets[event.run_id] = Budget(
        event.limits, event.model, event.parent_budget, last_active=at
    )
    if event.parent_budget:
        count_open(state, event.parent_budget, 1)


@on(ev.FilesChanged)
def _files_changed(state: MobState, event: ev.FilesChanged, at: int) -> None:
    table = state.runs[event.run_id].files if event.run_id else state.files
    for path, file in event.files.items():
        if file is None:
            table.pop(path, None)
        else:
            table[path] = file


@on(ev.FlowResumed)
def _run_resumed(state: MobState, event: ev.FlowResumed, at: int) -> None:
    budget = state.budgets[event.run_id]
    budget.limits = event.limits
    budget.last_active = at


@on(ev.FlowRetried)
def _run_retried(state: MobState, event: ev.FlowRetried, at: int) -> None:
    run, budget = _KEPT_RUN.decode(event.kept)
    budget.last_active = at
    state.runs[event.run_id] = run
    state.budgets[event.run_id] = budget


@on(ev.FlowCompleted, ev.FlowFailed, ev.FlowCanceled)
def _run_ended(
    state: MobState, event: ev.FlowCompleted | ev.FlowFailed | ev.FlowCanceled, at: int
) -> None:
    del state.budgets[event.run_id]
    forget_asking(state, run_id=event.run_id)
    if parent := state.runs.pop(event.run_id).start.parent_budget:
        count_open(state, parent, -1)


def _step(state: MobState, event: ev.StepEvent) -> StepState:
    steps = state.runs[event.run_id].steps
    key = node_key(event.step_id, event.place)
    return steps.get(key) or steps.setdefault(key, StepState())


@on(ev.StepDispatched)
def _dispatched(state: MobState, event: ev.StepDispatched, at: int) -> None:
    step = _step(state, event)
    step.pending[event.target.identity] = event
    step.message = event.message


@on(ev.StepTargetCompleted)
def _target_completed(state: MobState, event: ev.StepTargetCompleted, at: int) -> None:
    step = _step(state, event)
    del step.pending[event.target.identity]
    step.replies[event.target.identity] = event.reply


@on(ev.StepTargetFailed)
def _target_failed(state: MobState, event: ev.StepTargetFailed, at: int) -> None:
    step = _step(state, event)
    step.pending.pop(event.target.identity, None)
    if not event.retried:
        step.errors.append(event.reason)


@on(ev.ItemsBegun)
def _items_begun(state: MobState, event: ev.ItemsBegun, at: int) -> None:
    _step(state, event).items = Items(event)


def _items(state: MobState, event: ev.ItemEvent) -> Items:
    items = _step(state, event).items
    assert items is not None
    return items


@on(ev.ItemStarted)
def _item_started(state: MobState, event: ev.ItemStarted, at: int) -> None:
    _items(state, event).under_way[event.index] = event


@on(ev.ItemCompleted, ev.ItemFailed)
def _item_ended(state: MobState, event: ev.ItemCompleted | ev.ItemFailed, at: int) -> None:
    items = _items(state, event)
    items.under_way.pop(event.index, None)
    if isinstance(event, ev.ItemCompleted):
        items.replies[event.index] = event.reply
    elif not event.retried:
        items.errors[event.index] = event.reason
    if state.approvals or state.questions:
        key = item_id(items.begun, event.index)
        state.approvals.pop(key, None)
        state.questions.pop(key, None)


@on(ev.StepCompleted, ev.StepFailed, ev.StepSkipped, ev.StepCanceled)
def _step_ended(state: MobState, event: StepEnded, at: int) -> None:
    run = state.runs[event.run_id]
    key = node_key(event.step_id, event.place)
    step = run.steps.pop(key) if key in run.steps else StepState()
    run.steps[key] = step
    step.ended = event
    if type(event) is ev.StepCompleted:
        run.failures_in_a_row = 0
    elif type(event) is ev.StepFailed:
        run.failures_in_a_row += 1


@on(ev.LoopIterated)
def _iterated(state: MobState, event: ev.LoopIterated, at: int) -> None:
    run = state.runs[event.run_id]
    run.iterations[node_key(event.loop_id, event.place)] = event.iteration
    run.total_iterations += 1


@on(ev.LoopEnded)
def _loop_ended(state: MobState, event: ev.LoopEnded, at: int) -> None:
    run = state.runs[event.run_id]
    key = node_key(event.loop_id, event.place)
    run.iterations.pop(key, None)
    run.loops[key] = event


@on(ev.SupervisorEscalation)
def _escalated(state: MobState, event: ev.SupervisorEscalation, at: int) -> None:
    state.runs[event.run_id].escalations[event.work_ref] = event.step_id


@on(ev.SupervisorEscalationFailed)
def _escalation_failed(state: MobState, event: ev.SupervisorEscalationFailed, at: int) -> None:
    state.runs[event.run_id].escalation_error = event.reason
