"""What a failed run keeps when it is tried again."""

from mobpack_runtime.runs.plan import FramePlan
from mobpack_runtime.runs.steps import kind_of
from mobpack_runtime.state.mob_state import Budget, RunState
from mobpack_runtime.team.definition.extension import FlowExtras


def reopen(state: RunState, budget: Budget, plan: FramePlan | None, extras: FlowExtras) -> None:
    """Change a failed run's records into those of a run that was only interrupted."""
    budget.stop = None
    state.retries += 1
    state.failures_in_a_row = 0
    state.escalations = {}
    state.escalation_error = ""
    state.lead_turn = None
    if plan is not None:
        _reopen_frame(state, plan, extras, "")


def _reopen_frame(state: RunState, plan: FramePlan, extras: FlowExtras, place: str) -> None:
    """What completed stays, and so does a skip that no failure caused."""
    reopened: set[str] = set()
    for name in plan.rank:
        node = plan.nodes[name]
        kind = kind_of(node, extras)
        status = kind.status(state, node, place)
        if status == "completed" or (status == "skipped" and reopened.isdisjoint(node.depends_on)):
            continue
        reopened.add(name)
        body_place = kind.reopen(state, node, place)
        if body_place is not None:
            _reopen_frame(state, plan.bodies[name], extras, body_place)
