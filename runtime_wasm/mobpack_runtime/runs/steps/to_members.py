"""What the steps that members answer share: the message, the options, and what is a reply."""

import msgspec
from msgspec import Struct

from mobpack_runtime.agent.replies import parse_json_reply
from mobpack_runtime.engine.wiring import topology_allows
from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.messages import Block, Image, Message, Text
from mobpack_runtime.runs.flow_run import FlowRun
from mobpack_runtime.runs.values import Item, Values
from mobpack_runtime.state import events as ev
from mobpack_runtime.team.definition.types import Step


class Fault(Struct, frozen=True):
    reason: str
    may_pass: bool  # so that another attempt is worth making


def render_message(run: FlowRun, values: Values, step: Step, item: Item | None = None) -> Message:
    """Raises InputError."""
    most = run.limits.max_message_chars
    if isinstance(step.message, str):
        return Message.user(values.render(step.message, most, item))
    blocks: list[Block] = []
    for block in step.message:
        if block.get("type") == "file":
            from mobpack_runtime.runs.steps.file_blocks import file_block

            blocks.append(file_block(run, values.render(block["path"], most, item)))
            continue
        try:
            part = msgspec.convert(block, Text | Image)
        except msgspec.ValidationError as error:
            raise InputError(f"a block of the message: {error}") from None
        blocks.append(Text(values.render(part.text, most, item)) if type(part) is Text else part)
    return Message("user", tuple(blocks))


def topology_admits(run: FlowRun, step: Step) -> bool:
    """If not, the run has been stopped."""
    definition = run.mob.team.definition
    if definition.topology is None or definition.orchestrator is None:
        return True
    source = definition.orchestrator.profile
    if topology_allows(definition, source, step.role):
        return True
    run.record(ev.TopologyViolation(source, step.role))
    if definition.topology.mode != "strict":
        return True
    run.abort("topology_violation", f"the topology forbids '{source}' -> '{step.role}'")
    return False


def shape_of(step: Step) -> ev.OutputShape:
    if step.dispatch_mode == "fan_in":
        return "list"
    return "bare" if step.collection_policy.type == "any" else "by_target"


def wants_json(run: FlowRun, name: str) -> bool:
    step = run.flow.steps[name]
    if step.output_format is not None:
        return step.output_format == "json"
    return step.expected_schema_ref is not None or name in run.extras.reply_schemas


def turn_options(run: FlowRun, name: str, *, fresh: bool = False) -> ev.TurnOptions:
    step = run.flow.steps[name]
    schema = run.extras.reply_schemas.get(name)
    if schema is None and wants_json(run, name):
        schema = {}
        # A bare aggregate is one reply, so the model can be shown its schema too.
        if step.expected_schema_ref and shape_of(step) == "bare":
            schema = run.mob.team.schemas[step.expected_schema_ref]
    return ev.TurnOptions(
        timeout_ms=run.limits.step_seconds * 1000 if step.timeout_ms is None else step.timeout_ms,
        output_schema=schema,
        allowed_tools=step.allowed_tools,
        blocked_tools=step.blocked_tools,
        fresh=fresh,
    )


def fault_of(ended: ev.WorkFinished, text: str, *, is_json: bool) -> Fault | None:
    """None if the turn gave a reply that the step can use."""
    if ended.status != "completed":
        reason = ended.error or ended.status
        if ended.status == "timed_out":
            reason += "; give the step a longer timeout_ms"
        return Fault(reason, may_pass=ended.status == "failed")
    try:
        if is_json:
            parse_json_reply(text)
    except ModelError as error:
        return Fault(str(error), may_pass=True)
    return None
