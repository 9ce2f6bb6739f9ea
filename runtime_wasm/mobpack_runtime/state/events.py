"""What a mob's stream holds.

Events are stored as arrays, so a field may be added only at the end and with a default. A field
named `message` or `reply` holds a message's number. A `place` is the iteration of each loop around
a step, as in "0.2".
"""

from typing import Any, Literal

from msgspec import Raw, Struct

from mobpack_runtime.agent.service import TurnStatus
from mobpack_runtime.files import FileChanges
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import Usage
from mobpack_runtime.team.definition.types import RuntimeMode

WorkKind = Literal["host", "kickoff", "peer", "step", "delegate"]
OutputShape = Literal["bare", "by_target", "list", "only_item", "items"]


class ToolAccess(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Narrows one member's tools. `value` has the names of a list."""

    type: Literal["inherit", "allow_list", "deny_list", "read_only"] = "inherit"
    value: tuple[str, ...] = ()


class TurnOptions(Struct, frozen=True, omit_defaults=True):
    timeout_ms: int | None = None
    output_schema: dict[str, Any] | None = None
    allowed_tools: tuple[str, ...] | None = None
    blocked_tools: tuple[str, ...] | None = None
    is_notice: bool = False  # nobody waits for the reply, so there need be none
    fresh: bool = False  # the model sees nothing of the member's earlier turns


class Target(Struct, frozen=True, gc=False):
    identity: str
    generation: int


class Edge(Struct, frozen=True, gc=False):
    a: str
    b: str


class Event(Struct, array_like=True, frozen=True, gc=False):
    pass


class MobCreated(Event, tag="mob_created", frozen=True):
    name: str
    digest: str | None  # of its pack; a mob without one has its definition in the store
    signers: tuple[str, ...] = ()  # the fingerprints of that pack's trusted keys


class DefinitionChanged(Event, tag="mob_definition_changed", frozen=True):
    digest: str | None
    signers: tuple[str, ...] = ()


class PayerSet(Event, tag="mob_payer_set", frozen=True):
    """The mob was made for the holder of a grant, whose budget pays for all its work."""

    granted_by: str  # a mob's id
    principal: str


class ModelPinned(Event, tag="mob_model_pinned", frozen=True):
    """The mob was made for one run, whose model also takes any later work."""

    model: str


class MobStopped(Event, tag="mob_stopped", frozen=True):
    pass


class MobResumed(Event, tag="mob_resumed", frozen=True):
    pass


class MobCompleted(Event, tag="mob_completed", frozen=True):
    pass


class MobReset(Event, tag="mob_reset", frozen=True):
    pass


class MobDestroying(Event, tag="mob_destroying", frozen=True):
    pass


class ChildCreated(Event, tag="child_mob_created", frozen=True):
    child: str
    owner: str


class ChildDestroyed(Event, tag="child_mob_destroyed", frozen=True):
    child: str


class Lineage(Struct, frozen=True, omit_defaults=True):
    """Where an agent's helper came from. It can never run a tool outside `ceiling`."""

    parent: str
    depth: int
    ceiling: tuple[str, ...]
    delegation: str = ""  # the key of the `delegate` call that it serves


class MemberSpawned(Event, tag="member_spawned", frozen=True):
    agent_identity: str
    role: str
    generation: int
    fence_token: int
    session_id: str
    runtime_mode: RuntimeMode
    labels: dict[str, str]
    instructions: tuple[str, ...] = ()
    context: Any = None
    model: str | None = None
    access: ToolAccess | None = None
    addressable: bool | None = None
    lineage: Lineage | None = None
    durable: bool = False
    host: str | None = None
    serves_map: bool = False  # it takes a map's items, and no step addresses it
    follows_profile_mode: bool = False  # its spec chose no `runtime_mode`


class MemberRefenced(Event, tag="member_refenced", frozen=True):
    agent_identity: str
    fence_token: int


class MemberUpdated(Event, tag="member_updated", frozen=True):
    agent_identity: str
    labels: dict[str, str]
    instructions: tuple[str, ...]


class MemberRecast(Event, tag="member_recast", frozen=True):
    """A new version of the team has renamed the member's role, or changed that role's mode."""

    agent_identity: str
    role: str
    runtime_mode: RuntimeMode


class RetirementStarted(Event, tag="member_retirement_started", frozen=True):
    agent_identity: str
    respawn: bool


class MemberRetired(Event, tag="member_retired", frozen=True):
    agent_identity: str
    generation: int
    role: str


class MemberReset(Event, tag="member_reset", frozen=True):
    agent_identity: str
    generation: int


class KickoffUpdated(Event, tag="member_kickoff_updated", frozen=True):
    agent_identity: str
    phase: str


class MembersWired(Event, tag="members_wired", frozen=True):
    a: str
    b: str


class MembersWiredBatch(Event, tag="members_wired_batch", frozen=True):
    edges: list[Edge]


class MembersUnwired(Event, tag="members_unwired", frozen=True):
    a: str
    b: str


class PeerNote(Struct, array_like=True, frozen=True, gc=False):
    """Who sent a peer message, and the chain of messages that caused it."""

    sender: str  # empty for a notice from the runtime
    hops: int
    chain: tuple[str, ...]
    request: str = ""  # the id of the request that this is
    settles: str = ""  # the id of the request that this answers for good


class WorkQueued(Event, tag="work_queued", frozen=True):
    agent_identity: str
    work_ref: str
    kind: WorkKind
    message: int
    budget: str
    steer: bool = False
    peer: PeerNote | None = None
    options: TurnOptions | None = None


class WorkStarted(Event, tag="work_started", frozen=True):
    """A turn begins. The last item leads it; those before were held for it."""

    agent_identity: str
    work_refs: tuple[str, ...]
    news: int  # a message about peers that joined or left, or 0


class WorkJoined(Event, tag="work_joined", frozen=True):
    agent_identity: str
    work_ref: str


class WorkCanceling(Event, tag="work_canceling", frozen=True):
    agent_identity: str


class WorkFinished(Event, tag="work_finished", frozen=True):
    """The turn ends, and with it each item that was part of it."""

    agent_identity: str
    status: TurnStatus
    reply: int
    error: str


class WorkDropped(Event, tag="work_dropped", frozen=True):
    agent_identity: str
    work_ref: str
    reason: str


class ApprovalRequested(Event, tag="approval_requested", frozen=True):
    agent_identity: str
    call_id: str
    tool: str
    arguments: str
    run_id: str = ""  # if a step makes the call; `agent_identity` is then that step's id


class ApprovalDecided(Event, tag="approval_decided", frozen=True):
    agent_identity: str
    call_id: str
    approved: bool
    reason: str


class QuestionAsked(Event, tag="question_asked", frozen=True):
    agent_identity: str
    question_id: str
    text: str
    schema: dict[str, Any] | None
    run_id: str = ""  # if a step asks; `agent_identity` is then that step's id


class QuestionAnswered(Event, tag="question_answered", frozen=True):
    agent_identity: str
    question_id: str
    reply: int  # the answer, as JSON


class BudgetOpened(Event, tag="budget_opened", frozen=True):
    """For work from outside any run, and all that it causes."""

    budget: str
    limits: Limits | None = None
    model: str | None = None


class UsageRecorded(Event, tag="usage_recorded", frozen=True):
    agent_identity: str
    budget: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    tool_calls: int
    worked: bool  # it called a tool other than the peer tools
    cost_usd: float | None = None  # as priced then, whatever the table says later


class UsageForwarded(Event, tag="usage_forwarded", frozen=True):
    """Usage charged to a budget that lies in another mob, or above the spender's own."""

    spender: str
    budget: str
    usage: Usage
    tool_calls: int


class HelperCharged(Event, tag="helper_charged", frozen=True):
    budget: str


class WaitExcused(Event, tag="wait_excused", frozen=True):
    """The time since this budget was last used went on waiting for a person."""

    budget: str


class TimeCorrected(Event, tag="time_corrected", frozen=True):
    """The clock has jumped, or the process was suspended. This is the time really used."""

    budget: str
    active_ms: int


class LimitReached(Event, tag="limit_reached", frozen=True):
    """A limit refused or cut `count` things, and the work went on without them."""

    budget: str
    limit: str
    count: int


class BudgetStopped(Event, tag="budget_stopped", frozen=True):
    budget: str
    cause: str
    reason: str


class FlowStarted(Event, tag="flow_started", frozen=True):
    """A run begins; its id is also its budget's. A conversation has a `lead` and no flow."""

    run_id: str
    flow_id: str | None
    params: dict[str, Any]
    lead: str | None
    result_step: str | None
    model: str | None
    limits: Limits
    parent_budget: str = ""
    result_rivals: tuple[str, ...] = ()  # the others in the result step's branch, which may win

    def gives_result(self, step_id: str) -> bool:
        return step_id == self.result_step or step_id in self.result_rivals


class FlowResumed(Event, tag="flow_resumed", frozen=True):
    run_id: str
    limits: Limits


class FlowRetried(Event, tag="flow_retried", frozen=True):
    """A failed run is open again. The state had dropped it, so `kept` brings it back."""

    run_id: str
    kept: Raw  # its `RunState` and `Budget`, without what is to be done again


class FilesChanged(Event, tag="files_changed", frozen=True):
    run_id: str  # empty for the mob's own files, which work from outside any run has
    files: FileChanges


class FlowCompleted(Event, tag="flow_completed", frozen=True):
    run_id: str
    flow_id: str | None


class FlowFailed(Event, tag="flow_failed", frozen=True):
    run_id: str
    flow_id: str | None
    reason: str
    cause: str


class FlowCanceled(Event, tag="flow_canceled", frozen=True):
    run_id: str
    flow_id: str | None
    cause: str


class StepEvent(Event, frozen=True):
    run_id: str
    step_id: str
    place: str


class StepDispatched(StepEvent, tag="step_dispatched", frozen=True):
    target: Target
    work_ref: str
    message: int
    attempt: int


class StepTargetCompleted(StepEvent, tag="step_target_completed", frozen=True):
    target: Target
    reply: int


class StepTargetFailed(StepEvent, tag="step_target_failed", frozen=True):
    target: Target
    reason: str
    retried: bool


class ItemsBegun(StepEvent, tag="items_begun", frozen=True):
    """A map has an item for each of its list. A code step or a question has a single one."""

    count: int
    is_map: bool
    outputs_seen: int  # how many steps had completed, whose outputs its templates read


class ItemEvent(StepEvent, frozen=True):
    index: int


class ItemStarted(ItemEvent, tag="item_started", frozen=True):
    attempt: int
    agent_identity: str = ""  # who takes it, if a member does
    work_ref: str = ""


class ItemCompleted(ItemEvent, tag="item_completed", frozen=True):
    reply: int
    done: int  # how many items have completed, with this one
    count: int


class ItemFailed(ItemEvent, tag="item_failed", frozen=True):
    reason: str
    retried: bool


class StepCompleted(StepEvent, tag="step_completed", frozen=True):
    shape: OutputShape
    is_json: bool


class StepFailed(StepEvent, tag="step_failed", frozen=True):
    reason: str


class StepSkipped(StepEvent, tag="step_skipped", frozen=True):
    reason: str


class StepCanceled(StepEvent, tag="step_canceled", frozen=True):
    pass


class LoopIterated(Event, tag="loop_iteration_started", frozen=True):
    run_id: str
    loop_id: str
    place: str
    iteration: int


class LoopEnded(Event, tag="loop_ended", frozen=True):
    run_id: str
    loop_id: str
    place: str
    status: Literal["completed", "failed", "skipped", "canceled"]
    reason: str


class TopologyViolation(Event, tag="topology_violation", frozen=True):
    from_role: str
    to_role: str


class SupervisorEscalation(Event, tag="supervisor_escalation", frozen=True):
    run_id: str
    step_id: str
    escalated_to: str
    work_ref: str


class SupervisorEscalationFailed(Event, tag="supervisor_escalation_failed", frozen=True):
    run_id: str
    step_id: str
    reason: str


MobEvent = (
    MobCreated | DefinitionChanged | ModelPinned | MobStopped | MobResumed | MobCompleted | MobReset
    | PayerSet | MobDestroying | ChildCreated | ChildDestroyed
    | MemberSpawned | MemberRefenced | MemberUpdated | MemberRecast
    | RetirementStarted | MemberRetired
    | KickoffUpdated | MembersWired | MembersWiredBatch | MembersUnwired
    | WorkQueued | WorkStarted | WorkJoined | WorkCanceling | WorkFinished | WorkDropped
    | ApprovalRequested | ApprovalDecided | WaitExcused | MemberReset
    | BudgetOpened | UsageRecorded | UsageForwarded | HelperCharged | BudgetStopped
    | TimeCorrected | LimitReached | QuestionAsked | QuestionAnswered | FilesChanged
    | ItemsBegun | ItemStarted | ItemCompleted | ItemFailed
    | FlowStarted | FlowResumed | FlowRetried | FlowCompleted | FlowFailed | FlowCanceled
    | StepDispatched | StepTargetCompleted | StepTargetFailed
    | StepCompleted | StepFailed | StepSkipped | StepCanceled | LoopIterated | LoopEnded
    | TopologyViolation | SupervisorEscalation | SupervisorEscalationFailed
)  # fmt: skip

# Milliseconds since the epoch, and the event.
Entry = tuple[int, MobEvent]
