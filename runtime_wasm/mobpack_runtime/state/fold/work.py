"""The rules for members' work, and for what it asks of people."""

from mobpack_runtime.state import events as ev
from mobpack_runtime.state.fold.rules import count_open, forget_asking, forget_oldest, on
from mobpack_runtime.state.mob_state import (
    Member,
    MobState,
)


@on(ev.WorkQueued)
def _queued(state: MobState, work: ev.WorkQueued, at: int) -> None:
    member = state.members[work.agent_identity]
    member.queue[work.work_ref] = work
    member.steers += work.steer
    if work.kind == "host":
        state.host_work.add(work.work_ref)
    if not member.holds(work):
        count_open(state, work.budget, 1)
    note = work.peer
    if note is None or not note.sender:
        return
    sender = state.members[note.sender]
    sender.wrote_to = sender.wrote_to or set()
    sender.wrote_to.add(work.agent_identity)
    if note.request:
        sender.requests_sent += 1
        member.open_requests[note.request] = note.sender
        member.request_budgets[note.request] = work.budget
        forget_oldest(member.open_requests)
        forget_oldest(member.request_budgets)
    elif note.settles:
        del sender.open_requests[note.settles]
        sender.request_budgets.pop(note.settles, None)


def _take(member: Member, work_ref: str) -> ev.WorkQueued:
    work = member.queue.pop(work_ref)
    member.steers -= work.steer
    return work


def _close(state: MobState, member: Member, work: ev.WorkQueued, end: ev.WorkFinished) -> None:
    if not member.holds(work):
        count_open(state, work.budget, -1)
    if work.kind == "host" or work.kind == "delegate":
        state.host_work.discard(work.work_ref)
        state.outcomes[work.work_ref] = end
        forget_oldest(state.outcomes)
    elif state.runs and (run := state.runs.get(work.budget)) and run.escalations:
        run.escalations.pop(work.work_ref, None)


@on(ev.WorkStarted)
def _started(state: MobState, event: ev.WorkStarted, at: int) -> None:
    member = state.members[event.agent_identity]
    member.turn = [_take(member, work_ref) for work_ref in event.work_refs]
    member.lead = member.turn[-1]
    member.turn_id = state.cursor
    member.worked = False
    member.wrote_to = None
    member.news = event.news
    member.charges = 0
    if member.peer_news:
        member.peer_news = {}


@on(ev.WorkJoined)
def _joined(state: MobState, event: ev.WorkJoined, at: int) -> None:
    member = state.members[event.agent_identity]
    member.turn.append(_take(member, event.work_ref))


@on(ev.WorkCanceling)
def _canceling(state: MobState, event: ev.WorkCanceling, at: int) -> None:
    state.members[event.agent_identity].canceling = True


@on(ev.WorkFinished)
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
        forget_asking(state, asker=event.agent_identity)
    member.turn = []
    member.lead = None
    member.canceling = False
    member.last = event
    member.idle_since = at
    member.turns += 1


@on(ev.WorkDropped)
def _dropped(state: MobState, event: ev.WorkDropped, at: int) -> None:
    member = state.members[event.agent_identity]
    end = ev.WorkFinished(event.agent_identity, "canceled", 0, event.reason)
    _close(state, member, _take(member, event.work_ref), end)


@on(ev.ApprovalRequested)
def _approval_requested(state: MobState, event: ev.ApprovalRequested, at: int) -> None:
    state.approvals[event.call_id] = event, None


@on(ev.ApprovalDecided)
def _approval_decided(state: MobState, event: ev.ApprovalDecided, at: int) -> None:
    asked, _ = state.approvals[event.call_id]
    state.approvals[event.call_id] = (asked, event)


@on(ev.QuestionAsked)
def _question_asked(state: MobState, event: ev.QuestionAsked, at: int) -> None:
    state.questions[event.question_id] = (event, None)


@on(ev.QuestionAnswered)
def _question_answered(state: MobState, event: ev.QuestionAnswered, at: int) -> None:
    asked, _ = state.questions[event.question_id]
    state.questions[event.question_id] = (asked, event)
