"""Events as lines of text."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from mobpack_runtime.engine.approvals import Approval
from mobpack_runtime.engine.member_specs import FLOW_PREFIX
from mobpack_runtime.state.feed import PublicEvent

if TYPE_CHECKING:
    from mobpack_runtime.state.public_run_events import StepEvent

_SUBJECTS = ("step_id", "loop_id", "agent_identity", "run_id", "a", "b", "from_role", "to_role")
_DETAILS = (
    "status",
    "role",
    "phase",
    "iteration",
    "tool",
    "limit",
    "call_id",
    "question_id",
    "approved",
    "reason",
    "error",
)
_BOOKKEEPING = (
    "budget_opened",
    "work_started",
    "usage_forwarded",
    "helper_charged",
    "wait_excused",
    "time_corrected",
)


def member_name(identity: str) -> str:
    """A flow's own member is known by its role."""
    if identity.startswith(FLOW_PREFIX):
        return identity.removeprefix(FLOW_PREFIX).rpartition("_")[0]
    return identity


def describe_call(approval: Approval) -> str:
    """On one line and in full, so that nothing in it can pose as something else."""
    arguments = " ".join(approval.arguments.splitlines())
    return f"{member_name(approval.identity)} wants to call {approval.tool} {arguments}"


def step_name(kind: "StepEvent") -> str:
    rounds = [str(int(number) + 1) for number in kind["place"].split(".") if number]
    return f"{kind['step_id']} (round {'.'.join(rounds)})" if rounds else kind["step_id"]


def share_done(done: int, count: int) -> str:
    return f"{done:,} of {count:,}"


def log_line(event: PublicEvent) -> str:
    """Empty for events that tell a person nothing."""
    kind = event["kind"]
    if kind["type"] in _BOOKKEEPING:
        return ""
    names = [name for name in _SUBJECTS if name != "run_id" or kind["type"].startswith("flow_")]
    fields: Mapping[str, object] = kind
    shown = [fields.get(name) for name in (*names, *_DETAILS)]
    words = [str(value) for value in shown if value not in (None, "")]
    text = None
    match kind["type"]:
        case "step_dispatched" | "step_target_completed" | "step_target_failed":
            words.insert(1, f"-> {kind['target']['identity']}")
        case "usage_recorded":
            words.append(f"{kind['input_tokens']} in, {kind['output_tokens']} out")
        case "items_begun":
            words.append(f"({kind['count']:,} in all)")
        case "item_started" | "item_failed":
            words.insert(1, f"item {kind['index']}")
        case "item_completed":
            words.append(f"item {kind['index']} ({share_done(kind['done'], kind['count'])})")
        case "work_queued" | "work_finished" | "question_asked" | "question_answered":
            text = kind.get("text")
    line = f"{event['timestamp'][11:23]} {kind['type']} {' '.join(words)}".rstrip()
    return f"{line}\n{_indented(text)}" if text else line


def _indented(text: str) -> str:
    """`textwrap.indent` would also put spaces after a CR or a form feed."""
    return re.sub(r"(?m)^(?=.)", "    ", text)
