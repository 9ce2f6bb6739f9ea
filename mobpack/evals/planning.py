"""Turning cases into runs, and finding what is wrong with any before the first is paid for."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from mobpack.evals.cases import PlacedCase
from mobpack.evals.cells import params_in_cells
from mobpack_runtime.errors import InputError
from mobpack_runtime.files.sources import FileSource
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.runs.file_inputs import check_input
from mobpack_runtime.runs.planning import GivenFiles, plan_run
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.team import Team


class Side(Struct, frozen=True):
    name: str
    team: Team
    model: str | None

    @property
    def version(self) -> str:
        pack = self.team.pack
        return pack.digest if pack else fingerprint(self.team.definition)


class Job(Struct, frozen=True):
    """A trial that is yet to be run."""

    key: str  # the same in a later attempt, unless the case or one of its files has changed
    side: int
    number: int  # of its case, from 0
    repeat: int
    placed: PlacedCase
    request: RunRequest


def fingerprint(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:24]


def plan_jobs(
    runtime: Runtime,
    sides: Sequence[Side],
    cases: Sequence[PlacedCase],
    *,
    source: Path | None,
    flow: str | None,
    repeat: int,
) -> list[Job]:
    """Sides take turns and repeats come last, so that a part of the work is a fair sample.

    Raises MobpackError.
    """
    first: list[Job] = []
    roles: list[set[str]] = [set() for _ in sides]
    copies: Counter[str] = Counter()
    for number, placed in enumerate(cases):
        try:
            files = _files_of(placed, source)
            stamps = [_stamp(path) for paths in files.values() for path in paths]
            content = fingerprint([placed.case, stamps])
            copies[content] += 1
            for index, side in enumerate(sides):
                request = _request(side, placed, files, flow)
                roles[index].update(_roles_for(runtime, side.team, request, files))
                key = f"{content}.{copies[content]}.{index}"
                first.append(Job(key, index, number, 0, placed, request))
        except InputError as error:
            if error.facts.get("case") in ("other_flows", "no_flows") and not placed.case.flow:
                raise
            message = f"{source or 'cases'}, {placed.place}: {error}"
            raise InputError(message, code="bad_cases") from None
    for side, needed in zip(sides, roles, strict=True):
        runtime.setup.check_models(side.team, needed, side.model)
    return [
        msgspec.structs.replace(job, key=f"{job.key}.{count}", repeat=count)
        for count in range(repeat)
        for job in first
    ]


def _files_of(placed: PlacedCase, source: Path | None) -> dict[str, list[Path]]:
    """Someone else's file of cases must not send this machine's files to a provider."""
    folder = source.parent.resolve() if source else Path.cwd()
    for name, paths in placed.case.file_lists.items():
        for path in paths:
            if "\0" in path or not (folder / path).is_file():
                raise InputError(f"files.{name}: there is no file {path!r} in {folder}")
            if source and not (folder / path).resolve().is_relative_to(folder):
                raise InputError(f"files.{name}: {path!r} is outside {folder}; move it there")
    return {
        name: [folder / path for path in paths] for name, paths in placed.case.file_lists.items()
    }


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _request(
    side: Side, placed: PlacedCase, files: dict[str, list[Path]], flow: str | None
) -> RunRequest:
    case = placed.case
    params = params_in_cells(side.team, placed) if placed.is_text else case.params
    sources: dict[str, Sequence[FileSource]] = dict(files)
    return RunRequest(flow=case.flow or flow, params=params, model=side.model, files=sources)


def _roles_for(
    runtime: Runtime, team: Team, request: RunRequest, files: dict[str, list[Path]]
) -> list[str]:
    """Raises InputError if the run could not start. Its files are not read for this."""
    declared = team.extension.file_inputs
    params: dict[str, str | list[str]] = {}
    for name, paths in files.items():
        check_input(team, name, len(paths))
        names = [path.name for path in paths]
        if name in declared and names:
            params[name] = names if declared[name] == "several" else names[0]
    given = GivenFiles(params, {path.name for paths in files.values() for path in paths})
    limits = runtime.setup.options.limits
    return plan_run(team, request.flow, None, request.params, limits, given).roles
