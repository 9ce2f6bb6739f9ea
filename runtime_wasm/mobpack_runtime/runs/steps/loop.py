"""The loop: a frame that is run again until its condition holds."""

from functools import partial
from itertools import count

from mobpack_runtime.errors import InputError
from mobpack_runtime.runs.steps.kind import NodeKind, NodeStatus, Verdict, Visit
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import RunState, node_key
from mobpack_runtime.team.definition.types import LoopNode

LoopVisit = Visit[LoopNode]


def _place_of(outer_place: str, iteration: int) -> str:
    return f"{outer_place}.{iteration}" if outer_place else str(iteration)


class Loops(NodeKind[LoopNode]):
    counts_as_active = False

    def is_recorded(self, node: LoopNode, place: str) -> bool:
        key = node_key(node.loop_id, place)
        return key in self.run.state.loops or key in self.run.state.iterations

    def begin(self, visit: LoopVisit, skip_because: str) -> bool:
        assert visit.body is not None
        state = self.run.state
        loop_id = visit.node.loop_id
        key = node_key(loop_id, visit.place)
        deepest = self.run.flow_limits.max_frame_depth
        if key in state.loops:
            visit.on_end(state.loops[key].status)
        elif key in state.iterations:
            self._run_body(visit, state.iterations[key])
        elif skip_because:
            self._end(visit, "skipped", skip_because)
        elif deepest and len(visit.body.loops) > deepest:
            self.run.abort("internal", f"loop '{loop_id}' is past limits.max_frame_depth")
        else:
            self._await_room(visit, 0)
        return key not in state.loops

    def _await_room(self, visit: LoopVisit, iteration: int) -> None:
        assert visit.body is not None
        self.bodies.when_room_for(visit.body, partial(self._begin_iteration, visit, iteration))

    def _begin_iteration(self, visit: LoopVisit, iteration: int) -> None:
        run = self.run
        most = run.limits.max_loop_iterations
        if run.state.total_iterations >= most:
            run.abort("loop_limit", f"loops ran {most} times (max_loop_iterations)")
            return
        run.record(ev.LoopIterated(run.id, visit.node.loop_id, visit.place, iteration))
        self._run_body(visit, iteration)

    def _run_body(self, visit: LoopVisit, iteration: int) -> None:
        assert visit.body is not None
        on_end = partial(self._body_ended, visit, iteration)
        self.bodies.run_body(visit.body, _place_of(visit.place, iteration), on_end)

    def _body_ended(self, visit: LoopVisit, iteration: int, verdict: Verdict) -> None:
        node = visit.node
        if verdict == "failed":
            self._end(visit, "failed", "")
            return
        try:
            is_done = self.run.values.holds(node.until)
        except InputError as error:
            self.run.abort("internal", f"the condition of loop '{node.loop_id}': {error}")
            return
        if is_done:
            self._end(visit, "completed", "")
        elif iteration + 1 < node.max_iterations:
            self._await_room(visit, iteration + 1)
        else:
            reason = f"its condition was still false after {node.max_iterations} iterations"
            self._end(visit, "failed", reason)

    def _end(self, visit: LoopVisit, status: NodeStatus, reason: str) -> None:
        self.run.record(ev.LoopEnded(self.run.id, visit.node.loop_id, visit.place, status, reason))
        visit.on_end(status)

    @staticmethod
    def status(state: RunState, node: LoopNode, place: str) -> NodeStatus | None:
        ended = state.loops.get(node_key(node.loop_id, place))
        return ended.status if ended else None

    @staticmethod
    def reopen(state: RunState, node: LoopNode, place: str) -> str | None:
        """It goes on in its last iteration."""
        key = node_key(node.loop_id, place)
        state.loops.pop(key, None)
        if key not in state.iterations:
            begun = next(n for n in count() if not _has_begun(state, node, _place_of(place, n)))
            if not begun:
                return None
            state.iterations[key] = begun - 1
        return _place_of(place, state.iterations[key])


def _has_begun(state: RunState, loop: LoopNode, place: str) -> bool:
    keys = (node_key(node.id, place) for node in loop.body.nodes.values())
    return any(key in state.steps or key in state.loops or key in state.iterations for key in keys)
