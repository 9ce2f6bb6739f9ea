"""A run's input files: from a request to its plan, and from its table to its templates."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from msgspec import structs

from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.errors import InputError
from mobpack_runtime.files import IN, FileTable
from mobpack_runtime.files.attaching import check_attachable, introduce
from mobpack_runtime.files.contents import Held
from mobpack_runtime.files.intake import Intake
from mobpack_runtime.files.service import FileService
from mobpack_runtime.files.sources import FileInputs, FileSource
from mobpack_runtime.limits.files import MAX_FLOW_TEXT_CHARS
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import Block
from mobpack_runtime.runs.plan import FramePlan
from mobpack_runtime.runs.planning import GivenFiles, RunPlan, unconditional_steps
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.file_reads import FileRead, file_reads


class RunIntake:
    """The files of one request. Methods raise MobpackError."""

    def __init__(self, intake: Intake, team: Team, inputs: FileInputs) -> None:
        self._intake = intake
        self._team = team
        params: dict[str, str | list[str]] = {}
        all_paths = []
        declared = team.extension.file_inputs
        if not isinstance(inputs, Mapping):
            raise InputError("files must map each input's name to its file or files")
        for name, given in inputs.items():
            sources = _as_list(given)
            check_input(team, name, len(sources))
            paths = [intake.name(source) for source in sources]
            all_paths += paths
            if declared.get(name) == "several":
                params[name] = paths
            elif name in declared and paths:
                params[name] = paths[0]
        self.given = GivenFiles(params, frozenset(all_paths))

    async def read(self, plan: RunPlan, limits: Limits) -> RunPlan:
        """Store the files apart from any mob, and refuse one that the team could not read."""
        await self._intake.stage()
        staged = self._intake.staged
        if plan.lead_role is None:
            await _prepare_reads(self._team, plan, staged, limits)
            return plan
        blocks = await introduce_to(self._team, plan.lead_role, staged, limits) if staged else ()
        return structs.replace(plan, introduction=blocks)

    async def move_to(self, mob: MobContext, plan: RunPlan) -> RunPlan:
        return structs.replace(plan, files=await self._intake.move_to(mob.files.contents))


@asynccontextmanager
async def taking_in(
    service: FileService, team: Team, inputs: FileInputs
) -> AsyncIterator[RunIntake]:
    async with Intake(service) as intake:
        yield RunIntake(intake, team, inputs)


def _as_list(given: FileSource | Sequence[FileSource]) -> Sequence[FileSource]:
    return given if isinstance(given, list | tuple) else [given]  # type: ignore[list-item]


def check_input(team: Team, name: str, count: int) -> None:
    declared = team.extension.file_inputs
    if name not in declared and (declared or team.definition.flows):
        takes = f"its file inputs are {', '.join(declared)}" if declared else "it takes none"
        raise InputError(
            f"{team.name} has no file input {name!a}; {takes}", code="invalid_params", name=name
        )
    if declared.get(name) == "one" and count > 1:
        raise InputError(
            f"the input {name} takes one file, not {count}", code="invalid_params", name=name
        )


async def introduce_to(
    team: Team, role: str, files: Mapping[str, Held], limits: Limits
) -> tuple[Block, ...]:
    extras = team.extension.profile(role)
    return await introduce(
        files,
        has_file_tools=extras.files,
        has_python_tools=bool(extras.python),
        max_chars=limits.max_message_chars,
    )


def _paths_of(value: object) -> list[str]:
    """Those that a file input's parameter names."""
    return value if isinstance(value, list) else [value] if isinstance(value, str) else []


def _reads(team: Team, flow_id: str, params: Mapping[str, Any]) -> list[tuple[FileRead, str]]:
    """Each with the path that it reads."""
    found = []
    for read in dict.fromkeys(
        file_reads(team.definition.flows[flow_id], team.extension.flow(flow_id))
    ):
        paths = _paths_of(params.get(read.name)) if read.name in team.extension.file_inputs else []
        chosen = paths if read.position is None else paths[read.position : read.position + 1]
        found += [(read, path) for path in chosen]
    return found


async def _prepare_reads(
    team: Team, plan: RunPlan, files: Mapping[str, Held], limits: Limits
) -> None:
    """Templates cannot wait, so their texts are taken out now.

    A step that may be skipped may be meant for another kind of file, so it refuses none here.
    """
    assert plan.flow_id is not None
    flow = team.definition.flows[plan.flow_id]
    certain = {"", *unconditional_steps(flow, FramePlan(flow.frame()))}
    lengths: dict[str, int] = {}
    for read, path in _reads(team, plan.flow_id, plan.params):
        held = files[path]
        name = path.removeprefix(IN)
        try:
            if read.how == "block":
                check_attachable(name, held.file.media_type, held.file.size)
                continue
            if path not in lengths:
                lengths[path] = len(await held.text(name))
            if read.how == "message" and lengths[path] > limits.max_message_chars:
                raise InputError(
                    f"{name} has {lengths[path]:,} characters of text, and a message may have "
                    f"{limits.max_message_chars:,} (max_message_chars); split it",
                    code="message_too_large",
                    file=name,
                )
        except InputError as error:
            if read.step in certain:
                error.facts["name"] = read.name
                raise
    if sum(lengths.values()) > MAX_FLOW_TEXT_CHARS:
        raise InputError(
            f"the files have more than {MAX_FLOW_TEXT_CHARS:,} characters of text; give fewer",
            code="file_too_large",
            limit=MAX_FLOW_TEXT_CHARS,
        )


def held_in(mob: MobContext, table: FileTable) -> dict[str, Held]:
    return {path: Held(mob.files.contents, file) for path, file in table.items()}


async def inherit(mob: MobContext, plan: RunPlan, parent_budget: str) -> RunPlan:
    """For a run that an agent starts on files of its own run."""
    table = mob.files.table(parent_budget)
    inputs = mob.team.extension.file_inputs
    paths = [path for name in inputs for path in _paths_of(plan.params.get(name))]
    files = held_in(mob, {path: table[path] for path in paths})
    await _prepare_reads(mob.team, plan, files, mob.limits)
    return structs.replace(plan, files={path: held.file for path, held in files.items()})


async def template_values(
    mob: MobContext, flow_id: str, params: Mapping[str, Any], table: FileTable
) -> dict[str, Any]:
    """What `files.NAME` means in a run's templates."""
    read = {path for each, path in _reads(mob.team, flow_id, params) if each.how != "block"}
    values: dict[str, Any] = {}
    for name, count in mob.team.extension.file_inputs.items():
        files = []
        for path in filter(table.__contains__, _paths_of(params.get(name))):
            file = table[path]
            value = {
                "path": path,
                "name": path.partition("/")[2],
                "size": file.size,
                "media_type": file.media_type,
            }
            if path in read and file.text_sha256:
                value["text"] = await mob.files.contents.text(file)
            files.append(value)
        if count == "several":
            values[name] = files
        elif files:
            values[name] = files[0]
    return values


async def add_to_mob(
    mob: MobContext, role: str, sources: Sequence[FileSource]
) -> tuple[Block, ...]:
    """Record files in the mob's own table. Returns what tells a member of the role about them."""
    with mob.family.staying_open():
        async with mob.files.naming, Intake(mob.setup.files(), mob.files.table("")) as intake:
            for source in _as_list(sources):
                intake.name(source)
            await intake.stage()
            blocks = await introduce_to(mob.team, role, intake.staged, mob.limits)
            mob.files.record("", dict(await intake.move_to(mob.files.contents)))
            return blocks
