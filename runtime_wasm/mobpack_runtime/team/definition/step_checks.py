"""Diagnostics for what each kind of step needs: a role, a tool or a question."""

from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.definition.extension import Extension, StepExtras
from mobpack_runtime.team.definition.team_checks import check_known
from mobpack_runtime.team.definition.types import Definition, Step


def check_kind(
    step: Step,
    extras: StepExtras,
    definition: Definition,
    extension: Extension,
    at: Location,
    report: Report,
) -> None:
    match extras.kind:
        case "turn":
            role_at = (*at, "role")
            profiles = definition.profiles
            check_known(
                "profile", step.role, profiles, code="flow_unknown_role", at=role_at, report=report
            )
        case "code":
            _check_code(extras, extension, at, report)
        case "ask":
            _check_question(step, extras, at, report)
    if extras.kind == "turn" and extras.for_each is None:
        return
    if step.expected_schema_ref is not None:
        report.error("invalid_step", (*at, "expected_schema_ref"), "write schema here instead")
    if step.dispatch_mode != "one_to_one" or step.collection_policy.type != "any":
        remedy = "only a plain message goes to several members; remove it and collection_policy"
        report.error("invalid_step", (*at, "dispatch_mode"), remedy)


def _check_code(extras: StepExtras, extension: Extension, at: Location, report: Report) -> None:
    tool = extension.tools.get(extras.tool)
    if tool is None:
        where = (*at, "tool")
        check_known(
            "tool", extras.tool, extension.tools, code="unknown_tool", at=where, report=report
        )
        return
    parameters = tool.input_schema.get("properties")
    required = tool.input_schema.get("required")
    if isinstance(parameters, dict):
        for name in extras.arguments:
            where_given = (*at, "arguments", name)
            kind = f"parameter of {extras.tool} called"
            check_known(
                kind, name, parameters, code="invalid_arguments", at=where_given, report=report
            )
    for name in required if isinstance(required, list) else ():
        if isinstance(name, str) and name not in extras.arguments:
            lacks = f"lacks {quote(name)}, which {extras.tool} needs; add it"
            report.error("invalid_arguments", (*at, "arguments"), lacks)


def _check_question(step: Step, extras: StepExtras, at: Location, report: Report) -> None:
    if not isinstance(step.message, str) or not step.message.strip():
        report.error("invalid_step", (*at, "message"), "must be the question, as text")
    if extras.for_each is not None:
        remedy = "a person is asked once; ask for a list with a schema instead"
        report.error("invalid_step", (*at, "for_each"), remedy)
