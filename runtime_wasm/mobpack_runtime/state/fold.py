"""How each event changes a mob's state. Pure: replaying the journal gives the live state."""

from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from mobpack_runtime.limits.runs import REMEMBERED_WORK
from mobpack_runtime.messages import Usage
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import (
    Budget,
    Items,
    Member,
    MobState,
    MobStatus,
    RunState,
    Spending,
    StepEnded,
    StepState,
    item_id,
    node_key,
)

E = TypeVar("E", bound=ev.Event)
Rule = Callable[[MobState, E, int], None]

_RULES: dict[type[ev.Event], Rule[Any]] = {}
_KEPT_RUN = msgspec.json.Decoder(tuple[RunState, Budget])
_STATUS_AFTER: dict[type[ev.Event], MobStatus] = {
    ev.MobStopped: "Stopped",
    ev.MobResumed: "Running",
    ev.MobCompleted: "Completed",
    ev.MobDestroying: "Destroyed",
}


def fold(state: MobState, event: ev.MobEvent, at: int) -> None:
    state.cursor += 1
    _RULES[type(event)](state, event, at)


def _on(*kinds: type[ev.Event]) -> Callable[[Rule[E]], Rule[E]]:
    def register(rule: Rule[E]) -> Rule[E]:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def _forget_oldest(table: dict[str, Any]) -> None:
    if len(table) > 2 * REMEMBERED_WORK:
        for key in list(islice(table, REMEMBERED_WORK)):
            del table[key]


def _count_open(state: MobState, budget: str, change: int) -> None:
    if count := state.open_work.get(budget, 0) + change:
        state.open_work[budget] = count
    else:
        del state.open_work[budget]


@_on(ev.TopologyViolation, ev.MemberReset)
def _nothing(state: MobState, event: ev.Event, at: int) -> None:
    pass


@_on(ev.MobCreated)
def _created(state: MobState, event: ev.MobCreated, at: int) -> None:
    state.status = "Running"
    state.name = event.name
    state.digest = event.digest
    state.signers = event.signers


@_on(ev.DefinitionChanged)
def _definition_changed(state: MobState, event: ev.DefinitionChanged, at: int) -> None:
    state.digest = event.digest
    state.signers = event.signers or state.signers


@_on(ev.ModelPinned)
def _model_pinned(state: MobState, event: ev.ModelPinned, at: int) -> None:
    state.model = event.model


@_on(*_STATUS_AFTER)
def _status_changed(state: MobState, event: ev.Event, at: int) -> None:
    state.status = _STATUS_AFTER[type(event)]


@_on(ev.MobReset)
def _reset(state: MobState, event: ev.MobReset, at: int) -> None:
    state.status = "Running"
    state.budgets = {}
    state.outcomes = {}
    state.files = {}


@_on(ev.ChildCreated)
def _child_created(state: MobState, event: ev.ChildCreated, at: int) -> None:
    state.children[event.child] = event.owner


@_on(ev.ChildDestroyed)
def _child_destroyed(state: MobState, event: ev.ChildDestroyed, at: int) -> None:
    del state.children[event.child]


@_on(ev.MemberSpawned)
def _spawned(state: MobState, event: ev.MemberSpawned, at: int) -> None:
    state.members[event.agent_identity] = Member(event, at)
    state.last_fence = event.fence_token


@_on(ev.MemberRefenced)
def _refenced(state: MobState, event: ev.MemberRefenced, at: int) -> None:
    member = state.members[event.agent_identity]
    member.spawn = structs.replace(member.spawn, fence_token=event.fence_token)
    state.last_fence = event.fence_token


@_on(ev.MemberUpdated)
def _updated(state: MobState, event: ev.MemberUpdated, at: int) -> None:
    member = state.members[event.agent_identity]
    member.spawn = structs.replace(
        member.spawn, labels=event.labels, instructions=event.instructions
    )


@_on(ev.RetirementStarted)
def _retiring(state: MobState, event: ev.RetirementStarted, at: int) -> None:
    member = state.members[event.agent_identity]
    member.retiring = True
    member.respawning = event.respawn


@_on(ev.MemberRetired)
def _retired(state: MobState, event: ev.MemberRetired, at: int) -> None:
    for peer in state.members.pop(event.agent_identity).wired:
        _set_peer(state.members[peer], event.agent_identity, wired=False)


