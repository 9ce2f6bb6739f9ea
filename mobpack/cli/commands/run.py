"""`mobpack run`."""

import os
import sys
from pathlib import Path

import click

from mobpack.api import runs as running
from mobpack.api.forms import wait_for
from mobpack.api.mobs import open_team
from mobpack.api.models import fetch_weights
from mobpack.cli.driving import drive, resume_command_line
from mobpack.cli.given_answers import GivenAnswers
from mobpack.cli.options import LOCAL_PATH, PATH, trust_options
from mobpack.cli.output import (
    json_option,
    note,
    print_json,
    printable,
    say,
)
from mobpack.cli.run_options import (
    allow_option,
    limit_option,
    output_options,
    quiet_option,
    split_pairs,
)
from mobpack.platform import quoting
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.runs.typed_params import typed_params
from mobpack_signing.trust import TrustPolicy


class _RunCommand(click.Command):
    """Says which option takes words that follow the pack."""

    allow_extra_args = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        extra = super().parse_args(ctx, args)
        if not extra or ctx.resilient_parsing:
            return extra
        if os.path.isfile(extra[0]):  # noqa: PTH113 (which never raises)
            remedy = f"To pass it as a file, give --file NAME={quoting.quote(extra[0])}"
        else:
            remedy = f"To pass it as the task, give --prompt {quoting.quote(' '.join(extra))}"
        raise click.UsageError(printable(f"Got an extra argument after the pack. {remedy}"), ctx)


@click.command(cls=_RunCommand)
@click.argument("pack", type=PATH)
@click.option("--prompt", "-p", help="The task; '-' reads it from standard input.")
@click.option("--flow", help="The flow to run. Default: main, or the only one.")
@click.option("--param", "params", multiple=True, metavar="K=V", help="An input, JSON or text.")
@click.option(
    "--param-file",
    "param_files",
    multiple=True,
    metavar="K=PATH",
    help="An input whose value is this file's text.",
)
@click.option(
    "--file", "file_pairs", multiple=True, metavar="K=PATH", help="A file for an input. Repeatable."
)
@click.option(
    "--answer",
    "answer_pairs",
    multiple=True,
    metavar="STEP=TEXT",
    help="Answer a question ahead of time.",
)
@click.option("--model", "-m", help="provider/model for all members, 'local' or 'rehearsal'.")
@click.option("--mob", metavar="NAME", help="Keep the members, so that they remember this run.")
@click.option("--hosts", is_flag=True, help="Spread the members over the bound hosts.")
@click.option("--detach", is_flag=True, help="Only store the run, for `mobpack serve` to run.")
@allow_option
@limit_option
@click.option(
    "--record", type=LOCAL_PATH, metavar="FILE", help="Save the model's answers as a test case."
)
@click.option("--replay", type=LOCAL_PATH, metavar="FILE", help="Answer from a recording, offline.")
@output_options
@trust_options
@quiet_option
@json_option
def run_command(
    pack: str,
    prompt: str | None,
    flow: str | None,
    params: tuple[str, ...],
    param_files: tuple[str, ...],
    file_pairs: tuple[str, ...],
    answer_pairs: tuple[str, ...],
    model: str | None,
    mob: str | None,
    hosts: bool,
    detach: bool,
    allow: tuple[str, ...],
    limits: Limits,
    record: Path | None,
    replay: Path | None,
    output: Path | None,
    overwrite: bool,
    trust: TrustPolicy,
    quiet: bool,
    as_json: bool,
) -> None:
    """Run a signed pack, or a source folder.

    \b
    Example:
      mobpack run team.mobpack --prompt "Checkout errors doubled" --model openai/gpt-5.5
    """
    if prompt == "-":
        if sys.stdin is None:
            raise InputError("--prompt - reads standard input, which is closed")
        prompt = sys.stdin.buffer.read().decode("utf-8-sig", errors="surrogateescape")
    if detach and output:
        raise click.UsageError("--detach runs nothing; get its files later with `mobpack files`")
    if detach and (record or answer_pairs):
        raise click.UsageError("--detach runs nothing, so it cannot take --record or --answer")
    answers = GivenAnswers(split_pairs("--answer", answer_pairs))
    texts = split_pairs("--param", params)
    files: dict[str, list[Path]] = {}
    if param_files or file_pairs:
        from mobpack.cli.run_files import param_texts, paths_by_input

        from_files = param_texts(param_files)
        if both := texts.keys() & from_files.keys():
            raise click.UsageError(f"{min(both)} is given to --param and --param-file; choose one")
        texts |= from_files
        files = paths_by_input(file_pairs)
    given = {} if prompt is None else {"prompt": prompt}

    async def start(watch: running.ResumeOptions) -> RunReport:
        options: running.RunOptions = {
            **watch,
            "params": given,
            "files": files,
            "flow": flow,
            "model": model,
            "mob": mob,
            "hosts": hosts,
            "detach": detach,
            "allow": allow,
            "limits": limits,
            "trust": trust,
        }
        async with open_team(pack, trust) as team:
            options["params"] = given | typed_params(team.input_schema, texts)
            for warning in team.pack.warnings if team.pack else ():
                note(f"warning: {warning}")
            if record and not replay:
                await fetch_weights(team, model)
            if record or replay:
                from mobpack.cli.recorded_runs import run_with_recording

                report = await run_with_recording(
                    team, options, files=files, given=answers, record=record, replay=replay
                )
            else:
                if answer_pairs:
                    options["ask"] = answers.before(options.get("ask"))
                report = await running.run_async(team, **options)
        for name in sorted(answers.unused):
            note(f"warning: nothing asked for --answer {name}")
        return report

    if not detach:
        drive(start, quiet, as_json, output=output, overwrite=overwrite)
    report = wait_for(start({}))
    if as_json:
        print_json(report)
    else:
        say(report.run_id)
    note(f"Stored for `mobpack serve` to run. To run it here: {resume_command_line(report.run_id)}")
