"""The public shape of the events of runs. `public_events` has the rest."""

from typing import Any, Literal, NotRequired, TypedDict

from mobpack_runtime.limits.runs import LimitValue
from mobpack_runtime.state.events import OutputShape


class RuntimeId(TypedDict):
    identity: str
    generation: int


class StepEvent(TypedDict):
    """`place` is the iteration of each loop around the step, as in "0.2"."""

    run_id: str
    step_id: str
    place: str


class FlowStarted(TypedDict):
    type: Literal["flow_started"]
    run_id: str
    flow_id: str | None
    params: dict[str, Any]
    lead: str | None
    result_step: str | None
    result_rivals: list[str]
    model: str | None
    limits: dict[str, LimitValue]
    parent_budget: str


class FlowResumed(TypedDict):
    type: Literal["flow_resumed"]
    run_id: str
    limits: dict[str, LimitValue]


class EventFile(TypedDict):
    sha256: str
    size: int
    media_type: str
    text_sha256: NotRequired[str]


class FilesChanged(TypedDict):
    type: Literal["files_changed"]
    run_id: str
    files: dict[str, EventFile | None]


class FlowRetried(TypedDict):
    type: Literal["flow_retried"]
    run_id: str


class FlowCompleted(TypedDict):
    type: Literal["flow_completed"]
    run_id: str
    flow_id: str | None


class FlowFailed(TypedDict):
    type: Literal["flow_failed"]
    run_id: str
    flow_id: str | None
    reason: str
    cause: str


class FlowCanceled(TypedDict):
    type: Literal["flow_canceled"]
    run_id: str
    flow_id: str | None
    cause: str


class StepDispatched(StepEvent):
    type: Literal["step_dispatched"]
    target: RuntimeId
    work_ref: str
    message: int
    attempt: int


class StepTargetCompleted(StepEvent):
    type: Literal["step_target_completed"]
    target: RuntimeId
    reply: int


class StepTargetFailed(StepEvent):
    type: Literal["step_target_failed"]
    target: RuntimeId
    reason: str
    retried: bool


class ItemsBegun(StepEvent):
    type: Literal["items_begun"]
    count: int
    is_map: bool
    outputs_seen: int


class ItemStarted(StepEvent):
    type: Literal["item_started"]
    index: int
    attempt: int
    agent_identity: str
    work_ref: str


class ItemCompleted(StepEvent):
    type: Literal["item_completed"]
    index: int
    reply: int
    done: int
    count: int


class ItemFailed(StepEvent):
    type: Literal["item_failed"]
    index: int
    reason: str
    retried: bool


class StepCompleted(StepEvent):
    type: Literal["step_completed"]
    shape: OutputShape
    is_json: bool


class StepFailed(StepEvent):
    type: Literal["step_failed"]
    reason: str


class StepSkipped(StepEvent):
    type: Literal["step_skipped"]
    reason: str


class StepCanceled(StepEvent):
    type: Literal["step_canceled"]


class LoopIterated(TypedDict):
    type: Literal["loop_iteration_started"]
    run_id: str
    loop_id: str
    place: str
    iteration: int


class LoopEnded(TypedDict):
    type: Literal["loop_ended"]
    run_id: str
    loop_id: str
    place: str
    status: Literal["completed", "failed", "skipped", "canceled"]
    reason: str


class TopologyViolation(TypedDict):
    type: Literal["topology_violation"]
    from_role: str
    to_role: str


class SupervisorEscalation(TypedDict):
    type: Literal["supervisor_escalation"]
    run_id: str
    step_id: str
    escalated_to: str
    work_ref: str


class SupervisorEscalationFailed(TypedDict):
    type: Literal["supervisor_escalation_failed"]
    run_id: str
    step_id: str
    reason: str


RunKind = (
    FlowStarted
    | FlowResumed
    | FilesChanged
    | FlowRetried
    | FlowCompleted
    | FlowFailed
    | FlowCanceled
    | StepDispatched
    | StepTargetCompleted
    | StepTargetFailed
    | ItemsBegun
    | ItemStarted
    | ItemCompleted
    | ItemFailed
    | StepCompleted
    | StepFailed
    | StepSkipped
    | StepCanceled
    | LoopIterated
    | LoopEnded
    | TopologyViolation
    | SupervisorEscalation
    | SupervisorEscalationFailed
)
