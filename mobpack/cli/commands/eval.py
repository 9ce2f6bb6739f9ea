"""`mobpack eval`."""

import math
import sys
import warnings
from pathlib import Path

import click

from mobpack.api import evals
from mobpack.api.mobs import PackWarning
from mobpack.cli.eval_display import print_report, progress
from mobpack.cli.options import LOCAL_PATH, PATH, trust_options
from mobpack.cli.output import json_option, note, print_json
from mobpack.cli.run_options import allow_option, limit_changes_option, quiet_option
from mobpack.cli.signals import interrupt_on_signals
from mobpack.evals.junit import eval_junit
from mobpack.evals.reports import EvalReport
from mobpack.evals.wording import percent
from mobpack.platform.atomic import write_atomically
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.evals import CONCURRENT_TRIALS
from mobpack_runtime.limits.runs import LimitValue
from mobpack_signing.trust import TrustPolicy

_BELOW_THE_BAR = 1
_UNFINISHED = 4


def _share(text: str) -> float:
    share = math.nan
    if text.removesuffix("%").replace(".", "", 1).isdecimal():
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 <= share <= 1:
        raise ValueError(f"{text!r} is not a share like 0.9 or 90%")
    return round(share, 12)


@click.command()
@click.argument("pack", type=PATH)
@click.argument("other", type=PATH, required=False, metavar="[PACK]")
@click.option("--cases", required=True, type=LOCAL_PATH, metavar="FILE", help="JSON Lines or CSV.")
@click.option(
    "--model", "-m", "models", multiple=True, help="For all members. Give two to compare."
)
@click.option("--judge", metavar="MODEL", help="Judges rubrics. Default: the first team's model.")
@click.option("--flow", help="The flow to run. Default: main, or the only one.")
@click.option("--repeat", type=int, default=1, metavar="N", help="Run each case N times.")
@click.option(
    "--min-pass", type=_share, metavar="SHARE", help="Exit 1 below this rate, such as 0.9."
)
@click.option(
    "--concurrency",
    "-j",
    type=int,
    default=CONCURRENT_TRIALS,
    show_default=True,
    metavar="N",
    help="Cases that run at once.",
)
@click.option("--fresh", is_flag=True, help="Keep nothing from an unfinished attempt.")
@click.option("--junit", type=LOCAL_PATH, metavar="FILE", help="Also write JUnit XML.")
@click.option("--html", type=LOCAL_PATH, metavar="FILE", help="Also write a page, with a plot.")
@allow_option
@limit_changes_option
@trust_options
@quiet_option
@json_option
def eval_command(
    pack: str,
    other: str | None,
    cases: Path,
    models: tuple[str, ...],
    judge: str | None,
    flow: str | None,
    repeat: int,
    min_pass: float | None,
    concurrency: int,
    fresh: bool,
    junit: Path | None,
    html: Path | None,
    allow: tuple[str, ...],
    limits: dict[str, LimitValue],
    trust: TrustPolicy,
    quiet: bool,
    as_json: bool,
) -> None:
    """Run a file of cases on real models, and report how many pass.

    Two packs, or two models, are compared case by case. The limits max_tokens and max_cost_usd
    hold for all the cases together. After a kill or errors, the same command does what is left.

    \b
    Example:
      mobpack eval team --cases cases.csv --repeat 3 --min-pass 0.9
      mobpack eval old.mobpack team --cases cases.jsonl --html report.html
    """
    _check_outputs([path for path in (junit, html) if path], cases)
    interrupt_on_signals()
    try:
        with progress(quiet) as on_trial, warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("always", PackWarning)
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            report = evals.eval(
                pack,
                other,
                cases=cases,
                model=models,
                judge=judge,
                repeat=repeat,
                concurrency=concurrency,
                flow=flow,
                limits=limits,
                fresh=fresh,
                allow=allow,
                trust=trust,
                on_trial=on_trial,
            )
    except KeyboardInterrupt:
        note(f"Interrupted. {_how_to_go_on(fresh)}")
        sys.exit(130)
    if junit:
        write_atomically(junit, eval_junit(report).encode())
    if html:
        from mobpack.evals.html import eval_html

        write_atomically(html, eval_html(report).encode())
    if as_json:
        print_json(report)
    else:
        print_report(report)
    if not report.is_complete:
        note(f"Some cases have no result. {_how_to_go_on(fresh)}")
    sys.exit(_exit_status(report, min_pass))


def _check_outputs(paths: list[Path], cases: Path) -> None:
    """Before the runs are paid for. Raises InputError, or OSError."""
    taken = {cases.resolve()}
    for path in paths:
        if path.resolve() in taken or (path.exists() and not path.is_file()):
            raise InputError(f"a report cannot take the place of {path}; name another file")
        taken.add(path.resolve())
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            path.unlink()


def _how_to_go_on(fresh: bool) -> str:
    if fresh:
        return "To do what is left, run the command again without --fresh."
    return "To do what is left, run the command again; to start over, add --fresh."


def _exit_status(report: EvalReport, min_pass: float | None) -> int:
    """Cases with no result never help to meet the bar."""
    if min_pass is None:
        return 0 if report.is_complete else _UNFINISHED
    status = 0
    for side in report.sides:
        if side.pass_rate is not None and side.pass_rate < min_pass:
            rate = percent(side.pass_rate)
            note(f"{side.name} passed {rate}, which is below {percent(min_pass)}.")
            status = _BELOW_THE_BAR
        elif side.passed / len(side.trials) < min_pass:
            status = status or _UNFINISHED
    return status
