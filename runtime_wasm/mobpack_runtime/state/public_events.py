"""The public shape of events: plain dicts, told apart by `kind["type"]`.

The TypeScript types are generated from these. A new stored event needs its kind here. The
runtime imports this module only for type checkers, so a page does not download it.
"""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from mobpack_runtime.agent.service import TurnStatus
from mobpack_runtime.limits.runs import LimitValue
from mobpack_runtime.state.events import WorkKind
from mobpack_runtime.state.public_run_events import RunKind, RuntimeId
from mobpack_runtime.team.definition.types import RuntimeMode


class TextBlock(TypedDict):
    type: Literal["text", "reasoning"]
    text: str


class ImageBlock(TypedDict):
    type: Literal["image"]
    media_type: NotRequired[str]
    data: NotRequired[str]
    path: NotRequired[str]


class FileBlock(TypedDict):
    type: Literal["file"]
    media_type: NotRequired[str]
    data: NotRequired[str]
    path: NotRequired[str]
    name: NotRequired[str]


class ToolCallBlock(TypedDict):
    type: Literal["tool_call"]
    id: str
    name: str
    arguments: str


class ToolResultBlock(TypedDict):
    type: Literal["tool_result"]
    call_id: str
    name: str
    content: str
    is_error: NotRequired[bool]
    images: NotRequired[Sequence[ImageBlock | FileBlock]]


EventBlock = TextBlock | ImageBlock | FileBlock | ToolCallBlock | ToolResultBlock


class EventMessage(TypedDict):
    role: Literal["user", "assistant", "tool"]
    blocks: Sequence[EventBlock]


class Activity(TypedDict):
    """What a member is doing. `serves_map` is there if that is an item of a map."""

    identity: str
    serves_map: NotRequired[bool]


class TurnStarted(Activity):
    type: Literal["turn_started"]


class Delta(Activity):
    """More of a reply, or why the reply starts again."""

    type: Literal["text_delta", "reasoning_delta", "reply_restarted"]
    delta: str


class MessageAdded(Activity):
    type: Literal["message"]
    message: EventMessage


class EventEdge(TypedDict):
    a: str
    b: str


class EventToolAccess(TypedDict, total=False):
    type: Literal["inherit", "allow_list", "deny_list", "read_only"]
    value: Sequence[str]


class Lineage(TypedDict):
    """Where an agent's helper came from."""

    parent: str
    depth: int
    ceiling: Sequence[str]
    delegation: NotRequired[str]


class PeerNote(TypedDict):
    """Who sent a peer message. A notice from the runtime has an empty `sender`."""

    sender: str
    hops: int
    chain: Sequence[str]
    request: str
    settles: str


class TurnOptions(TypedDict, total=False):
    timeout_ms: int
    output_schema: dict[str, Any]
    allowed_tools: Sequence[str]
    blocked_tools: Sequence[str]
    is_notice: bool
    fresh: bool


class Usage(TypedDict, total=False):
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cache_write_tokens: int
    cost_usd: float


class MobCreated(TypedDict):
    type: Literal["mob_created"]
    name: str
    digest: str | None
    signers: Sequence[str]


class DefinitionChanged(TypedDict):
    type: Literal["mob_definition_changed"]
    digest: str | None
    signers: Sequence[str]


class PayerSet(TypedDict):
    type: Literal["mob_payer_set"]
    granted_by: str
    principal: str


class ModelPinned(TypedDict):
    type: Literal["mob_model_pinned"]
    model: str


class MobStopped(TypedDict):
    type: Literal["mob_stopped"]


class MobResumed(TypedDict):
    type: Literal["mob_resumed"]


class MobCompleted(TypedDict):
    type: Literal["mob_completed"]


class MobReset(TypedDict):
    type: Literal["mob_reset"]


class MobDestroying(TypedDict):
    type: Literal["mob_destroying"]


class ChildCreated(TypedDict):
    type: Literal["child_mob_created"]
    child: str
    owner: str


class ChildDestroyed(TypedDict):
    type: Literal["child_mob_destroyed"]
    child: str


class MemberSpawned(TypedDict):
    type: Literal["member_spawned"]
    agent_identity: str
    role: str
    generation: int
    fence_token: int
    session_id: str
    runtime_mode: RuntimeMode
    labels: dict[str, str]
    instructions: Sequence[str]
    context: Any
    model: str | None
    access: EventToolAccess | None
    addressable: bool | None
    lineage: Lineage | None
    durable: bool
    host: str | None
    serves_map: bool
    follows_profile_mode: bool
    agent_runtime_id: RuntimeId


class MemberRefenced(TypedDict):
    type: Literal["member_refenced"]
    agent_identity: str
    fence_token: int


class MemberUpdated(TypedDict):
    type: Literal["member_updated"]
    agent_identity: str
    labels: dict[str, str]
    instructions: Sequence[str]


