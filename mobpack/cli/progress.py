"""What a run shows on stderr while it goes: a line a step, or on a terminal each member live."""

import math
import sys
import time
from collections.abc import Iterator, MutableSequence
from contextlib import contextmanager

from mobpack.api.runs import ResumeOptions
from mobpack.cli.events import step_name
from mobpack.cli.output import note
from mobpack_runtime.state.feed import PublicEvent

_REPEAT_SECONDS = 30.0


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
    """Adds a line while a model's server is waited for. Many members may wait for the same one."""

    def __init__(self) -> None:
        self._said_at: dict[str, float] = {}

    def line(self, event: PublicEvent) -> str:
        kind = event["kind"]
        if kind["type"] != "reply_restarted":
            return milestone(event)
        notice = kind["delta"]
        now = time.monotonic()
        if now - self._said_at.get(notice, -math.inf) < _REPEAT_SECONDS:
            return ""
        self._said_at[notice] = now
        return notice

    def print(self, event: PublicEvent) -> None:
        if line := self.line(event):
            note(line)


@contextmanager
def progress_display(quiet: bool, shown: MutableSequence[str]) -> Iterator[ResumeOptions]:
    """The options that show a run and, where a person is at a terminal, ask for approvals.

    Replies that a terminal has shown are appended to `shown`.
    """
    if not (sys.stderr and sys.stderr.isatty()):
        yield {} if quiet else {"on_event": Milestones().print}
        return
    from mobpack.cli.live import LiveView

    with LiveView(Milestones().line, shown.append) as view:
        approve = view.ask if sys.stdin and sys.stdin.isatty() else None
        yield {"on_event": None if quiet else view.show, "approve": approve}
