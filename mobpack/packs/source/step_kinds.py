"""Which kind of step a table describes, by the keys that it has."""

import msgspec

from mobpack.packs.source.syntax import StepTable
from mobpack_runtime.limits.definitions import DEFAULT_CONCURRENCY
from mobpack_runtime.team.definition.diagnostics import Location, Report
from mobpack_runtime.team.definition.extension import StepExtras, StepKindName

_MARKING_KEY: dict[StepKindName, str] = {"turn": "role", "code": "tool", "ask": "ask"}
_ONLY_FOR: dict[str, StepKindName] = {
    "message": "turn",
    "allowed_tools": "turn",
    "blocked_tools": "turn",
    "timeout_ms": "turn",
    "output_format": "turn",
    "arguments": "code",
}


def step_extras(table: StepTable, at: Location, report: Report) -> StepExtras:
    kinds = [kind for kind, key in _MARKING_KEY.items() if getattr(table, key) not in (None, "")]
    if not kinds:
        remedy = "give a role and a message, a tool to call, or a question in ask"
        report.error("missing_field", (*at, "role"), f"is missing; {remedy}")
        report.unreadable(at)
        return StepExtras()
    kind, *others = kinds
    for other in others:
        remedy = f"a step does one thing, and this has {_MARKING_KEY[kind]} too; make two steps"
        report.error("invalid_step", (*at, _MARKING_KEY[other]), remedy)
    if kind == "turn" and table.message is None:
        report.error("missing_field", (*at, "message"), "is missing; add it")
    for key, owner in _ONLY_FOR.items():
        if owner not in kinds and getattr(table, key) is not None:
            remedy = f"goes with {_MARKING_KEY[owner]}, which this step lacks; remove it"
            report.error("invalid_step", (*at, key), remedy)
    if table.concurrency is not None and table.for_each is None:
        report.error("invalid_step", (*at, "concurrency"), "goes with for_each; add that")
    return StepExtras(
        kind=kind,
        tool=table.tool or "",
        arguments=msgspec.to_builtins(table.arguments or {}),  # TOML has dates, and JSON has not
        for_each=table.for_each,
        concurrency=table.concurrency or DEFAULT_CONCURRENCY,
    )
