"""Replaying a case and checking what it expects."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from importlib.metadata import version
from pathlib import Path

from msgspec import Struct

from mobpack.api.forms import plain_form
from mobpack.api.mobs import Host, TeamSource, open_runtime, open_team_and_warn
from mobpack.api.runs import run_async
from mobpack.testing.answers import case_answerer
from mobpack.testing.case_files import input_paths
from mobpack.testing.cases import CasePath, load_case
from mobpack.testing.decisions import CaseApprover, decidable_tools
from mobpack.testing.expectations import check_calls, check_values, files_to_read
from mobpack.testing.file_digests import content_digests
from mobpack.testing.secrets import environment_secrets
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.messages import ToolCall
from mobpack_runtime.offline.drift import Drift
from mobpack_runtime.offline.replay import RecordingModel, ReplayModel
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
    files = input_paths(Path(path), case.files)
    store = MemoryStore()
    async with open_team_and_warn(team, trust) as opened:
        report = await run_async(
            opened,
            flow=case.flow,
            params=case.params,
            files=files,
            model=played,
            ask=case_answerer(case.answers, played.recording, replay),
            approve=CaseApprover(
                decidable_tools(opened, allow, tools), case.approve, replay=replay
            ),
            limits=case.limits,
            allow=allow,
            trust=trust,
            tools=tools,
            storage=store,
        )
    digests = {}
    if names := files_to_read(case.expect):
        async with open_runtime(Host(storage=store, default_llm_client=played)) as runtime:
            digests = await content_digests(runtime, report, names)
    exchanges = played.recording.exchanges
    called = {block.name for e in exchanges for block in e.reply if type(block) is ToolCall}
    tokens = sum(e.usage.input_tokens + e.usage.output_tokens for e in exchanges)
    failures = [
        *check_values(case.expect, report, digests, replay.as_recorded),
        *check_calls(case.expect, called, calls=len(exchanges), tokens=tokens),
    ]
    # A run that waits for a person has not come to its later calls, which says nothing of them.
    unused = [] if report.status == "parked" and failures else replay.unused
    unasked = Counter(exchange.member for exchange in unused)
    drifts = [Drift(name, f"recorded calls not made: {n}") for name, n in unasked.items()]
    made_with = case.recording.made_with
    return CaseResult(
        path=os.fspath(path),
        failures=failures,
        drifts=replay.drifts + drifts,
        recorded_with="" if made_with == version("mobpack") else made_with,
    )


run_case = plain_form(run_case_async)
