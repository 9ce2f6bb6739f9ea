"""run, runs, resume, retry, cancel and logs."""

import shlex
import sys
from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import click
import msgspec

from mobpack.api import runs as running
from mobpack.api.mobs import open_providers, open_team
from mobpack.cli.events import describe_call, log_line
from mobpack.cli.options import LOCAL_PATH, PATH, trust_options
from mobpack.cli.output import (
    json_option,
    note,
    print_json,
    print_json_text,
    print_table,
    print_text,
    say,
)
from mobpack.cli.progress import progress_display
from mobpack.cli.signals import interrupt_on_signals
from mobpack_runtime.engine.approvals import Decision
from mobpack_runtime.errors import InputError, ModelError, StoreError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.runs.typed_params import typed_params
from mobpack_runtime.state.feed import PublicEvent
from mobpack_runtime.team import Team
from mobpack_signing.trust import TrustPolicy

# Given again to `resume`, because they belong to the process and not to the run.
_REPEATED_OPTIONS = ("--key", "--trust-policy", "--threshold", "--allow", "--limit")
_CAUSES_OF_LIMITS = ("budget_exhausted", "time_limit", "loop_limit", "runaway")
_EXIT_STATUS = {"completed": 0, "parked": 4}

allow_option = click.option(
    "--allow", multiple=True, metavar="POWER", help="Grant a power that `inspect` lists."
)
_limit_option = partial(
    click.option,
    "--limit",
    "limits",
    multiple=True,
    metavar="NAME=N",
    help=f"Change a limit: {', '.join(Limits.__struct_fields__)}.",
)
limit_option = _limit_option(callback=lambda _, __, pairs: Limits(**limit_values(pairs)))
quiet_option = click.option("--quiet", "-q", is_flag=True, help="Show no progress.")


def split_pairs(option: str, pairs: tuple[str, ...]) -> dict[str, str]:
    texts = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise InputError(f"{option} takes NAME=VALUE, not {pair!r}")
        texts[name] = text
    return texts


def limit_values(pairs: tuple[str, ...]) -> dict[str, int]:
    texts = {name.replace("-", "_"): text for name, text in split_pairs("--limit", pairs).items()}
    values = typed_params(None, texts)
    try:
        msgspec.convert(values, Limits)
    except msgspec.ValidationError as error:
        names = ", ".join(Limits.__struct_fields__)
        raise InputError(f"--limit: {error}. Give a whole number for one of: {names}") from None
    return values


