"""Which node runs when. What a node does is up to its kind, in `steps`.

The scheduler never waits: each end of a step is followed, within the same commit, by all that it
makes ready. It has no stored state of its own. To resume, it starts from the root and follows the
recorded nodes before it starts any new one, which brings it back to where it was.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import Any

from mobpack_runtime.runs.flow_run import FlowRun
from mobpack_runtime.runs.plan import Choice, FramePlan
from mobpack_runtime.runs.steps import kind_of
from mobpack_runtime.runs.steps.kind import NodeKind, NodeStatus, Verdict, Visit
from mobpack_runtime.team.definition.types import Node

Action = Callable[[], None]


class _Frame:
    """One execution of a frame: the root, or one iteration of a loop's body."""

    def __init__(
        self, plan: FramePlan, place: str, serial: int, on_end: Callable[[Verdict], None]
    ) -> None:
        self.plan = plan
        self.place = place
        self.serial = serial
        self.on_end = on_end
        self.unsettled = len(plan.nodes)
        self.waiting = dict(plan.needs)  # nodes that are neither ready nor skipped yet
        self.open_choices = dict(plan.choices)  # how many of each may yet complete
        self.begun: set[str] = set()
        self.verdict: Verdict = "completed"
        self.trying: dict[str, str] = {}  # the sibling under way in each branch group
        self.parked: dict[str, list[str]] = {}

    def decides(self, choice: Choice, status: NodeStatus) -> bool:
        """Whether this end of one dependency settles the choice, for better or worse."""
        if choice not in self.open_choices:
            return False
        self.open_choices[choice] -= 1
        if status != "completed" and self.open_choices[choice]:
            return False
        del self.open_choices[choice]
        return True


class Scheduler:
    def __init__(self, run: FlowRun) -> None:
        self._run = run
        self._limits = run.flow_limits
        self._kinds: dict[type[NodeKind[Any]], NodeKind[Any]] = {}
        self._serials = count()
        self._agenda: deque[Action] = deque()
        self._ready: list[tuple[int, int, str, _Frame]] = []  # a heap: by frame, then by rank
        self._waiting_bodies: list[tuple[int, int, Action]] = []  # a heap: the deepest first
        self._active_steps = 0
        self._active_bodies = 0
        self._pumping = False

    def start(self, on_end: Callable[[Verdict], None]) -> None:
        self._do(partial(self._open_frame, self._run.plan, "", on_end))

    def when_room_for(self, body: FramePlan, begin: Action) -> None:
        heappush(self._waiting_bodies, (-len(body.loops), next(self._serials), begin))

    def run_body(self, body: FramePlan, place: str, on_end: Callable[[Verdict], None]) -> None:
        def body_ended(verdict: Verdict) -> None:
            self._active_bodies -= 1
            on_end(verdict)

        self._active_bodies += 1
        self._do(partial(self._open_frame, body, place, body_ended))

    def _kind_of(self, node: Node) -> NodeKind[Any]:
        kind = kind_of(node, self._run.extras)
        if kind not in self._kinds:
            self._kinds[kind] = kind(self._run, self)
        return self._kinds[kind]

    def _do(self, action: Action) -> None:
        """Run actions from a queue, so that a long chain of skips needs no deep stack."""
        self._agenda.append(action)
        if self._pumping:
            return
        self._pumping = True
        try:
            while self._agenda or self._admit_one():
                self._agenda.popleft()()
        finally:
            self._pumping = False

    def _admit_one(self) -> bool:
        if not (self._ready or self._waiting_bodies) or self._run.is_stopped():
            return False
        most_steps = self._limits.max_active_nodes
        most_bodies = self._limits.max_active_frames
        if self._ready and (not most_steps or self._active_steps < most_steps):
            _, _, name, frame = heappop(self._ready)
            self._agenda.append(partial(self._try, frame, name))
        # With no step running, only a nested body can free the bodies around it.
        elif self._waiting_bodies and (
            not most_bodies or self._active_bodies < most_bodies or not self._active_steps
        ):
            _, _, begin = heappop(self._waiting_bodies)
            self._agenda.append(begin)
        return bool(self._agenda)

    def _open_frame(self, plan: FramePlan, place: str, on_end: Callable[[Verdict], None]) -> None:
        frame = _Frame(plan, place, next(self._serials), on_end)
        if not plan.nodes:
            on_end("completed")
        for name in plan.roots:
            self._make_ready(frame, name)

    def _make_ready(self, frame: _Frame, name: str) -> None:
        frame.waiting.pop(name, None)
        node = frame.plan.nodes[name]
        if self._kind_of(node).is_recorded(node, frame.place):
            self._begin(frame, name)
        else:
            self._queue(frame, name)

    def _queue(self, frame: _Frame, name: str) -> None:
        heappush(self._ready, (frame.serial, frame.plan.rank[name], name, frame))

    def _try(self, frame: _Frame, name: str) -> None:
        branch = frame.plan.nodes[name].branch
        if branch is not None and branch in frame.trying:
            frame.parked.setdefault(branch, []).append(name)
        else:
            self._begin(frame, name)

    def _begin(self, frame: _Frame, name: str, skip_because: str = "") -> None:
        if name in frame.begun:
            return
        frame.begun.add(name)
        frame.waiting.pop(name, None)
        node = frame.plan.nodes[name]
        kind = self._kind_of(node)
        if kind.counts_as_active:
            self._active_steps += 1
        on_end = partial(self._node_ended, frame, name, kind.counts_as_active)
        visit = Visit(node, frame.place, frame.plan.bodies.get(name), on_end)
        is_under_way = kind.begin(visit, skip_because)
        if is_under_way and node.branch:
            frame.trying[node.branch] = name

    def _node_ended(self, frame: _Frame, name: str, was_active: bool, status: NodeStatus) -> None:
        if was_active:
            self._active_steps -= 1
        self._do(partial(self._settle, frame, name, status))

    def _settle(self, frame: _Frame, name: str, status: NodeStatus) -> None:
        node = frame.plan.nodes[name]
        if status == "canceled":
            return  # only a stopped run has these, and it ends without a verdict
        if status == "failed" and node.failure_policy == "escalate":
            frame.verdict = "failed"
        if node.branch:
            self._settle_branch(frame, name, node.branch, status)
        for dependent, choice in frame.plan.dependents.get(name, ()):
            if dependent not in frame.waiting:
                continue
            if choice is not None and not frame.decides(choice, status):
                continue
            if status != "completed":
                self._begin(frame, dependent, f"'{name}' did not complete")
                continue
            frame.waiting[dependent] -= 1
            if not frame.waiting[dependent]:
                self._make_ready(frame, dependent)
        frame.unsettled -= 1
        if not frame.unsettled:
            frame.on_end(frame.verdict)

    def _settle_branch(self, frame: _Frame, name: str, group: str, status: NodeStatus) -> None:
        if status == "completed":
            for sibling in frame.plan.branches[group]:
                self._begin(frame, sibling, f"'{name}' won the branch '{group}'")
        if frame.trying.get(group) == name:
            del frame.trying[group]
            for sibling in frame.parked.pop(group, ()):
                self._queue(frame, sibling)
