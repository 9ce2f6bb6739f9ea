"""What the scheduler asks of every kind of node, and what it gives them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Generic, Literal, Protocol, TypeVar

from msgspec import Struct

from mobpack_runtime.runs.flow_run import FlowRun
from mobpack_runtime.runs.plan import FramePlan
from mobpack_runtime.state.mob_state import RunState

N = TypeVar("N")

NodeStatus = Literal["completed", "failed", "skipped", "canceled"]
Verdict = Literal["completed", "failed"]


class Visit(Struct, Generic[N], gc=False):
    """One execution of a node. `place` is the iteration of each loop around it."""

    node: N
    place: str
    body: FramePlan | None
    on_end: Callable[[NodeStatus], None]


class Bodies(Protocol):
    """How a node has the scheduler run the frame inside it."""

    def when_room_for(self, body: FramePlan, begin: Callable[[], None]) -> None:
        """Call `begin` once the limit on active frames allows one more."""

    def run_body(self, body: FramePlan, place: str, on_end: Callable[[Verdict], None]) -> None: ...


class NodeKind(ABC, Generic[N]):
    """One instance runs all the nodes of its kind in one run. It never waits."""

    counts_as_active: ClassVar[bool] = True  # towards `limits.max_active_nodes`

    def __init__(self, run: FlowRun, bodies: Bodies) -> None:
        self.run = run
        self.bodies = bodies

    @abstractmethod
    def is_recorded(self, node: N, place: str) -> bool:
        """Whether the journal has it as under way or ended."""

    @abstractmethod
    def begin(self, visit: Visit[N], skip_because: str) -> bool:
        """Start it, skip it, or pick it up where the journal has it. True if it is under way."""

    @staticmethod
    @abstractmethod
    def status(state: RunState, node: N, place: str) -> NodeStatus | None:
        """None unless it has ended."""

    @staticmethod
    @abstractmethod
    def reopen(state: RunState, node: N, place: str) -> str | None:
        """Forget how it ended, for a retry. Return the place of its body, if that goes on."""
