"""How each event changes a mob's state. Pure: replaying the journal gives the live state."""

from mobpack_runtime.state import events as ev
from mobpack_runtime.state.fold import budgets, roster, runs, work  # noqa: F401 (they fill RULES)
from mobpack_runtime.state.fold.rules import RULES
from mobpack_runtime.state.mob_state import MobState


def fold(state: MobState, event: ev.MobEvent, at: int) -> None:
    state.cursor += 1
    RULES[type(event)](state, event, at)
