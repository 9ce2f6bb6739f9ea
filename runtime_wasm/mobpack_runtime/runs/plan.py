"""A flow's frames, laid out once so that scheduling a node costs only its own edges."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mobpack_runtime.team.definition.types import Frame, Node


class Choice(NamedTuple):
    """Dependencies of one node, of which any one is enough."""

    dependent: str
    branch: str  # empty for all the dependencies of a node in the mode `any`


class FramePlan:
    def __init__(self, frame: Frame, loops: tuple[str, ...] = ()) -> None:
        self.nodes: dict[str, Node] = frame.nodes
        self.loops = loops  # those around this frame, outermost first
        self.dependents: dict[str, list[tuple[str, Choice | None]]] = defaultdict(list)
        self.needs: dict[str, int] = {}  # a node's plain dependencies, and its choices
        self.choices: Counter[Choice] = Counter()  # how many dependencies each has
        self.branches: dict[str, list[str]] = defaultdict(list)
        self.bodies: dict[str, FramePlan] = {}
        for name, node in frame.nodes.items():
            self._add_dependencies(name, node)
            if node.body is not None:
                self.bodies[name] = FramePlan(node.body, (*loops, node.id))
            if node.branch is not None:
                self.branches[node.branch].append(name)
        self.roots = [name for name, count in self.needs.items() if not count]
        self.rank = {name: rank for rank, name in enumerate(self._topological_order())}

    def _add_dependencies(self, name: str, node: Node) -> None:
        """Only one step of a branch can complete, so a node that joins them needs only that one."""
        self.needs[name] = 0
        for dependency in set(node.depends_on):
            choice = None
            if node.depends_on_mode == "any":
                choice = Choice(name, "")
            elif branch := self.nodes[dependency].branch:
                choice = Choice(name, branch)
            if choice is None or choice not in self.choices:
                self.needs[name] += 1
            if choice is not None:
                self.choices[choice] += 1
            self.dependents[dependency].append((name, choice))

    def _topological_order(self) -> list[str]:
        order = list(self.roots)
        waiting = {name: len(set(node.depends_on)) for name, node in self.nodes.items()}
        for name in order:
            for dependent, _ in self.dependents.get(name, ()):
                waiting[dependent] -= 1
                if not waiting[dependent]:
                    order.append(dependent)
        return order

    def steps(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each step here or deeper, with the loops around it."""
        for name, node in self.nodes.items():
            if name in self.bodies:
                yield from self.bodies[name].steps()
            else:
                yield node.id, self.loops