@_on(ev.KickoffUpdated)
def _kickoff(state: MobState, event: ev.KickoffUpdated, at: int) -> None:
    state.members[event.agent_identity].kickoff = event.phase


def _set_peer(member: Member, peer: str, *, wired: bool) -> None:
    if wired:
        member.wired.add(peer)
    else:
        member.wired.discard(peer)
    member.has_had_peers = True
    # A peer that came and went between two turns is no news.
    if member.peer_news.pop(peer, None) is None:
        member.peer_news[peer] = wired


@_on(ev.MembersWired, ev.MembersUnwired)
def _wired(state: MobState, event: ev.MembersWired | ev.MembersUnwired, at: int) -> None:
    wired = type(event) is ev.MembersWired
    _set_peer(state.members[event.a], event.b, wired=wired)
    _set_peer(state.members[event.b], event.a, wired=wired)


@_on(ev.MembersWiredBatch)
def _wired_batch(state: MobState, event: ev.MembersWiredBatch, at: int) -> None:
    for edge in event.edges:
        _wired(state, ev.MembersWired(edge.a, edge.b), at)


@_on(ev.WorkQueued)
def _queued(state: MobState, work: ev.WorkQueued, at: int) -> None:
    member = state.members[work.agent_identity]
    member.queue[work.work_ref] = work
    member.steers += work.steer
    if work.kind == "host":
        state.host_work.add(work.work_ref)
    if not member.holds(work):
        _count_open(state, work.budget, 1)
    note = work.peer
    if note is None or not note.sender:
        return
    sender = state.members[note.sender]
    sender.wrote_to.add(work.agent_identity)
    if note.request:
        sender.requests_sent += 1
        member.open_requests[note.request] = note.sender
        member.request_budgets[note.request] = work.budget
        _forget_oldest(member.open_requests)
        _forget_oldest(member.request_budgets)
    elif note.settles:
        del sender.open_requests[note.settles]
        sender.request_budgets.pop(note.settles, None)


def _take(member: Member, work_ref: str) -> ev.WorkQueued:
    work = member.queue.pop(work_ref)
    member.steers -= work.steer
    return work


def _close(state: MobState, member: Member, work: ev.WorkQueued, end: ev.WorkFinished) -> None:
    if not member.holds(work):
        _count_open(state, work.budget, -1)
    if work.kind == "host" or work.kind == "delegate":
        state.host_work.discard(work.work_ref)
        state.outcomes[work.work_ref] = end
        _forget_oldest(state.outcomes)
    elif state.runs and (run := state.runs.get(work.budget)) and run.escalations:
        run.escalations.pop(work.work_ref, None)


@_on(ev.WorkStarted)
def _started(state: MobState, event: ev.WorkStarted, at: int) -> None:
    member = state.members[event.agent_identity]
    member.turn = [_take(member, work_ref) for work_ref in event.work_refs]
    member.lead = member.turn[-1]
    member.turn_id = state.cursor
    member.worked = False
    if member.wrote_to:
        member.wrote_to.clear()
    member.news = event.news
    member.charges = 0
    if member.peer_news:
        member.peer_news = {}


@_on(ev.WorkJoined)
def _joined(state: MobState, event: ev.WorkJoined, at: int) -> None:
    member = state.members[event.agent_identity]
    member.turn.append(_take(member, event.work_ref))


@_on(ev.WorkCanceling)
def _canceling(state: MobState, event: ev.WorkCanceling, at: int) -> None:
    state.members[event.agent_identity].canceling = True


@_on(ev.WorkFinished)
def _finished(state: MobState, event: ev.WorkFinished, at: int) -> None:
    member = state.members[event.agent_identity]
    assert member.lead is not None
    for work in member.turn:
        _close(state, member, work, event)
    if run := state.runs.get(member.lead.budget):
        is_lead = run.start.lead == event.agent_identity
        if is_lead:
            run.lead_turn = event
        if event.reply and (is_lead or run.start.lead is None):
            run.last_word = event.reply
    if state.approvals or state.questions:
        _forget_asking(state, asker=event.agent_identity)
    member.turn = []
    member.lead = None
    member.canceling = False
    member.last = event
    member.idle_since = at
    member.turns += 1


