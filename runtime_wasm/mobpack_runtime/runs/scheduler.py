"""Which node runs when.

The scheduler never waits: each end of a step is followed, within the same commit, by all that it
makes ready. It has no stored state of its own. To resume, it starts from the root and follows the
recorded nodes before it starts any new one, which brings it back to where it was.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import Literal

from mobpack_runtime.errors import InputError
from mobpack_runtime.runs.plan import FramePlan
from mobpack_runtime.runs.steps import NodeStatus, Steps
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import node_key
from mobpack_runtime.team.definition.types import FlowLimits, LoopNode, StepNode

Verdict = Literal["completed", "failed"]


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
        self.begun: set[str] = set()
        self.verdict: Verdict = "completed"
        self.trying: dict[str, str] = {}  # the sibling under way in each branch group
        self.parked: dict[str, list[str]] = {}


class Scheduler:
    def __init__(self, steps: Steps, limits: FlowLimits, on_end: Callable[[Verdict], None]) -> None:
        self._steps = steps
        self._run = steps.run
        self._limits = limits
        self._on_end = on_end
        self._serials = count()
        self._agenda: deque[Callable[[], None]] = deque()
        self._ready: list[tuple[int, int, str, _Frame]] = []
        self._waiting_bodies: list[tuple[int, int, str, _Frame, int]] = []
        self._active_steps = self._active_bodies = 0
        self._pumping = False

    def start(self, plan: FramePlan) -> None:
        self._do(partial(self._open_frame, plan, "", self._on_end))

    def _do(self, action: Callable[[], None]) -> None:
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
        if not (self._ready or self._waiting_bodies) or self._steps.stopped():
            return False
        most_steps, most_bodies = self._limits.max_active_nodes, self._limits.max_active_frames
        if self._ready and (not most_steps or self._active_steps < most_steps):
            _, _, name, frame = heappop(self._ready)
            self._agenda.append(partial(self._try, frame, name))
        # With no step running, only a nested body can free the bodies around it.
        elif self._waiting_bodies and (
            not most_bodies or self._active_bodies < most_bodies or not self._active_steps
        ):
            _, _, name, frame, iteration = heappop(self._waiting_bodies)
            self._agenda.append(partial(self._begin_iteration, frame, name, iteration))
        return bool(self._agenda)

    def _open_frame(self, plan: FramePlan, place: str, on_end: Callable[[Verdict], None]) -> None:
        frame = _Frame(plan, place, next(self._serials), on_end)
        if not plan.nodes:
            on_end("completed")
        for name in plan.roots:
            self._make_ready(frame, name)

    def _is_recorded(self, frame: _Frame, name: str) -> bool:
        node, run = frame.plan.nodes[name], self._run
        if isinstance(node, StepNode):
            return node_key(node.step_id, frame.place) in run.steps
        key = node_key(node.loop_id, frame.place)
        return key in run.loops or key in run.iterations

    def _make_ready(self, frame: _Frame, name: str) -> None:
        frame.waiting.pop(name, None)
        if self._is_recorded(frame, name):
            self._begin(frame, name)
        else:
            heappush(self._ready, (frame.serial, frame.plan.rank[name], name, frame))

    def _try(self, frame: _Frame, name: str) -> None:
        node = frame.plan.nodes[name]
        if isinstance(node, StepNode) and node.branch in frame.trying:
            frame.parked.setdefault(node.branch or "", []).append(name)
        else:
            self._begin(frame, name)

    def _begin(self, frame: _Frame, name: str, skip_because: str = "") -> None:
        if name in frame.begun:
            return
        frame.begun.add(name)
        frame.waiting.pop(name, None)
        node = frame.plan.nodes[name]
        if isinstance(node, LoopNode):
            self._begin_loop(frame, name, node, skip_because)
            return
        self._active_steps += 1
        ended = partial(self._step_ended, frame, name)
        if self._steps.begin(node.step_id, frame.place, ended, skip_because) and node.branch:
            frame.trying[node.branch] = name

    def _step_ended(self, frame: _Frame, name: str, status: NodeStatus) -> None:
        self._active_steps -= 1
        self._do(partial(self._settle, frame, name, status))

    def _settle(self, frame: _Frame, name: str, status: NodeStatus) -> None:
        node = frame.plan.nodes[name]
        if status == "canceled":
            return  # only a stopped run has these, and it ends without a verdict
        if status == "failed" and node.failure_policy == "escalate":
            frame.verdict = "failed"
        if isinstance(node, StepNode) and node.branch:
            self._settle_branch(frame, name, node.branch, status)
        for dependent in frame.plan.dependents.get(name, ()):
            if dependent not in frame.waiting:
                continue
            frame.waiting[dependent] -= 1
            is_last = not frame.waiting[dependent]
            needs_all = frame.plan.nodes[dependent].depends_on_mode == "all"
            if status == "completed" and (is_last or not needs_all):
                self._make_ready(frame, dependent)
            elif status != "completed" and (is_last or needs_all):
                self._begin(frame, dependent, f"'{name}' did not complete")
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
                heappush(self._ready, (frame.serial, frame.plan.rank[sibling], sibling, frame))

    def _begin_loop(self, frame: _Frame, name: str, node: LoopNode, skip_because: str) -> None:
        key, deepest = node_key(node.loop_id, frame.place), self._limits.max_frame_depth
        if key in self._run.loops:
            self._do(partial(self._settle, frame, name, self._run.loops[key].status))
        elif key in self._run.iterations:
            self._open_body(frame, name, self._run.iterations[key])
        elif skip_because:
            self._end_loop(frame, name, "skipped", skip_because)
        elif deepest and len(frame.plan.loops) >= deepest:
            self._steps.abort("internal", f"loop '{node.loop_id}' is past limits.max_frame_depth")
        else:
            self._await_body(frame, name, 0)

    def _await_body(self, frame: _Frame, name: str, iteration: int) -> None:
        deepest_first = -len(frame.plan.loops)
        heappush(self._waiting_bodies, (deepest_first, next(self._serials), name, frame, iteration))

    def _begin_iteration(self, frame: _Frame, name: str, iteration: int) -> None:
        most = self._steps.limits.max_loop_iterations
        if self._run.total_iterations >= most:
            self._steps.abort("loop_limit", f"loops ran {most} times (max_loop_iterations)")
            return
        loop_id = frame.plan.bodies[name].loops[-1]
        self._steps.record(ev.LoopIterated(self._run.start.run_id, loop_id, frame.place, iteration))
        self._open_body(frame, name, iteration)

    def _open_body(self, frame: _Frame, name: str, iteration: int) -> None:
        self._active_bodies += 1
        place = f"{frame.place}.{iteration}" if frame.place else str(iteration)
        on_end = partial(self._body_ended, frame, name, iteration)
        self._do(partial(self._open_frame, frame.plan.bodies[name], place, on_end))

    def _body_ended(self, frame: _Frame, name: str, iteration: int, verdict: Verdict) -> None:
        self._active_bodies -= 1
        node = frame.plan.nodes[name]
        assert isinstance(node, LoopNode)
        if verdict == "failed":
            self._end_loop(frame, name, "failed", "")
            return
        try:
            done = self._steps.values.holds(node.until)
        except InputError as error:
            self._steps.abort("internal", f"the condition of loop '{node.loop_id}': {error}")
            return
        if done:
            self._end_loop(frame, name, "completed", "")
        elif iteration + 1 < node.max_iterations:
            self._await_body(frame, name, iteration + 1)
        else:
            reason = f"its condition was still false after {node.max_iterations} iterations"
            self._end_loop(frame, name, "failed", reason)

    def _end_loop(self, frame: _Frame, name: str, status: NodeStatus, reason: str) -> None:
        loop_id, run_id = frame.plan.bodies[name].loops[-1], self._run.start.run_id
        self._steps.record(ev.LoopEnded(run_id, loop_id, frame.place, status, reason))
        self._do(partial(self._settle, frame, name, status))
