"""Driving a run in a terminal: its progress, its result, and how to go on with it."""

import sys
from collections import deque
from collections.abc import Callable, Container, Coroutine, Iterator
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from mobpack.api import runs as running
from mobpack.api.forms import wait_for
from mobpack.api.mobs import default_store_path
from mobpack.cli.costs import by_member
from mobpack.cli.denials import grants_for, notice_denials, without_denials
from mobpack.cli.events import describe_call, member_name
from mobpack.cli.output import (
    note,
    print_json,
    print_text,
)
from mobpack.cli.progress import progress_display
from mobpack.cli.signals import interrupt_on_signals
from mobpack.platform import quoting
from mobpack.platform.sqlite_store import SqliteStore
from mobpack.prices.wording import dollars
from mobpack_runtime.errors import ModelError, StoreError
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.services import scheduled_mobs
from mobpack_runtime.state.ids import is_unnamed, is_within, root_id
from mobpack_runtime.state.summaries import RunError

# Given again to `resume`, because they belong to the process and not to the run.
_REPEATED_OPTIONS = (
    "--key",
    "--trust-policy",
    "--threshold",
    "--allow",
    "--limit",
    "--output",
    "-o",
)
_CAUSES_OF_LIMITS = ("budget_exhausted", "time_limit", "loop_limit", "runaway")
_EXIT_STATUS = {"completed": 0, "parked": 4}


def drive(
    start: Callable[[running.ResumeOptions], Coroutine[Any, Any, RunReport]],
    quiet: bool,
    as_json: bool,
    *,
    output: Path | None,
    overwrite: bool,
) -> NoReturn:
    started: list[str] = []
    last_shown: deque[str] = deque(maxlen=1)
    interrupt_on_signals()
    notice_denials()
    try:
        with progress_display(quiet, last_shown) as display:
            report = wait_for(start({**display, "on_start": started.append}))
    except KeyboardInterrupt:
        if not started:
            raise
        note(f"Interrupted. To carry on: {resume_command_line(started[0])}")
        if as_json:
            print_json(running.get_run(started[0]))
        sys.exit(130)
    except (StoreError, ModelError):
        if started:
            note(f"The run has stopped. To carry on: {resume_command_line(started[0])}")
        raise
    if as_json:
        print_json(report)
    else:
        print_result(report, last_shown)
    for warning in report.warnings:
        note(f"warning: {warning.message}")
    if not is_unnamed(report.mob_id):
        _mention_schedules(report.mob_id)
    delivery_status = 0
    if report.files:
        from mobpack.cli.run_files import deliver

        delivery_status = deliver(report, output, overwrite=overwrite, quiet=quiet)
    elif output is not None and report.status == "completed":
        note(f"The run wrote no files, so there are none for {output}.")
    if not quiet and (costs := by_member(report.accounting)):
        note(costs)
    if report.status != "completed" or not quiet:
        note(without_denials(closing_line(report)))
    if report.status == "failed" and report.error:
        grants = grants_for(report.error.message)
        consent = ", if you accept the further grant" if grants else ""
        command = _retry_command_line(report.run_id, report.error, grants)
        note(f"To go on from what failed{consent}: {command}")
    if report.status == "parked":
        explain_parking(report)
    sys.exit(delivery_status or _EXIT_STATUS.get(report.status, 1))


def print_result(report: RunReport, shown: Container[str]) -> None:
    """On stdout, unless that is the terminal that has just `shown` it."""
    if isinstance(report.result, str):
        if not (report.result in shown and sys.stdout and sys.stdout.isatty()):
            print_text(report.result)
    elif report.result is not None:
        print_json(report.result)


def explain_parking(report: RunReport) -> None:
    resume = resume_command_line(report.run_id)
    for approval in report.approvals:
        note(f"  {approval.call_id}  {describe_call(approval)}")
    if report.approvals:
        note(f"To go on: {resume} --approve {report.approvals[0].call_id}   (or --deny)")
    answers = []
    for question in report.questions:
        note(f"  {question.question_id}  {member_name(question.identity)} asks: {question.text}")
        if question.schema is not None:
            note(f"    The answer must fit {msgspec.json.encode(question.schema).decode()}")
        answers += ["--answer", f"{question.question_id}=TEXT"]
    if answers:
        note(f"To go on: {resume} {quoting.join(answers)}")


def _mention_schedules(mob_id: str) -> None:
    async def find_scheduled() -> list[str]:
        store = SqliteStore(default_store_path())
        try:
            return await scheduled_mobs(store)
        finally:
            await store.close()

    if any(is_within(found, mob_id) for found in wait_for(find_scheduled())):
        note(
            f"Mob {mob_id} has a schedule, which fires only while the mob is served or open. "
            f"To serve it: mobpack serve PACK --mob {root_id(mob_id)}"
        )


def resume_command_line(run_id: str) -> str:
    words = ["mobpack", "resume", run_id]
    for option, value in _repeated_options():
        words += [option, value]
    return quoting.join(words)


def _retry_command_line(run_id: str, error: RunError, grants: list[str]) -> str:
    met_a_limit = error.cause in _CAUSES_OF_LIMITS
    words = ["mobpack", "retry", run_id]
    for option, value in _repeated_options():
        name = value.partition("=")[0].replace("-", "_")
        is_spent = met_a_limit and option == "--limit" and name in error.message
        if not is_spent:
            words += [option, value]
    for grant in grants:
        words += ["--allow", grant]
    if met_a_limit and "no price is known" in error.message:
        words += ["--limit", "max_cost_usd=null"]
    elif met_a_limit:
        words += ["--limit", "NAME=N"]
    return quoting.join(words)


def _repeated_options() -> Iterator[tuple[str, str]]:
    """Each with its value, as this command was given them."""
    given = iter(sys.argv[1:])
    for word in given:
        option, equals, value = word.partition("=")
        if option in _REPEATED_OPTIONS:
            yield option, value if equals else next(given, "")


def closing_line(report: RunReport) -> str:
    usage = report.accounting["usage_total"]
    calls = "1 model call" if usage["model_calls"] == 1 else f"{usage['model_calls']:,} model calls"
    spent = f"{usage['total_tokens']:,} tokens in {calls}"
    if usage["cost_usd"] is None:
        spent += ", cost unknown"
    elif usage["cost_usd"]:
        spent += f", {dollars(usage['cost_usd'])}"
    line = f"Run {report.run_id} {report.status} ({spent})"
    return f"{line}: {report.error.message}" if report.status == "failed" and report.error else line
