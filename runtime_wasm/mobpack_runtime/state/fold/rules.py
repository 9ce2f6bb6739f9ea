"""The table of rules, one for each kind of event, and what several of them share."""

from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar

from mobpack_runtime.limits.runs import REMEMBERED_WORK
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import (
    MobState,
)

E = TypeVar("E", bound=ev.Event)
Rule = Callable[[MobState, E, int], None]

RULES: dict[type[ev.Event], Rule[Any]] = {}


def on(*kinds: type[ev.Event]) -> Callable[[Rule[E]], Rule[E]]:
    def register(rule: Rule[E]) -> Rule[E]:
        RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def forget_oldest(table: dict[str, Any]) -> None:
    if len(table) > 2 * REMEMBERED_WORK:
        for key in list(islice(table, REMEMBERED_WORK)):
            del table[key]


def count_open(state: MobState, budget: str, change: int) -> None:
    if count := state.open_work.get(budget, 0) + change:
        state.open_work[budget] = count
    else:
        del state.open_work[budget]


def forget_asking(state: MobState, *, run_id: str = "", asker: str | None = None) -> None:
    """Drop the approvals and questions of a member, of a run's steps, or of one of those."""
    tables: tuple[dict[str, Any], ...] = (state.approvals, state.questions)
    for table in tables:
        for key, (asked, _) in list(table.items()):
            if asked.run_id == run_id and asker in (None, asked.agent_identity):
                del table[key]
