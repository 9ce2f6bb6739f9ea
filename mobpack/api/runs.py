"""Runs, as functions. The CLI calls these. All raise MobpackError."""

import asyncio
from collections.abc import (
    AsyncIterator,
    Callable,
    Collection,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from mobpack.api.forms import plain_form
from mobpack.api.mobs import Host, Storage, TeamSource, open_runtime, open_team_and_warn
from mobpack.api.models import fetch_weights, id_to_store
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.approvals import Decision
from mobpack_runtime.engine.context import FeatureFactory
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.limits.runs import Limits, LimitValue
from mobpack_runtime.mob.placement import reachable_hosts
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.providers.model import Model
from mobpack_runtime.runs.handle import Answerer, Approver, RunHandle
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.runs.service import RunRequest
from mobpack_runtime.state.feed import PublicEvent, Subscription
from mobpack_runtime.state.summaries import RunSummary
from mobpack_runtime.store.journal import storable
from mobpack_signing.trust import TrustPolicy

if TYPE_CHECKING:
    from mobpack_runtime.files.sources import FileInputs

OnEvent = Callable[[PublicEvent], None]
Decisions = Mapping[str, bool | Decision]


class ResumeOptions(TypedDict, total=False):
    model: str | Model | None  # an id overrides every profile; an object answers every call
    client: Model  # answers every call, whichever id `model` gives
    allow: Collection[str]  # the powers that are granted
    trust: TrustPolicy | None  # from `trust_policy`; by default the user's store, strictly
    limits: Limits | Mapping[str, LimitValue]
    tools: Sequence[Tool]  # for every member
    features: Sequence[FeatureFactory]  # such as `McpServers(...)`
    storage: Storage | None  # an SQLite path; by default the user's run store
    on_event: OnEvent | None  # gets each `PublicEvent`
    brief: bool  # `on_event` may miss members' work on a map's items, which saves time
    approve: Approver | None  # without one, a run that needs an approval is parked
    ask: Answerer | None  # and without this, one that has a question
    on_start: Callable[[str], None]  # gets the run's id once the run is stored
    output: str | PathLike[str] | None  # a folder for the files of a run that completes
    overwrite: bool  # whether those may replace others


class RunOptions(ResumeOptions, total=False):
    flow: str | None
    params: Mapping[str, Any] | None
    files: "FileInputs | None"  # by input: a path or a `NewFile`, or a list of them
    mob: str | None  # a mob to keep, whose members remember earlier runs
    hosts: bool  # spread the new members over the bound hosts
    detach: bool  # only store the run, for a server or `resume` to carry on


def host_for(options: ResumeOptions) -> Host:
    model = options.get("model")
    limits = options.get("limits", {})
    client = options.get("client") if model is None or isinstance(model, str) else model
    return Host(
        storage=options.get("storage"),
        default_llm_client=client,
        options=MobOptions(
            limits=storable(limits, Limits, "limits"),
            named_limits=() if isinstance(limits, Limits) else list(limits),
            ends_with_run=True,
        ),
        tools=options.get("tools", ()),
        features=options.get("features", ()),
        allow=options.get("allow", ()),
        trust=options.get("trust"),
    )


def _check_names(given: Mapping[str, object], known: Collection[str]) -> None:
    if unknown := given.keys() - known:
        raise TypeError(f"unexpected argument '{min(unknown)}'; choose from {', '.join(known)}")


@asynccontextmanager
async def _relayed(events: Subscription | None, on_event: OnEvent | None) -> AsyncIterator[None]:
    if events is None or on_event is None:
        yield
        return

    async def relay() -> None:
        async for event in events:
            on_event(event)

    relaying = asyncio.create_task(relay())
    try:
        yield
    finally:
        events.close()
        await relaying


async def see_through(
    run: RunHandle,
    options: ResumeOptions,
    decisions: Decisions | None = None,
    answers: Mapping[str, object] | None = None,
) -> RunReport:
    if run.events is not None:
        run.events.is_brief = options.get("brief", False)
    async with _relayed(run.events, options.get("on_event")):
        for call_id, decision in (decisions or {}).items():
            whole = decision if isinstance(decision, Decision) else Decision(decision)
            await run.decide(call_id, whole)
        for question_id, value in (answers or {}).items():
            await run.answer(question_id, value)
        if on_start := options.get("on_start"):
            on_start(run.run_id)
        return await run.wait_or_park(options.get("approve"), options.get("ask"))


def _check_output(options: ResumeOptions) -> None:
    if (output := options.get("output")) is not None:
        from mobpack.platform.output_folder import check_output_folder

        if options.get("detach"):
            raise InputError("a run that is only stored has no files to write yet")
        check_output_folder(Path(output))


async def _delivered(report: RunReport, runtime: Runtime, options: ResumeOptions) -> RunReport:
    """If the files cannot be written, the error has the fact `run_id`, to get them with."""
    if (output := options.get("output")) is not None and report.status == "completed":
        from mobpack.platform.output_folder import write_files

        outputs = await runtime.runs.open_files(report.run_id)
        overwrite = options.get("overwrite", False)
        try:
            await write_files(outputs.files, outputs.read, Path(output), overwrite=overwrite)
        except MobpackError as error:
            error.args = (f"run {report.run_id} completed, but {error}",)
            error.facts["run_id"] = report.run_id
            raise
    return report


async def run_async(
    pack: TeamSource, prompt: str | None = None, **options: Unpack[RunOptions]
) -> RunReport:
    """Run a pack or a source folder to its end. A failed run is reported, not raised.

    Cancelling this leaves the run interrupted, to be resumed.
    """
    _check_names(options, RunOptions.__annotations__)
    _check_output(options)
    host = host_for(options)
    model = options.get("model")
    async with open_team_and_warn(pack, host.trust) as team, open_runtime(host) as runtime:
        request = RunRequest(
            flow=options.get("flow"),
            prompt=prompt,
            params=options.get("params"),
            model=id_to_store(model) if isinstance(model, str) else None,
            mob=options.get("mob"),
            files=options.get("files"),
            hosts=await reachable_hosts(runtime) if options.get("hosts") else (),
        )
        if options.get("detach"):
            return await runtime.runs.store(team, request)
        if host.default_llm_client is None and not request.hosts:
            runtime.check_team(team)
            await fetch_weights(team, request.model)
        run = await runtime.runs.start(team, request, subscribe=_is_watched(options))
        return await _delivered(await see_through(run, options), runtime, options)


async def resume_async(
    run_id: str,
    decisions: Decisions | None = None,
    answers: Mapping[str, object] | None = None,
    **options: Unpack[ResumeOptions],
) -> RunReport:
    """Carry on with a run, on the pack and model that it began with. Trust is checked again.

    `decisions` approves or denies waiting tool calls, by call id, and `answers` answers
    questions, by theirs.
    """
    _check_resume_options(options)
    async with open_runtime(host_for(options)) as runtime:
        run = await runtime.runs.resume(run_id, subscribe=_is_watched(options))
        if run is None:
            report = await runtime.runs.get(run_id)
        else:
            report = await see_through(run, options, decisions, answers)
        return await _delivered(report, runtime, options)


async def retry_async(run_id: str, **options: Unpack[ResumeOptions]) -> RunReport:
    """Go on with a failed run from the steps that failed. It keeps its id and what it finished."""
    _check_resume_options(options)
    async with open_runtime(host_for(options)) as runtime:
        run = await runtime.runs.retry(run_id, subscribe=_is_watched(options))
        return await _delivered(await see_through(run, options), runtime, options)


def _is_watched(options: ResumeOptions) -> bool:
    return options.get("on_event") is not None


def _check_resume_options(options: ResumeOptions) -> None:
    _check_names(options, ResumeOptions.__annotations__)
    _check_output(options)
    if isinstance(options.get("model"), str):
        raise InputError("a run keeps its model; pass only a model object")


async def runs_async(*, storage: Storage | None = None) -> list[RunSummary]:
    """Every stored run, newest first."""
    async with open_runtime(Host(storage=storage)) as runtime:
        return await runtime.runs.summaries()


async def get_run_async(run_id: str, *, storage: Storage | None = None) -> RunReport:
    """A run's report as it stands."""
    async with open_runtime(Host(storage=storage)) as runtime:
        return await runtime.runs.get(run_id)


async def cancel_async(run_id: str, *, storage: Storage | None = None) -> RunReport:
    """End a run for good, even one that another process drives."""
    async with open_runtime(Host(storage=storage)) as runtime:
        return await runtime.runs.cancel(run_id)


async def logs_async(
    run_id: str, on_event: OnEvent, *, follow: bool = False, storage: Storage | None = None
) -> None:
    """Pass each stored event of a run to `on_event`; with `follow`, until the run stops."""
    async with open_runtime(Host(storage=storage)) as runtime:
        async for event in runtime.runs.events(run_id, follow=follow):
            on_event(event)


run = plain_form(run_async)
resume = plain_form(resume_async)
retry = plain_form(retry_async)
runs = plain_form(runs_async)
get_run = plain_form(get_run_async)
cancel = plain_form(cancel_async)
logs = plain_form(logs_async)