def _forget_asking(state: MobState, *, run_id: str = "", asker: str | None = None) -> None:
    """Drop the approvals and questions of a member, of a run's steps, or of one of those."""
    tables: tuple[dict[str, Any], ...] = (state.approvals, state.questions)
    for table in tables:
        for key, (asked, _) in list(table.items()):
            if asked.run_id == run_id and asker in (None, asked.agent_identity):
                del table[key]


@_on(ev.WorkDropped)
def _dropped(state: MobState, event: ev.WorkDropped, at: int) -> None:
    member = state.members[event.agent_identity]
    end = ev.WorkFinished(event.agent_identity, "canceled", 0, event.reason)
    _close(state, member, _take(member, event.work_ref), end)


@_on(ev.ApprovalRequested)
def _approval_requested(state: MobState, event: ev.ApprovalRequested, at: int) -> None:
    state.approvals[event.call_id] = event, None


@_on(ev.ApprovalDecided)
def _approval_decided(state: MobState, event: ev.ApprovalDecided, at: int) -> None:
    asked, _ = state.approvals[event.call_id]
    state.approvals[event.call_id] = (asked, event)


@_on(ev.QuestionAsked)
def _question_asked(state: MobState, event: ev.QuestionAsked, at: int) -> None:
    state.questions[event.question_id] = (event, None)


@_on(ev.QuestionAnswered)
def _question_answered(state: MobState, event: ev.QuestionAnswered, at: int) -> None:
    asked, _ = state.questions[event.question_id]
    state.questions[event.question_id] = (asked, event)


@_on(ev.WaitExcused)
def _wait_excused(state: MobState, event: ev.WaitExcused, at: int) -> None:
    state.budgets[event.budget].last_active = at


@_on(ev.TimeCorrected)
def _time_corrected(state: MobState, event: ev.TimeCorrected, at: int) -> None:
    budget = state.budgets[event.budget]
    budget.active_ms = event.active_ms
    budget.last_active = at


@_on(ev.LimitReached)
def _limit_reached(state: MobState, event: ev.LimitReached, at: int) -> None:
    counts = state.budgets[event.budget].cut_short
    counts[event.limit] = counts.get(event.limit, 0) + event.count


@_on(ev.BudgetOpened)
def _budget_opened(state: MobState, event: ev.BudgetOpened, at: int) -> None:
    state.budgets[event.budget] = Budget(event.limits, event.model, last_active=at)
    # Idle budgets linger a while, because a child mob may still be charging them.
    if len(state.budgets) > 2 * (REMEMBERED_WORK + len(state.open_work) + len(state.runs)):
        for name in list(islice(state.budgets, len(state.budgets) - REMEMBERED_WORK)):
            if name not in state.open_work and name not in state.runs:
                del state.budgets[name]


def _charge(
    budget: Budget, spender: str, usage: Usage | ev.UsageRecorded, tool_calls: int, at: int
) -> None:
    budget.tokens += usage.input_tokens + usage.output_tokens
    budget.tool_calls += tool_calls
    budget.active_ms += max(at - budget.last_active, 0)
    budget.last_active = at
    spending = budget.spending.get(spender)
    if spending is None:
        spending = budget.spending[spender] = Spending()
    spending.input_tokens += usage.input_tokens
    spending.output_tokens += usage.output_tokens
    spending.cached_tokens += usage.cached_tokens
    spending.reasoning_tokens += usage.reasoning_tokens
    spending.model_calls += 1
    spending.tool_calls += tool_calls


@_on(ev.UsageRecorded)
def _usage(state: MobState, event: ev.UsageRecorded, at: int) -> None:
    member = state.members[event.agent_identity]
    member.tokens += event.input_tokens + event.output_tokens
    member.worked |= event.worked
    member.charges += 1
    member.calls_allowed = event.tool_calls
    if budget := state.budgets.get(event.budget):
        _charge(budget, event.agent_identity, event, event.tool_calls, at)


@_on(ev.UsageForwarded)
def _usage_forwarded(state: MobState, event: ev.UsageForwarded, at: int) -> None:
    _charge(state.budgets[event.budget], event.spender, event.usage, event.tool_calls, at)


@_on(ev.HelperCharged)
def _helper_charged(state: MobState, event: ev.HelperCharged, at: int) -> None:
    state.budgets[event.budget].helpers += 1


