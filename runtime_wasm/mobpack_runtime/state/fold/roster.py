"""The rules for a mob's status, its members and their wiring."""

from msgspec import structs

from mobpack_runtime.state import events as ev
from mobpack_runtime.state.fold.rules import on
from mobpack_runtime.state.mob_state import (
    Member,
    MobState,
    MobStatus,
)

_STATUS_AFTER: dict[type[ev.Event], MobStatus] = {
    ev.MobStopped: "Stopped",
    ev.MobResumed: "Running",
    ev.MobCompleted: "Completed",
    ev.MobDestroying: "Destroyed",
}


@on(ev.TopologyViolation, ev.MemberReset)
def _nothing(state: MobState, event: ev.Event, at: int) -> None:
    pass


@on(ev.MobCreated)
def _created(state: MobState, event: ev.MobCreated, at: int) -> None:
    state.status = "Running"
    state.name = event.name
    state.digest = event.digest
    state.signers = event.signers


@on(ev.DefinitionChanged)
def _definition_changed(state: MobState, event: ev.DefinitionChanged, at: int) -> None:
    state.digest = event.digest
    state.signers = event.signers or state.signers


@on(ev.PayerSet)
def _payer_set(state: MobState, event: ev.PayerSet, at: int) -> None:
    state.payer = event


@on(ev.ModelPinned)
def _model_pinned(state: MobState, event: ev.ModelPinned, at: int) -> None:
    state.model = event.model


@on(*_STATUS_AFTER)
def _status_changed(state: MobState, event: ev.Event, at: int) -> None:
    state.status = _STATUS_AFTER[type(event)]


@on(ev.MobReset)
def _reset(state: MobState, event: ev.MobReset, at: int) -> None:
    state.status = "Running"
    state.budgets = {}
    state.outcomes = {}
    state.files = {}


@on(ev.ChildCreated)
def _child_created(state: MobState, event: ev.ChildCreated, at: int) -> None:
    state.children[event.child] = event.owner


@on(ev.ChildDestroyed)
def _child_destroyed(state: MobState, event: ev.ChildDestroyed, at: int) -> None:
    del state.children[event.child]


@on(ev.MemberSpawned)
def _spawned(state: MobState, event: ev.MemberSpawned, at: int) -> None:
    state.members[event.agent_identity] = Member(event, at)
    state.last_fence = event.fence_token


@on(ev.MemberRefenced)
def _refenced(state: MobState, event: ev.MemberRefenced, at: int) -> None:
    member = state.members[event.agent_identity]
    member.spawn = structs.replace(member.spawn, fence_token=event.fence_token)
    state.last_fence = event.fence_token


@on(ev.MemberUpdated)
def _updated(state: MobState, event: ev.MemberUpdated, at: int) -> None:
    member = state.members[event.agent_identity]
    member.spawn = structs.replace(
        member.spawn, labels=event.labels, instructions=event.instructions
    )


@on(ev.MemberRecast)
def _recast(state: MobState, event: ev.MemberRecast, at: int) -> None:
    member = state.members[event.agent_identity]
    member.spawn = structs.replace(member.spawn, role=event.role, runtime_mode=event.runtime_mode)


@on(ev.RetirementStarted)
def _retiring(state: MobState, event: ev.RetirementStarted, at: int) -> None:
    member = state.members[event.agent_identity]
    member.retiring = True
    member.respawning = event.respawn


@on(ev.MemberRetired)
def _retired(state: MobState, event: ev.MemberRetired, at: int) -> None:
    for peer in state.members.pop(event.agent_identity).wired:
        _set_peer(state.members[peer], event.agent_identity, wired=False)


@on(ev.KickoffUpdated)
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


@on(ev.MembersWired, ev.MembersUnwired)
def _wired(state: MobState, event: ev.MembersWired | ev.MembersUnwired, at: int) -> None:
    wired = type(event) is ev.MembersWired
    _set_peer(state.members[event.a], event.b, wired=wired)
    _set_peer(state.members[event.b], event.a, wired=wired)


@on(ev.MembersWiredBatch)
def _wired_batch(state: MobState, event: ev.MembersWiredBatch, at: int) -> None:
    for edge in event.edges:
        _wired(state, ev.MembersWired(edge.a, edge.b), at)
