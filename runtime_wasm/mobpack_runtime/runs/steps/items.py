"""Steps that are made of items: one for each element of a list, or else a single one.

Each item is recorded by itself, so a resume or a retry does only those that are unfinished.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from mobpack_runtime.engine.budgets import BUDGET_EXHAUSTED
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import MAP_FAILURES_IN_A_ROW, MAX_MAP_ITEMS
from mobpack_runtime.ports import Span
from mobpack_runtime.runs.outputs import step_output
from mobpack_runtime.runs.steps.step import StepKind, StepVisit
from mobpack_runtime.runs.values import ABSENT, Item, Values
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import Items, RunState, StepState, node_key
from mobpack_runtime.team.definition.references import parse_path
from mobpack_runtime.team.definition.types import StepNode

_FAILURES_NAMED = 5
_NOT_A_LIST = {str: "text", dict: "an object", bool: "true or false", type(None): "null"}


def _list_at(path: str, values: Values) -> list[Any]:
    """Raises InputError."""
    found = values.resolve(parse_path(path))
    if found is ABSENT:
        raise InputError(f"for_each needs a list, and {path} gave nothing")
    if not isinstance(found, list):
        raise InputError(
            f"for_each needs a list, and {path} is {_NOT_A_LIST.get(type(found), 'a number')}; "
            "name a list, such as a field of a step that has a schema"
        )
    if len(found) > MAX_MAP_ITEMS:
        raise InputError(f"{path} has {len(found):,} items, and a map may have {MAX_MAP_ITEMS:,}")
    return found


class Batch(ABC):
    """The items of one visit to a step. A subclass does each, and calls `complete` or `fail`."""

    is_json = True  # whether the replies are

    def __init__(self, kind: StepKind, visit: StepVisit, state: StepState) -> None:
        assert state.items is not None
        self._kind = kind
        self._visit = visit
        self._state = state
        self.run = kind.run
        self.name = visit.node.step_id
        self.step = self.run.flow.steps[self.name]
        self.extras = self.run.extras.step(self.name)
        self.items = state.items
        self.at = (self.run.id, self.name, visit.place)  # the first fields of its events
        begun = self.items.begun
        # In a loop, a sibling's output would change what the same path means for later items.
        self.values = self.run.values_after(begun.outputs_seen) if visit.place else self.run.values
        self._list = _list_at(self.extras.for_each, self.values) if self.extras.for_each else [None]
        settled = self.items.replies.keys() | self.items.errors.keys() | self.items.under_way.keys()
        self._unstarted = [index for index in reversed(range(begun.count)) if index not in settled]
        self._item_spans: dict[int, Span] = {}
        self._active = 0
        self._failures_in_a_row = 0
        self.reason_for_the_rest = "too many items failed in a row"
        self._is_filling = False
        self.width = min(self.extras.concurrency, len(self._unstarted) + len(self.items.under_way))

    @abstractmethod
    def open(self) -> None:
        """Get ready, and then call `follow`, `fill` or `give_up` as needed."""

    @abstractmethod
    def start_item(self, index: int, attempt: int) -> None: ...

    def span_of(self, index: int) -> Span | None:
        """What the item's work belongs to: in a map its own span, and otherwise the step's."""
        step_span = self._kind.spans.get(node_key(self.name, self._visit.place))
        tracer = self.run.mob.setup.tracer
        if tracer is None or not self.items.begun.is_map:
            return step_span
        if index not in self._item_spans:
            attributes = {"mobpack.step.id": self.name, "mobpack.item.index": index}
            self._item_spans[index] = tracer.span(f"item {self.name}", attributes, step_span)
        return self._item_spans[index]

    def item(self, index: int) -> Item:
        return Item(index, self._list[index])

    def follow(self) -> list[ev.ItemStarted]:
        """The items that were under way when the run was last driven. The caller ends each."""
        self._active += len(self.items.under_way)
        return list(self.items.under_way.values())

    def fill(self) -> None:
        """Start items while there is room, and end the step once none is left."""
        if self._is_filling:  # an item has failed at once
            return
        self._is_filling = True
        while self._unstarted and self._active < self.width and self._may_start():
            self._active += 1
            self.start_item(self._unstarted.pop(), 0)
        self._is_filling = False
        if not self._active:
            self._end()

    def _may_start(self) -> bool:
        return self._failures_in_a_row < MAP_FAILURES_IN_A_ROW and not self.run.is_stopped()

    def complete(self, index: int, reply: int, text: str) -> None:
        if span := self._item_spans.pop(index, None):
            span.end()
        self.run.texts[reply] = text
        done = len(self.items.replies) + 1
        self.run.record(ev.ItemCompleted(*self.at, index, reply, done, self.items.begun.count))
        self._failures_in_a_row = 0
        self._active -= 1
        self.fill()

    def fail(self, index: int, attempt: int, reason: str, *, may_pass: bool) -> None:
        retry = may_pass and self.run.may_repeat(attempt)
        self.run.record(ev.ItemFailed(*self.at, index, reason, retried=retry))
        if retry:
            self.start_item(index, attempt + 1)
            return
        if self.items.begun.is_map and (span := self.span_of(index)):
            del self._item_spans[index]
            span.end(error="failed")
        self._failures_in_a_row += 1
        self._active -= 1
        self.fill()

    def give_up(self, reason: str) -> None:
        """No further item can start."""
        self.reason_for_the_rest = reason
        self.width = 0
        self.fill()

    def _end(self) -> None:
        run = self.run
        begun = self.items.begun
        if len(self.items.replies) == begun.count:
            done = ev.StepCompleted(
                *self.at, "items" if begun.is_map else "only_item", self.is_json
            )
            run.values.add(self.name, begun.place, step_output(self._state, done, run.texts))
            self._kind.end(self._visit, done)
            return
        stop = run.mob.budgets.stop_of(run.id)
        if stop is not None and stop.cause != BUDGET_EXHAUSTED:
            self._kind.end(self._visit, ev.StepCanceled(*self.at))
        else:
            self._kind.fail(self._visit, self._failure(stop.reason if stop else ""))

    def _failure(self, stop_reason: str) -> str:
        errors = self.items.errors
        count = self.items.begun.count
        why_not_started = stop_reason or self.reason_for_the_rest
        if not self.items.begun.is_map:
            return errors.get(0, why_not_started)
        parts = [f"item {index}: {errors[index]}" for index in sorted(errors)[:_FAILURES_NAMED]]
        if errors:
            parts[0] = f"{len(errors):,} of {count:,} items failed; {parts[0]}"
        if self._unstarted:
            parts.append(f"{len(self._unstarted):,} were not started: {why_not_started}")
        return "; ".join(parts)


class ItemSteps(StepKind):
    batch: ClassVar[type[Batch]]

    def start(self, visit: StepVisit, earlier: StepState | None) -> None:
        run = self.run
        name = visit.node.step_id
        for_each = run.extras.step(name).for_each
        try:
            count = 1 if for_each is None else len(_list_at(for_each, run.values))
        except InputError as error:
            self.fail(visit, str(error))
            return
        is_map = for_each is not None
        run.record(ev.ItemsBegun(run.id, name, visit.place, count, is_map, run.values.count))
        self.pick_up(visit, run.state.steps[node_key(name, visit.place)])

    def pick_up(self, visit: StepVisit, step: StepState) -> None:
        self.open_span(visit)
        self.batch(self, visit, step).open()

    @staticmethod
    def reopen(state: RunState, node: StepNode, place: str) -> None:
        """It keeps the items that completed."""
        key = node_key(node.step_id, place)
        step = state.steps.pop(key, None)
        if step is not None and step.items is not None and step.items.replies:
            state.steps[key] = StepState(items=Items(step.items.begun, replies=step.items.replies))
