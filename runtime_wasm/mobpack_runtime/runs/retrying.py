"""What a failed run keeps when it is tried again."""

from mobpack_runtime.runs.plan import FramePlan
from mobpack_runtime.runs.steps import KINDS
from mobpack_runtime.state.mob_state import Budget, RunState


def reopen(state: RunState, budget: Budget, plan: FramePlan | None) -> None:
    """Change a failed run's records into those of a run that was only interrupted."""
    budget.stop = None
    state.retries += 1
    state.failures_in_a_row = 0
    state.escalations = {}
    state.escalation_error = ""
    state.lead_turn = None
    if plan is not None:
        _reopen_frame(state, plan, "")


def _reopen_frame(state: RunState, plan: FramePlan, place: str) -> None:
    """What completed stays, and so does a skip that no failure caused."""
    reopened: set[str] = set()
    for name in plan.rank:
        node = plan.nodes[name]
        kind = KINDS[type(node)]
        status = kind.status(state, node, place)
        if status == "completed" or (status == "skipped" and reopened.isdisjoint(node.depends_on)):
            continue
        reopened.add(name)
        body_place = kind.reopen(state, node, place)
        if body_place is not None:
            _reopen_frame(state, plan.bodies[name], body_place)
