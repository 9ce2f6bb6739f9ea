"""The part of a run's live text that is sure to be its result, and so can be streamed."""

from typing import Any, cast

from mobpack_runtime.errors import ModelError
from mobpack_runtime.runs.steps.to_members import shape_of
from mobpack_runtime.state.feed import PublicEvent
from mobpack_runtime.team import Team, describe_team


class Preview:
    """Text that was sent cannot be taken back. So only one turn is followed, and only if its
    member has no tools and its reply is the result as it stands."""

    def __init__(self, team: Team, flow: str | None) -> None:
        described = describe_team(team)
        self._step_id = None if flow is None else _result_step(team, flow, described)
        self._is_conversation = flow is None
        self._is_following = _has_plain_speaker(team, flow, self._step_id, described)
        self._work_ref: str | None = None
        self._speaker: str | None = None
        self._sent: list[str] = []
        self._was_aside = False

    def text_in(self, event: PublicEvent) -> str:
        kind = cast(dict[str, Any], event["kind"])
        if not self._is_following:
            return ""
        if self._speaker is None:
            self._find_speaker(kind)
        elif kind.get("identity") == self._speaker:
            return self._heard(kind)
        return ""

    def _find_speaker(self, kind: dict[str, Any]) -> None:
        match kind["type"]:
            case "work_queued" if self._is_conversation and kind["kind"] == "host":
                self._work_ref = kind["work_ref"]
            case "step_dispatched" if kind["step_id"] == self._step_id:
                self._work_ref = kind["work_ref"]
            case "work_started" if self._work_ref in kind["work_refs"]:
                self._speaker = kind["agent_identity"]

    def _heard(self, kind: dict[str, Any]) -> str:
        match kind["type"]:
            case "text_delta":
                self._sent.append(kind["delta"])
                return cast(str, kind["delta"])
            case "reply_restarted" if self._sent:
                self._is_following = False
            case "message" if kind["message"]["role"] == "assistant":
                self._is_following = False
                blocks = kind["message"]["blocks"]
                self._was_aside = any(block["type"] == "tool_call" for block in blocks)
        return ""

    def rest_of(self, answer: str) -> str:
        """What has not been sent yet. Raises ModelError if what was sent is not its start."""
        sent = "".join(self._sent)
        if answer.startswith(sent):
            return answer.removeprefix(sent)
        if self._was_aside:  # said before a call of a tool that the host gives every member
            return "\n\n" + answer
        raise ModelError(
            "the model's reply broke off, and began again with other words; ask again",
            code="reply_restarted",
        )


def _result_step(team: Team, flow: str, described: dict[str, Any]) -> str | None:
    """None unless it is one reply, in text."""
    steps = team.definition.flows[flow].steps
    extras = team.extension.flow(flow)
    name = extras.result or (next(iter(steps)) if len(steps) == 1 else None)
    if name is None:
        return None
    step = steps[name]
    place = described["flows"][flow]["steps"][name]
    is_one_reply = place["kind"] == "turn" and not (place["for_each"] or place["loop"])
    has_schema = step.expected_schema_ref is not None or name in extras.reply_schemas
    is_text = step.output_format != "json" and not has_schema
    return name if is_one_reply and is_text and shape_of(step) == "bare" else None


def _has_plain_speaker(
    team: Team, flow: str | None, step_id: str | None, described: dict[str, Any]
) -> bool:
    if flow is None:
        role = described["orchestrator"] or next(iter(described["profiles"]))
    elif step_id is None:
        return False
    else:
        role = team.definition.flows[flow].steps[step_id].role
    profile = described["profiles"][role]
    is_alone = len(described["profiles"]) == 1 or flow is not None
    tools = [name for name in profile["tools"] if not (name == "comms" and is_alone)]
    has_schema = team.definition.profiles[role].output_schema is not None
    return profile["count"] == 1 and not tools and not has_schema
