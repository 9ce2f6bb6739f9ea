"""Replaying a case and checking what it expects."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from mobpack.api.forms import plain_form
from mobpack.api.mobs import TeamSource
from mobpack.api.runs import run_async
from mobpack.testing.answers import case_answerer
from mobpack.testing.case_files import input_paths
from mobpack.testing.cases import CasePath, Expectations, load_case
from mobpack.testing.secrets import environment_secrets
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.messages import ToolCall
from mobpack_runtime.offline.drift import Drift, in_fixed_order, text_diff
from mobpack_runtime.offline.replay import Recording, RecordingModel, ReplayModel
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.schemas import schema_errors
from mobpack_runtime.store.memory import MemoryStore
from mobpack_signing.trust import TrustPolicy


class CaseResult(Struct):
    path: str
    failures: list[str]  # expectations that were not met
    drifts: list[Drift]
    recorded_with: str = ""  # a version of mobpack, if it is not this one

    def problems(self) -> list[str]:
        """Failures, then drifts. A change that many calls share is shown once."""
        members: dict[str, dict[str, None]] = {}
        for drift in self.drifts:
            members.setdefault(drift.diff, {})[drift.member] = None
        drifts = [str(Drift(_some(names), diff)) for diff, names in members.items()]
        if drifts and self.recorded_with:
            upgrade = (
                f"this case was recorded with mobpack {self.recorded_with}, and versions differ in "
                "what a model is told, such as a search's hits; if you have not changed the team, "
                "that is the cause, so record it again"
            )
            drifts.insert(0, upgrade)
        return self.failures + drifts

    def assert_passed(self) -> None:
        """Raises AssertionError on a failure or a drift."""
        if problems := self.problems():
            raise AssertionError("\n".join([f"{self.path} failed:", *problems]))


def _some(names: Collection[str]) -> str:
    first = ", ".join(list(names)[:3])
    return first if len(names) <= 3 else f"{first} and {len(names) - 3} more"


def find_cases(folder: CasePath) -> list[Path]:
    """The JSON files directly in a source folder's `tests/`. Its subfolders are for other data."""
    tests = Path(folder, "tests")
    return sorted(path for path in tests.glob("*.json") if not path.name.startswith("."))


async def run_case_async(
    team: TeamSource,
    path: CasePath,
    *,
    allow: Collection[str] = (),
    trust: TrustPolicy | None = None,
    tools: Sequence[Tool] = (),
) -> CaseResult:
    """Replay a case in memory. Tools run for real. Raises MobpackError if it cannot start."""
    case = load_case(path)
    replay = ReplayModel(case.recording, environment_secrets())
    played = RecordingModel(replay)
    report = await run_async(
        team,
        flow=case.flow,
        params=case.params,
        files=input_paths(Path(path), case.files),
        model=played,
        ask=case_answerer(case.answers, played.recording, replay),
        limits=case.limits,
        allow=allow,
        trust=trust,
        tools=tools,
        storage=MemoryStore(),
    )
    failures = [
        *_check_values(case.expect, report, replay),
        *_check_calls(case.expect, played.recording),
    ]
    unasked = Counter(exchange.member for exchange in replay.unused)
    drifts = [Drift(name, f"recorded calls not made: {n}") for name, n in unasked.items()]
    made_with = case.recording.made_with
    return CaseResult(
        path=os.fspath(path),
        failures=failures,
        drifts=replay.drifts + drifts,
        recorded_with="" if made_with == version("mobpack") else made_with,
    )


run_case = plain_form(run_case_async)


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    return msgspec.json.format(msgspec.json.encode(value, order="sorted"), indent=2).decode()


def _check_values(expect: Expectations, report: RunReport, replay: ReplayModel) -> Iterator[str]:
    status = expect.status or "completed"
    error = report.error.message if report.error else ""
    if report.status != status:
        yield f"status: expected {status}, got {report.status}" + (f": {error}" if error else "")
        for question in report.questions:
            yield f"answers: there is none for {question.identity}, which asks {question.text!r}"
        return  # all else would only repeat this
    if expect.error_contains not in error:
        yield f"error_contains: {expect.error_contains!r} is not in {error!r}"

    for step in expect.outputs:
        if step not in report.outputs:
            yield f"outputs.{step}: that step gave no output"
    if expect.result is not UNSET:
        yield from _compare("result", expect.result, report.result, replay)
    for step, expected in expect.outputs.items():
        if step in report.outputs:
            yield from _compare(f"outputs.{step}", expected, report.outputs[step], replay)

    written = {file.name: file.sha256 for file in report.files}
    for name, sha256 in expect.files.items():
        if name not in written:
            yield f"files.{name}: the run wrote no such file"
        elif sha256 not in ("", written[name]):
            yield f"files.{name} differs: its SHA-256 is {written[name]}"

    for text in expect.result_contains:
        if text not in _shown(report.result):
            yield f"result_contains: {text!r} is not in the result"
    if expect.result_schema is not None:
        for problem in schema_errors(expect.result_schema, report.result):
            yield f"result_schema: {problem}"


def _compare(name: str, expected: Any, actual: Any, replay: ReplayModel) -> Iterator[str]:
    expected_text = replay.as_recorded(_shown(in_fixed_order(expected)))
    actual_text = replay.as_recorded(_shown(in_fixed_order(actual)))
    if expected_text != actual_text:
        yield f"{name} differs:\n{text_diff(expected_text, actual_text, 'expected', 'actual')}"
    elif isinstance(expected, str) != isinstance(actual, str):
        yield f"{name}: expected {expected!r}, got {actual!r}"


def _check_calls(expect: Expectations, played: Recording) -> Iterator[str]:
    exchanges = played.exchanges
    called = {block.name for e in exchanges for block in e.reply if type(block) is ToolCall}
    for name in expect.tools_called:
        if name not in called:
            yield f"tools_called: {name} was never called"
    for name in called.intersection(expect.tools_not_called):
        yield f"tools_not_called: {name} was called"
    tokens = sum(e.usage.input_tokens + e.usage.output_tokens for e in exchanges)
    for name, most, actual in (
        ("max_model_calls", expect.max_model_calls, len(exchanges)),
        ("max_tokens", expect.max_tokens, tokens),
    ):
        if most is not None and actual > most:
            yield f"{name}: expected at most {most}, got {actual}"