class MemberRecast(TypedDict):
    type: Literal["member_recast"]
    agent_identity: str
    role: str
    runtime_mode: RuntimeMode


class RetirementStarted(TypedDict):
    type: Literal["member_retirement_started"]
    agent_identity: str
    respawn: bool


class MemberRetired(TypedDict):
    type: Literal["member_retired"]
    agent_identity: str
    generation: int
    role: str


class MemberReset(TypedDict):
    type: Literal["member_reset"]
    agent_identity: str
    generation: int


class KickoffUpdated(TypedDict):
    type: Literal["member_kickoff_updated"]
    agent_identity: str
    phase: str


class MembersWired(TypedDict):
    type: Literal["members_wired"]
    a: str
    b: str


class MembersWiredBatch(TypedDict):
    type: Literal["members_wired_batch"]
    edges: list[EventEdge]


class MembersUnwired(TypedDict):
    type: Literal["members_unwired"]
    a: str
    b: str


class WorkQueued(TypedDict):
    type: Literal["work_queued"]
    agent_identity: str
    work_ref: str
    kind: WorkKind
    message: int
    budget: str
    steer: bool
    peer: PeerNote | None
    options: TurnOptions | None
    text: NotRequired[str]


class WorkStarted(TypedDict):
    type: Literal["work_started"]
    agent_identity: str
    work_refs: Sequence[str]
    news: int


class WorkJoined(TypedDict):
    type: Literal["work_joined"]
    agent_identity: str
    work_ref: str


class WorkCanceling(TypedDict):
    type: Literal["work_canceling"]
    agent_identity: str


class WorkFinished(TypedDict):
    type: Literal["work_finished"]
    agent_identity: str
    status: TurnStatus
    reply: int
    error: str
    text: NotRequired[str]


class WorkDropped(TypedDict):
    type: Literal["work_dropped"]
    agent_identity: str
    work_ref: str
    reason: str


class ApprovalRequested(TypedDict):
    type: Literal["approval_requested"]
    agent_identity: str
    call_id: str
    tool: str
    arguments: str
    run_id: str


class ApprovalDecided(TypedDict):
    type: Literal["approval_decided"]
    agent_identity: str
    call_id: str
    approved: bool
    reason: str


class QuestionAsked(TypedDict):
    type: Literal["question_asked"]
    agent_identity: str
    question_id: str
    text: str
    schema: dict[str, Any] | None
    run_id: str


class QuestionAnswered(TypedDict):
    type: Literal["question_answered"]
    agent_identity: str
    question_id: str
    reply: int
    text: NotRequired[str]  # the answer, as JSON


class BudgetOpened(TypedDict):
    type: Literal["budget_opened"]
    budget: str
    limits: dict[str, LimitValue] | None
    model: str | None


class UsageRecorded(TypedDict):
    type: Literal["usage_recorded"]
    agent_identity: str
    budget: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    tool_calls: int
    worked: bool
    cost_usd: float | None


class UsageForwarded(TypedDict):
    type: Literal["usage_forwarded"]
    spender: str
    budget: str
    usage: Usage
    tool_calls: int


class HelperCharged(TypedDict):
    type: Literal["helper_charged"]
    budget: str


class WaitExcused(TypedDict):
    type: Literal["wait_excused"]
    budget: str


class TimeCorrected(TypedDict):
    type: Literal["time_corrected"]
    budget: str
    active_ms: int


class LimitReached(TypedDict):
    type: Literal["limit_reached"]
    budget: str
    limit: str
    count: int


class BudgetStopped(TypedDict):
    type: Literal["budget_stopped"]
    budget: str
    cause: str
    reason: str


LiveKind = TurnStarted | Delta | MessageAdded
StoredKind = (
    MobCreated
    | DefinitionChanged
    | ModelPinned
    | PayerSet
    | MobStopped
    | MobResumed
    | MobCompleted
    | MobReset
    | MobDestroying
    | ChildCreated
    | ChildDestroyed
    | MemberSpawned
    | MemberRefenced
    | MemberUpdated
    | MemberRecast
    | RetirementStarted
    | MemberRetired
    | MemberReset
    | KickoffUpdated
    | MembersWired
    | MembersWiredBatch
    | MembersUnwired
    | WorkQueued
    | WorkStarted
    | WorkJoined
    | WorkCanceling
    | WorkFinished
    | WorkDropped
    | ApprovalRequested
    | ApprovalDecided
    | BudgetOpened
    | UsageRecorded
    | UsageForwarded
    | HelperCharged
    | WaitExcused
    | TimeCorrected
    | LimitReached
    | BudgetStopped
    | QuestionAsked
    | QuestionAnswered
    | RunKind
)
EventKind = LiveKind | StoredKind


class PublicEvent(TypedDict):
    """Live activity, such as `text_delta`, is not stored and has no cursor."""

    cursor: int | None
    timestamp: str
    mob_id: str
    kind: EventKind
