"""`mobpack resume`."""

from pathlib import Path

import click

from mobpack.api import runs as running
from mobpack.cli.driving import drive
from mobpack.cli.options import trust_options
from mobpack.cli.output import json_option, note
from mobpack.cli.question_ids import whole_ids
from mobpack.cli.run_options import (
    allow_option,
    limit_changes_option,
    output_options,
    quiet_option,
    split_pairs,
)
from mobpack_runtime.engine.approvals import Decision
from mobpack_runtime.limits.runs import LimitValue
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.runs.typed_params import typed_answer
from mobpack_signing.trust import TrustPolicy


@click.command()
@click.argument("run_id")
@click.option("--approve", multiple=True, metavar="CALL_ID", help="Let a waiting tool call run.")
@click.option("--deny", multiple=True, metavar="CALL_ID", help="Refuse a waiting tool call.")
@click.option("--reason", default="", help="Tell the member why its call is denied.")
@click.option(
    "--answer", "answers", multiple=True, metavar="QUESTION_ID=TEXT", help="Answer a question."
)
@allow_option
@limit_changes_option
@output_options
@trust_options
@quiet_option
@json_option
def resume_command(
    run_id: str,
    approve: tuple[str, ...],
    deny: tuple[str, ...],
    reason: str,
    answers: tuple[str, ...],
    allow: tuple[str, ...],
    limits: dict[str, LimitValue],
    output: Path | None,
    overwrite: bool,
    trust: TrustPolicy,
    quiet: bool,
    as_json: bool,
) -> None:
    """Carry on with an interrupted or parked run, or print an ended one's result.

    \b
    Example:
      mobpack resume 3f9a1c07be42
    """
    if both := {*approve} & {*deny}:
        raise click.UsageError(f"{min(both)} is given to both --approve and --deny; choose one")
    if reason and not deny:
        raise click.UsageError("--reason goes with --deny")
    decisions = dict.fromkeys(approve, Decision(approve=True))
    decisions |= dict.fromkeys(deny, Decision(approve=False, reason=reason))
    texts = split_pairs("--answer", answers)

    async def start(watch: running.ResumeOptions) -> RunReport:
        options: running.ResumeOptions = {**watch, "allow": allow, "limits": limits, "trust": trust}
        values = await _typed_answers(run_id, texts) if texts else None
        return await running.resume_async(run_id, decisions, values, **options)

    drive(start, quiet, as_json, output=output, overwrite=overwrite)


async def _typed_answers(run_id: str, texts: dict[str, str]) -> dict[str, object]:
    report = await running.get_run_async(run_id)
    if report.ended_at is not None:
        note(f"warning: run {run_id} has ended, so --answer changes nothing")
    schemas = {question.question_id: question.schema for question in report.questions}
    pairs = zip(await whole_ids(report, texts), texts.values(), strict=True)
    return {name: typed_answer(schemas.get(name), text) for name, text in pairs}
