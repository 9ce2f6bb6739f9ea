"""From what an operator asks for to a checked plan: the flow, its parameters and its members."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from mobpack_runtime.engine.member_specs import FLOW_PREFIX, MemberSpec
from mobpack_runtime.engine.open_mobs import check_supported
from mobpack_runtime.errors import InputError
from mobpack_runtime.files import FileTable
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import Block
from mobpack_runtime.runs.plan import FramePlan
from mobpack_runtime.schemas import schema_errors
from mobpack_runtime.store.journal import encode, storable
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.references import Reference, parse_template
from mobpack_runtime.team.definition.types import Flow


class RunPlan(Struct, frozen=True):
    flow_id: str | None
    params: dict[str, Any]
    roles: list[str]
    lead_role: str | None  # of a conversation
    hosts: Sequence[str] = ()  # its new members are spread over these
    files: FileTable = {}  # stored in its mob already
    introduction: tuple[Block, ...] = ()  # tells a conversation's lead of them


class GivenFiles(Struct, frozen=True):
    params: Mapping[str, str | list[str]] = {}  # of the file inputs that came with the request
    paths: Collection[str] = ()  # all that a file input may name


_NO_FILES = GivenFiles()


def plan_run(
    team: Team,
    flow: str | None,
    prompt: str | None,
    params: Mapping[str, Any] | None,
    limits: Limits,
    files: GivenFiles = _NO_FILES,
) -> RunPlan:
    """Raises InputError."""
    check_supported(team)
    definition = team.definition
    values = _storable(({} if prompt is None else {"prompt": prompt}) | dict(params or {}), limits)
    _add_files(team, values, files)
    if team.input_schema is not None and (problems := schema_errors(team.input_schema, values)):
        raise InputError(
            f"the input does not fit schemas/main-input.json: {'; '.join(problems)}",
            code="invalid_params",
            case="input_misfit",
        )
    flow_id = choose_flow(team, flow)
    if flow_id is None:
        has_other_input = values.keys() - {"prompt"} or files.paths
        if not str(values.get("prompt", "")).strip() and not has_other_input:
            raise InputError("this team needs a prompt", code="invalid_params", case="no_prompt")
        return RunPlan(None, values, sorted(definition.profiles), _lead_role(team))
    if definition.topology is not None and definition.orchestrator is None:
        raise InputError("a definition with a topology needs an orchestrator to start a flow")
    _check_required_params(definition.flows[flow_id], values)
    extras = team.extension.flow(flow_id)
    steps = definition.flows[flow_id].steps.items()
    roles = {step.role for name, step in steps if extras.step(name).kind == "turn"}
    if definition.supervisor and definition.supervisor.escalation_threshold:
        roles.add(definition.supervisor.role)
    return RunPlan(flow_id, values, sorted(roles), None)


def _add_files(team: Team, values: dict[str, Any], files: GivenFiles) -> None:
    """A parameter can name only a file that the run has, and never one on this machine."""
    for name in team.extension.file_inputs:
        named = values.get(name, [])
        paths = named if isinstance(named, list) else [named]
        is_known = all(isinstance(path, str) and path in files.paths for path in paths)
        if not is_known or (name in values and name in files.params):
            raise InputError(
                f"the input {name} takes a file itself, and not a parameter that names one",
                code="invalid_params",
                case="file_as_param",
                name=name,
            )
        if name in files.params:
            values[name] = files.params[name]
        elif name not in values and name in (team.input_schema or {}).get("required", ()):
            raise _missing_file(name)


def _missing_file(name: str) -> InputError:
    message = f"this team needs a file for its input {name}"
    return InputError(message, code="invalid_params", case="no_file", name=name)


def _storable(values: dict[str, Any], limits: Limits) -> dict[str, Any]:
    """As the journal will give them back, so that a resumed run sees the same."""
    stored = storable(values, dict[str, Any], "the input must be UTF-8 text or JSON")
    if (size := len(encode(stored))) > limits.max_message_chars:
        raise InputError(
            f"the input may have {limits.max_message_chars} bytes (max_message_chars), not {size}",
            code="message_too_large",
        )
    return stored


def choose_flow(team: Team, asked: str | None) -> str | None:
    """None for a conversation. Raises InputError."""
    flows = team.definition.flows
    if asked in flows:
        return asked
    if asked is None and (team.default_flow or not flows):
        return team.default_flow
    problem = "no flow is named main" if asked is None else f"there is no flow '{asked}'"
    if flows:
        problem += f"; the flows are {', '.join(flows)}"
    case = "other_flows" if flows else "no_flows"
    raise InputError(problem, code="flow_not_found", case=case, flows=list(flows))


def _lead_role(team: Team) -> str:
    definition = team.definition
    if definition.orchestrator is not None:
        return definition.orchestrator.profile
    if len(definition.profiles) == 1:
        return next(iter(definition.profiles))
    raise InputError(
        "this team has no flow, so it needs an orchestrator to take the prompt; name one",
        code="no_orchestrator",
    )


def _check_required_params(flow: Flow, values: dict[str, Any]) -> None:
    """Better now than after earlier steps have been paid for. A step that may be skipped waits."""
    missing = {
        name: part
        for name, step in flow.steps.items()
        if isinstance(step.message, str) and "params." in step.message
        for part in parse_template(step.message)
        if isinstance(part, Reference) and part.root == "params"
        if part.keys and part.keys[0] not in values
    }
    for name in unconditional_steps(flow, FramePlan(flow.frame())) if missing else ():
        if part := missing.get(name):
            key = part.keys[0]
            case = "no_prompt" if key == "prompt" else "no_param"
            raise InputError(
                f"the flow needs {part.text}", code="invalid_params", case=case, name=key
            )


def unconditional_steps(flow: Flow, plan: FramePlan) -> Iterator[str]:
    """The steps without which the run cannot complete."""
    certain: set[str] = set()
    for name in plan.rank:
        node = plan.nodes[name]
        needs = all if node.depends_on_mode == "all" or not node.depends_on else any
        if node.failure_policy != "escalate" or not needs(d in certain for d in node.depends_on):
            continue
        if name in plan.bodies:
            certain.add(name)
            yield from unconditional_steps(flow, plan.bodies[name])
        elif not (node.branch or flow.steps[node.id].condition):
            certain.add(name)
            yield node.id


def member_specs(team: Team, plan: RunPlan, role: str) -> list[MemberSpec]:
    """A flow starts its members' turns. In a conversation each is woken by its messages."""
    extras = team.extension.profile(role)
    if extras.count > 1:
        names = [f"{role}-{number}" for number in range(1, extras.count + 1)]
    elif plan.flow_id is None:
        names = [role]
    else:
        names = [f"{FLOW_PREFIX}{role}_{re.sub('[^A-Za-z0-9_-]', '_', plan.flow_id)}"]
    if plan.flow_id is None:
        return [MemberSpec(name, role, runtime_mode="autonomous_host") for name in names]
    return [MemberSpec(name, role, runtime_mode="turn_driven") for name in names]


def opening_message(params: dict[str, Any]) -> str:
    rest = dict(params)
    prompt = rest.pop("prompt", "")
    parts = [prompt, rest] if rest else [prompt]
    texts = [part if isinstance(part, str) else encode(part).decode() for part in parts]
    return "\n\n".join(filter(None, texts))
