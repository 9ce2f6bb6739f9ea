"""What a run shows on stderr while it goes: a line a step, or on a terminal each member live."""

import math
import sys
import time
from collections import Counter
from collections.abc import Iterator, MutableSequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from mobpack.api.runs import ResumeOptions
from mobpack.cli.denials import without_denials
from mobpack.cli.events import share_done, step_name
from mobpack.cli.output import note
from mobpack_runtime.state.feed import PublicEvent

if TYPE_CHECKING:
    from mobpack_runtime.state.public_run_events import ItemFailed

_REPEAT_SECONDS = 30.0
_LINES_FOR_A_MAP = 10
_FAILED_ITEMS_NAMED = 20


def milestone(event: PublicEvent) -> str:
    kind = event["kind"]
    match kind["type"]:
        case "flow_started":
            return f"Run {kind['run_id']} started"
        case "flow_retried":
            return f"Run {kind['run_id']} goes on from what failed"
        case "step_completed":
            return f"step {step_name(kind)} completed"
        case "step_failed" | "step_skipped":
            return f"step {step_name(kind)} {kind['type'].removeprefix('step_')}: {kind['reason']}"
        case "work_queued" if (peer := kind["peer"]) and peer["sender"]:
            return f"{peer['sender']} wrote to {kind['agent_identity']}"
    return ""


class Milestones:
    """Adds the lines that could be too many: waits for a model's server, and a map's items."""

    def __init__(self) -> None:
        self._said_at: dict[str, float] = {}
        self._failed_items: Counter[str] = Counter()
        self._single_steps: set[str] = set()  # whose one item fails as the step itself

    def line(self, event: PublicEvent) -> str:
        kind = event["kind"]
        match kind["type"]:
            case "reply_restarted":
                return self._unless_repeated(kind["delta"])
            case "items_begun" if not kind["is_map"]:
                self._single_steps.add(kind["step_id"])
            case "item_failed" if not (kind["retried"] or kind["step_id"] in self._single_steps):
                return without_denials(self._failed_item(kind))
        return without_denials(milestone(event))

    def _failed_item(self, kind: "ItemFailed") -> str:
        name = step_name(kind)
        self._failed_items[name] += 1
        if self._failed_items[name] <= _FAILED_ITEMS_NAMED:
            return f"step {name}: item {kind['index']} failed: {kind['reason']}"
        if self._failed_items[name] == _FAILED_ITEMS_NAMED + 1:
            return f"step {name}: more items failed; `mobpack logs {kind['run_id']}` names them all"
        return ""

    def _unless_repeated(self, notice: str) -> str:
        now = time.monotonic()
        if now - self._said_at.get(notice, -math.inf) < _REPEAT_SECONDS:
            return ""
        self._said_at[notice] = now
        return notice

    def print(self, event: PublicEvent) -> None:
        if line := self.line(event) or _map_progress(event):
            note(line)


def _map_progress(event: PublicEvent) -> str:
    """A line for each tenth of a map."""
    kind = event["kind"]
    if kind["type"] != "item_completed" or kind["count"] == 1:
        return ""
    done = kind["done"]
    count = kind["count"]
    if done * _LINES_FOR_A_MAP // count == (done - 1) * _LINES_FOR_A_MAP // count:
        return ""
    return f"step {step_name(kind)}: {share_done(done, count)}"


@contextmanager
def progress_display(quiet: bool, shown: MutableSequence[str]) -> Iterator[ResumeOptions]:
    """The options that show a run and, where a person is at a terminal, ask them.

    Replies that a terminal has shown are appended to `shown`.
    """
    if not (sys.stderr and sys.stderr.isatty()):
        yield {} if quiet else {"on_event": Milestones().print, "brief": True}
        return
    from mobpack.cli.asking import PlainLines
    from mobpack.cli.live import LiveView

    with LiveView(Milestones().line, shown.append) as view:
        options: ResumeOptions = {"on_event": None if quiet else view.show, "brief": True}
        if sys.stdin and sys.stdin.isatty():
            read_line = PlainLines().read
            options["approve"] = partial(view.ask_approval, read_line=read_line)
            options["ask"] = partial(view.ask_question, read_line=read_line)
        yield options
