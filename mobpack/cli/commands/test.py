"""`mobpack test`."""

import sys
from pathlib import Path
from textwrap import indent

import click
from msgspec import structs

from mobpack.api.forms import wait_for
from mobpack.api.mobs import open_team
from mobpack.cli.options import LOCAL_PATH, PATH, trust_options
from mobpack.cli.output import json_option, print_json, say
from mobpack.cli.remedies import explain
from mobpack.cli.run_options import allow_option
from mobpack.testing import CaseResult, find_cases, run_case_async
from mobpack_runtime.errors import InputError
from mobpack_signing.trust import TrustPolicy

_SHOWN_PROBLEMS = 10


@click.command()
@click.argument("team", default=".", type=PATH)
@click.argument("cases", nargs=-1, type=LOCAL_PATH)
@click.option("--allow-drift", is_flag=True, help="Show changed prompts, but pass all the same.")
@allow_option
@trust_options
@json_option
def test_command(
    team: str,
    cases: tuple[Path, ...],
    allow_drift: bool,
    allow: tuple[str, ...],
    trust: TrustPolicy,
    as_json: bool,
) -> None:
    """Replay recorded cases against a source folder or a pack, with no key and no network.

    The cases are TEAM/tests/*.json, unless you name some. One fails if an expectation is not
    met, or if a prompt has changed since it was recorded.

    \b
    Example:
      mobpack run team --prompt "Checkout errors doubled" --record team/tests/checkout.json
      mobpack test team
    """

    def passed(result: CaseResult) -> bool:
        return not result.failures and (allow_drift or not result.drifts)

    async def run_all() -> list[CaseResult]:
        results = []
        async with open_team(team, trust) as opened:
            for path in cases or _cases_of(team):
                try:
                    result = await run_case_async(opened, path, allow=allow)
                except InputError as error:  # one bad case does not hide the others
                    result = CaseResult(str(path), [explain(error)], [])
                results.append(result)
                if not as_json:
                    _show(result, passed(result))
        return results

    results = wait_for(run_all())
    failed = sum(not passed(result) for result in results)
    if as_json:
        listed = [{**structs.asdict(result), "passed": passed(result)} for result in results]
        print_json({"passed": len(results) - failed, "failed": failed, "cases": listed})
    else:
        say(f"{len(results) - failed} passed, {failed} failed")
        if any(result.drifts for result in results):
            say("If the change is meant, record the case again with `mobpack run --record FILE`.")
    sys.exit(1 if failed else 0)


def _cases_of(team: str) -> list[Path]:
    if not Path(team).is_dir():
        raise InputError(f"name the cases to replay: mobpack test {team} CASE.json")
    if not (found := find_cases(team)):
        tests = Path(team, "tests")
        raise InputError(
            f"there is no case in {tests}; record one with "
            f"`mobpack run {team} --prompt TEXT --record {tests / 'first.json'}`",
            code="no_cases",
        )
    return found


def _show(result: CaseResult, passed: bool) -> None:
    say(f"{'ok  ' if passed else 'FAIL'}  {result.path}")
    problems = result.problems()
    for problem in problems[:_SHOWN_PROBLEMS]:
        say(indent(problem, "      "))
    if len(problems) > _SHOWN_PROBLEMS:
        say(f"      and {len(problems) - _SHOWN_PROBLEMS} more; --json shows all")
