"""A mob's state. Only `fold` changes it, and a snapshot is this, encoded."""

import re
import zlib
from typing import Literal

from msgspec import Struct

from mobpack_runtime.files import FileTable
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.state.events import (
    ApprovalDecided,
    ApprovalRequested,
    BudgetStopped,
    FlowStarted,
    ItemsBegun,
    ItemStarted,
    LoopEnded,
    MemberSpawned,
    PayerSet,
    QuestionAnswered,
    QuestionAsked,
    StepCanceled,
    StepCompleted,
    StepDispatched,
    StepFailed,
    StepSkipped,
    WorkFinished,
    WorkQueued,
)

MobStatus = Literal["Creating", "Running", "Stopped", "Completed", "Destroyed"]
StepEnded = StepCompleted | StepFailed | StepSkipped | StepCanceled

COST_DIGITS = 10  # of a sum of costs, which hides the order in which they were added

_ALL_CALLS = 1 << 30  # for a stored snapshot that gives no `calls_allowed`


class Member(Struct, omit_defaults=True, gc=False):
    spawn: MemberSpawned
    idle_since: int
    retiring: bool = False
    respawning: bool = False
    kickoff: str | None = None
    wired: set[str] = set()
    has_had_peers: bool = False
    peer_news: dict[str, bool] = {}  # who joined (True) or left since its last turn began
    open_requests: dict[str, str] = {}  # the sender of each request that it has not answered
    request_budgets: dict[str, str] = {}  # what each of those charges
    requests_sent: int = 0
    queue: dict[str, WorkQueued] = {}
    steers: int = 0  # how many in the queue
    # The turn under way.
    turn: list[WorkQueued] = []
    lead: WorkQueued | None = None
    turn_id: int = 0
    news: int = 0
    canceling: bool = False
    worked: bool = False
    wrote_to: set[str] | None = None  # an empty set for each member would slow a large mob
    charges: int = 0  # so that a host's report of its spending can be repeated
    calls_allowed: int = _ALL_CALLS  # of its last reply
    turns: int = 0
    tokens: int = 0
    last: WorkFinished | None = None

    def holds(self, work: WorkQueued) -> bool:
        """Whether this waits for a turn that the host starts, instead of starting one."""
        return work.kind == "peer" and self.spawn.runtime_mode == "turn_driven"


class Spending(Struct, omit_defaults=True, gc=False):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    priced_calls: int = 0
    priced_usd: float = 0.0  # what those cost


class Budget(Struct, omit_defaults=True):
    """What a run, or one piece of outside work, has spent. It also charges its `parent`."""

    limits: Limits | None = None  # None for the mob's own
    model: str | None = None
    parent: str = ""
    tokens: int = 0
    tool_calls: int = 0
    helpers: int = 0
    active_ms: int = 0  # time while no process drove the run does not count
    last_active: int = 0
    spending: dict[str, Spending] = {}
    stop: BudgetStopped | None = None
    cut_short: dict[str, int] = {}  # how many things each limit has refused or cut
    priced_usd: float = 0.0
    unpriced_calls: int = 0


class Items(Struct, omit_defaults=True):
    """Those of one step. Each table is by index."""

    begun: ItemsBegun
    under_way: dict[int, ItemStarted] = {}
    replies: dict[int, int] = {}
    errors: dict[int, str] = {}


class StepState(Struct, omit_defaults=True):
    pending: dict[str, StepDispatched] = {}  # by identity
    replies: dict[str, int] = {}  # in finishing order
    errors: list[str] = []
    ended: StepEnded | None = None
    message: int = 0  # what its targets were asked
    items: Items | None = None

    @property
    def awaits_retry(self) -> bool:
        """It failed in an earlier try of its run, and has not begun again."""
        return self.ended is None and not self.pending and self.items is None


class RunState(Struct, omit_defaults=True):
    start: FlowStarted
    started_at: int
    first_cursor: int
    steps: dict[str, StepState] = {}  # by `node_key`; ended steps stand in the order of ending
    iterations: dict[str, int] = {}  # of the loops under way
    loops: dict[str, LoopEnded] = {}
    total_iterations: int = 0
    failures_in_a_row: int = 0
    escalations: dict[str, str] = {}  # the step that each work ref reports
    escalation_error: str = ""
    lead_turn: WorkFinished | None = None
    last_word: int = 0  # the lead's, or in a flow anybody's
    retries: int = 0
    files: FileTable = {}


def node_key(name: str, place: str) -> str:
    return f"{place}/{name}"


def item_id(begun: ItemsBegun, index: int) -> str:
    """Names an item's tool call or question, in every try. A person may have to type it."""
    step = begun.step_id
    if not re.fullmatch(r"[\w-]+", step, re.ASCII):
        step = f"{zlib.crc32(step.encode()):08x}"
    parts = [begun.run_id, step, begun.place, str(index) if begun.is_map else ""]
    return ".".join(filter(None, parts))


def name_and_place(key: str) -> tuple[str, str]:
    place, _, name = key.partition("/")
    return name, place


class MobState(Struct, omit_defaults=True):
    status: MobStatus = "Creating"
    name: str = ""
    digest: str | None = None
    signers: tuple[str, ...] = ()
    model: str | None = None
    cursor: int = 0
    last_fence: int = 0
    members: dict[str, Member] = {}
    runs: dict[str, RunState] = {}  # unfinished ones only
    budgets: dict[str, Budget] = {}
    open_work: dict[str, int] = {}  # by budget
    host_work: set[str] = set()  # the refs of open work from outside
    outcomes: dict[str, WorkFinished] = {}  # of the newest work that somebody may ask about
    approvals: dict[str, tuple[ApprovalRequested, ApprovalDecided | None]] = {}  # by call id
    questions: dict[str, tuple[QuestionAsked, QuestionAnswered | None]] = {}  # by id
    children: dict[str, str] = {}  # each child mob's owner
    files: FileTable = {}  # of work from outside any run
    payer: PayerSet | None = None


class RosterIndex:
    """Identities by role and by label, so that finding a few among many is quick."""

    def __init__(self, state: MobState) -> None:
        self._index: dict[tuple[str | None, str], dict[str, None]] = {}
        for member in state.members.values():
            self.add(member.spawn)

    def add(self, spawn: MemberSpawned) -> None:
        for key in (None, spawn.role), *spawn.labels.items():
            self._index.setdefault(key, {})[spawn.agent_identity] = None

    def remove(self, spawn: MemberSpawned) -> None:
        for key in (None, spawn.role), *spawn.labels.items():
            del self._index[key][spawn.agent_identity]
            if not self._index[key]:
                del self._index[key]

    def matching(self, role: str | None, labels: dict[str, str]) -> list[str]:
        """There must be a role or a label."""
        if not labels:
            return list(self._index.get((None, role or ""), ()))
        keys: list[tuple[str | None, str]] = list(labels.items())
        if role is not None:
            keys.append((None, role))
        fewest, *others = sorted((self._index.get(key, {}) for key in keys), key=len)
        return [identity for identity in fewest if all(identity in other for other in others)]