@_on(ev.BudgetStopped)
def _budget_stopped(state: MobState, event: ev.BudgetStopped, at: int) -> None:
    state.budgets[event.budget].stop = event


@_on(ev.FlowStarted)
def _run_started(state: MobState, event: ev.FlowStarted, at: int) -> None:
    state.runs[event.run_id] = RunState(event, at, state.cursor)
    state.budgets[event.run_id] = Budget(
        event.limits, event.model, event.parent_budget, last_active=at
    )
    if event.parent_budget:
        _count_open(state, event.parent_budget, 1)


@_on(ev.FilesChanged)
def _files_changed(state: MobState, event: ev.FilesChanged, at: int) -> None:
    table = state.runs[event.run_id].files if event.run_id else state.files
    for path, file in event.files.items():
        if file is None:
            table.pop(path, None)
        else:
            table[path] = file


@_on(ev.FlowResumed)
def _run_resumed(state: MobState, event: ev.FlowResumed, at: int) -> None:
    budget = state.budgets[event.run_id]
    budget.limits = event.limits
    budget.last_active = at


@_on(ev.FlowRetried)
def _run_retried(state: MobState, event: ev.FlowRetried, at: int) -> None:
    run, budget = _KEPT_RUN.decode(event.kept)
    budget.last_active = at
    state.runs[event.run_id] = run
    state.budgets[event.run_id] = budget


@_on(ev.FlowCompleted, ev.FlowFailed, ev.FlowCanceled)
def _run_ended(
    state: MobState, event: ev.FlowCompleted | ev.FlowFailed | ev.FlowCanceled, at: int
) -> None:
    del state.budgets[event.run_id]
    _forget_asking(state, run_id=event.run_id)
    if parent := state.runs.pop(event.run_id).start.parent_budget:
        _count_open(state, parent, -1)


def _step(state: MobState, event: ev.StepEvent) -> StepState:
    steps = state.runs[event.run_id].steps
    key = node_key(event.step_id, event.place)
    return steps.get(key) or steps.setdefault(key, StepState())


@_on(ev.StepDispatched)
def _dispatched(state: MobState, event: ev.StepDispatched, at: int) -> None:
    step = _step(state, event)
    step.pending[event.target.identity] = event
    step.message = event.message


@_on(ev.StepTargetCompleted)
def _target_completed(state: MobState, event: ev.StepTargetCompleted, at: int) -> None:
    step = _step(state, event)
    del step.pending[event.target.identity]
    step.replies[event.target.identity] = event.reply


@_on(ev.StepTargetFailed)
def _target_failed(state: MobState, event: ev.StepTargetFailed, at: int) -> None:
    step = _step(state, event)
    step.pending.pop(event.target.identity, None)
    if not event.retried:
        step.errors.append(event.reason)


@_on(ev.ItemsBegun)
def _items_begun(state: MobState, event: ev.ItemsBegun, at: int) -> None:
    _step(state, event).items = Items(event)


def _items(state: MobState, event: ev.ItemEvent) -> Items:
    items = _step(state, event).items
    assert items is not None
    return items


@_on(ev.ItemStarted)
def _item_started(state: MobState, event: ev.ItemStarted, at: int) -> None:
    _items(state, event).under_way[event.index] = event


@_on(ev.ItemCompleted, ev.ItemFailed)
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


@_on(ev.StepCompleted, ev.StepFailed, ev.StepSkipped, ev.StepCanceled)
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


@_on(ev.LoopIterated)
def _iterated(state: MobState, event: ev.LoopIterated, at: int) -> None:
    run = state.runs[event.run_id]
    run.iterations[node_key(event.loop_id, event.place)] = event.iteration
    run.total_iterations += 1


@_on(ev.LoopEnded)
def _loop_ended(state: MobState, event: ev.LoopEnded, at: int) -> None:
    run = state.runs[event.run_id]
    key = node_key(event.loop_id, event.place)
    run.iterations.pop(key, None)
    run.loops[key] = event


@_on(ev.SupervisorEscalation)
def _escalated(state: MobState, event: ev.SupervisorEscalation, at: int) -> None:
    state.runs[event.run_id].escalations[event.work_ref] = event.step_id


@_on(ev.SupervisorEscalationFailed)
def _escalation_failed(state: MobState, event: ev.SupervisorEscalationFailed, at: int) -> None:
    state.runs[event.run_id].escalation_error = event.reason