@click.command()
@click.argument("pack", type=PATH)
@click.option("--prompt", "-p", help="The task; '-' reads it from standard input.")
@click.option("--flow", help="The flow to run. Default: main, or the only one.")
@click.option("--param", "params", multiple=True, metavar="K=V", help="An input, JSON or text.")
@click.option("--model", "-m", help="provider/model for every member, or 'rehearsal'.")
@click.option("--mob", metavar="NAME", help="Keep the members, so that they remember this run.")
@click.option("--hosts", is_flag=True, help="Spread the members over the bound hosts.")
@click.option("--detach", is_flag=True, help="Only store the run, for `mobpack serve` to run.")
@allow_option
@limit_option
@click.option(
    "--record", type=LOCAL_PATH, metavar="FILE", help="Save the model's answers as a test case."
)
@click.option("--replay", type=LOCAL_PATH, metavar="FILE", help="Answer from a recording, offline.")
@trust_options
@quiet_option
@json_option
def run_command(
    pack: str,
    prompt: str | None,
    flow: str | None,
    params: tuple[str, ...],
    model: str | None,
    mob: str | None,
    hosts: bool,
    detach: bool,
    allow: tuple[str, ...],
    limits: Limits,
    record: Path | None,
    replay: Path | None,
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
    texts = split_pairs("--param", params)
    given = {} if prompt is None else {"prompt": prompt}

    async def start(watch: running.ResumeOptions) -> RunReport:
        options: running.RunOptions = {
            **watch,
            "params": given,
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
            if record or replay:
                return await _run_with_recording(team, options, record, replay)
            return await running.run_async(team, **options)

    if not detach:
        _drive(start, quiet, as_json)
    report = running.wait_for(start({}))
    if as_json:
        print_json(report)
    else:
        say(report.run_id)
    note(
        f"Stored for `mobpack serve` to run. To run it here: {_resume_command_line(report.run_id)}"
    )


async def _run_with_recording(
    team: Team, options: running.RunOptions, record: Path | None, replay: Path | None
) -> RunReport:
    from mobpack.testing.cases import load_recording, replaced_case, save_case
    from mobpack.testing.secrets import environment_secrets
    from mobpack_runtime.offline.replay import RecordingModel, ReplayModel

    if record is not None:  # before the run is paid for
        replaced_case(record)
        record.parent.mkdir(parents=True, exist_ok=True)
    async with open_providers() as providers:
        replayer = ReplayModel(load_recording(replay), environment_secrets()) if replay else None
        recorder = RecordingModel(replayer or providers)
        options["client"] = recorder if record else replayer or providers
        report = await running.run_async(team, **options)
    if replayer is not None and replayer.drifts:
        note(f"warning: {len(replayer.drifts)} prompts differ from the recording; see mobpack test")
    if record is not None:
        params, limits = dict(options["params"] or {}), options["limits"]
        assert isinstance(limits, Limits)
        save_case(record, recorder.recording, report, options["flow"], params, limits)
    return report


@click.command()
@click.argument("run_id")
@click.option("--approve", multiple=True, metavar="CALL_ID", help="Let a waiting tool call run.")
@click.option("--deny", multiple=True, metavar="CALL_ID", help="Refuse a waiting tool call.")
@click.option("--reason", default="", help="Tell the member why its call is denied.")
@allow_option
@_limit_option(callback=lambda _, __, pairs: limit_values(pairs))
@trust_options
@quiet_option
@json_option
def resume_command(
    run_id: str,
    approve: tuple[str, ...],
    deny: tuple[str, ...],
    reason: str,
    allow: tuple[str, ...],
    limits: dict[str, int],
    trust: TrustPolicy,
    quiet: bool,
    as_json: bool,
) -> None:
    """Carry on with an interrupted run, or print an ended one's result.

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

    async def start(watch: running.ResumeOptions) -> RunReport:
        options: running.ResumeOptions = {**watch, "allow": allow, "limits": limits, "trust": trust}
        return await running.resume_async(run_id, decisions, **options)

    _drive(start, quiet, as_json)


@click.command()
@click.argument("run_id")
@allow_option
@_limit_option(callback=lambda _, __, pairs: limit_values(pairs))
@trust_options
@quiet_option
@json_option
def retry_command(
    run_id: str,
    allow: tuple[str, ...],
    limits: dict[str, int],
    trust: TrustPolicy,
    quiet: bool,
    as_json: bool,
) -> None:
    """Go on with a failed run, from the steps that failed.

    \b
    Example:
      mobpack retry 3f9a1c07be42 --limit max_tokens=4000000
    """

    async def start(watch: running.ResumeOptions) -> RunReport:
        options: running.ResumeOptions = {**watch, "allow": allow, "limits": limits, "trust": trust}
        return await running.retry_async(run_id, **options)

    _drive(start, quiet, as_json)


def _drive(
    start: Callable[[running.ResumeOptions], Coroutine[Any, Any, RunReport]],
    quiet: bool,
    as_json: bool,
) -> NoReturn:
    started: list[str] = []
    last_shown: deque[str] = deque(maxlen=1)
    interrupt_on_signals()
    try:
        with progress_display(quiet, last_shown) as display:
            report = running.wait_for(start({**display, "on_start": started.append}))
    except KeyboardInterrupt:
        if not started:
            raise
        note(f"Interrupted. To carry on: {_resume_command_line(started[0])}")
        if as_json:
            print_json(running.get_run(started[0]))
        sys.exit(130)
    except (StoreError, ModelError):
        if started:
            note(f"The run has stopped. To carry on: {_resume_command_line(started[0])}")
        raise
    if as_json:
        print_json(report)
    elif isinstance(report.result, str):
        if not (report.result in last_shown and sys.stdout and sys.stdout.isatty()):
            print_text(report.result)
    elif report.result is not None:
        print_json(report.result)
    for warning in report.warnings:
        note(f"warning: {warning.message}")
    if report.status != "completed" or not quiet:
        note(_closing_line(report))
    if report.status == "failed" and report.error:
        raise_limit = " --limit NAME=N" if report.error.cause in _CAUSES_OF_LIMITS else ""
        retry = _command_line("retry", report.run_id)
        note(f"To go on from what failed: {retry}{raise_limit}")
    if report.status == "parked":
        for approval in report.approvals:
            note(f"  {approval.call_id}  {describe_call(approval)}")
        resume = _resume_command_line(report.run_id)
        note(f"To go on: {resume} --approve {report.approvals[0].call_id}   (or --deny)")
    sys.exit(_EXIT_STATUS.get(report.status, 1))


def _resume_command_line(run_id: str) -> str:
    return _command_line("resume", run_id)


def _command_line(command: str, run_id: str) -> str:
    words = ["mobpack", command, run_id]
    given = sys.argv[1:]
    for position, word in enumerate(given):
        if word.partition("=")[0] in _REPEATED_OPTIONS:
            words += given[position : position + (1 if "=" in word else 2)]
    return shlex.join(words)


def _closing_line(report: RunReport) -> str:
    usage = report.accounting["usage_total"]
    spent = f"{usage['total_tokens']:,} tokens in {usage['model_calls']:,} model calls"
    line = f"Run {report.run_id} {report.status} ({spent})"
    return f"{line}: {report.error.message}" if report.status == "failed" and report.error else line


@click.command()
@json_option
def runs_command(as_json: bool) -> None:
    """List stored runs, newest first.

    \b
    Example:
      mobpack runs --json
    """
    runs = running.runs()
    if as_json:
        print_json(runs)
    elif runs:
        print_table(
            ("RUN", "STATUS", "STARTED (UTC)", "TEAM", "MOB", "PROMPT"),
            [
                (
                    r.run_id,
                    r.status,
                    r.started_at[:19].replace("T", " "),
                    r.name,
                    r.mob_id,
                    r.title[:40],
                )
                for r in runs
            ],
        )
    else:
        note("No runs yet. Start one with: mobpack run PACK --prompt TEXT")
    for run in runs:
        if run.status == "damaged" and run.error:
            note(f"warning: run {run.run_id} cannot be read: {run.error.message}")


@click.command()
@click.argument("run_id")
@json_option
def cancel_command(run_id: str, as_json: bool) -> None:
    """End a run for good, even one that another process drives.

    \b
    Example:
      mobpack cancel 3f9a1c07be42
    """
    report = running.cancel(run_id)
    if as_json:
        print_json(report)
    else:
        say(_closing_line(report))


@click.command()
@click.argument("run_id")
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the run stops.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON array of events.")
def logs_command(run_id: str, follow: bool, as_json: bool) -> None:
    """Show a run's events, with what each member was asked and answered.

    \b
    Example:
      mobpack logs 3f9a1c07be42 --follow
    """
    printed = 0

    def show(event: PublicEvent) -> None:
        nonlocal printed
        if as_json:  # an event a line, so that a follower can read as it comes
            print_json_text(("," if printed else "[") + msgspec.json.encode(event).decode())
        elif line := log_line(event):
            print_text(line)
        printed += 1

    running.logs(run_id, show, follow=follow)
    if as_json:
        click.echo("]" if printed else "[]")
