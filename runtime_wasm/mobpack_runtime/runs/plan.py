"""A flow's frames, laid out once so that scheduling a node costs only its own edges."""

from collections import defaultdict
from collections.abc import Iterator

from mobpack_runtime.team.definition.types import Frame, LoopNode, Node, StepNode


class FramePlan:
    def __init__(self, frame: Frame, loops: tuple[str, ...] = ()) -> None:
        self.nodes: dict[str, Node] = frame.nodes
        self.loops = loops  # those around this frame, outermost first
        self.dependents: dict[str, list[str]] = defaultdict(list)
        self.needs: dict[str, int] = {}
        self.branches: dict[str, list[str]] = defaultdict(list)
        self.bodies: dict[str, FramePlan] = {}
        for name, node in frame.nodes.items():
            dependencies = set(node.depends_on)
            self.needs[name] = len(dependencies)
            for dependency in dependencies:
                self.dependents[dependency].append(name)
            if isinstance(node, LoopNode):
                self.bodies[name] = FramePlan(node.body, (*loops, node.loop_id))
            elif node.branch is not None:
                self.branches[node.branch].append(name)
        self.roots = [name for name, count in self.needs.items() if not count]
        self.rank = {name: rank for rank, name in enumerate(self._topological_order())}

    def _topological_order(self) -> list[str]:
        order, waiting = list(self.roots), dict(self.needs)
        for name in order:
            for dependent in self.dependents.get(name, ()):
                waiting[dependent] -= 1
                if not waiting[dependent]:
                    order.append(dependent)
        return order

    def steps(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each step here or deeper, with the loops around it."""
        for name, node in self.nodes.items():
            if isinstance(node, StepNode):
                yield node.step_id, self.loops
            else:
                yield from self.bodies[name].steps()
