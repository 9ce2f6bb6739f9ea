"""Runs, as plain functions. The CLI calls these. All raise MobpackError."""

import asyncio
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Coroutine,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager
from typing import Any, TypedDict, TypeVar, Unpack

from msgspec import structs

from mobpack.api.mobs import Host, Storage, TeamSource, open_runtime, open_team
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.engine.approvals import Approval
from mobpack_runtime.engine.features import FeatureFactory
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import POLL_SECONDS, Limits
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.mob.placement import reachable_hosts
from mobpack_runtime.providers.model import Model
from mobpack_runtime.runs.planning import plan_run
from mobpack_runtime.runs.reports import RunReport, RunSummary
from mobpack_runtime.state.feed import PublicEvent
from mobpack_runtime.store.journal import storable
from mobpack_signing.trust import TrustPolicy

T = TypeVar("T")
OnEvent = Callable[[PublicEvent], None]


Approver = Callable[[Approval], bool | Awaitable[bool]]


class ResumeOptions(TypedDict, total=False):
    model: str | Model | None  # an id overrides every profile; an object answers every call
    client: Model  # answers every call, whichever id `model` gives
    allow: Collection[str]
    trust: TrustPolicy | None
    limits: Limits | Mapping[str, int]
    tools: Sequence[Tool]
    features: Sequence[FeatureFactory]
    storage: Storage | None
    on_event: OnEvent | None
    approve: Approver | None  # without one, a run that needs an approval is parked
    on_start: Callable[[str], None]  # gets the run's id once the run is stored


class RunOptions(ResumeOptions, total=False):
    flow: str | None
    params: Mapping[str, Any] | None
    mob: str | None  # a mob to keep, whose members remember earlier runs
    hosts: bool  # spread the new members over the bound hosts
    detach: bool  # only store the run, for a server or `resume` to carry on


def _host(options: ResumeOptions) -> Host:
    model, limits = options.get("model"), options.get("limits", {})
    return Host(
        storage=options.get("storage"),
        default_llm_client=options.get("client")
        if model is None or isinstance(model, str)
        else model,
        options=MobOptions(
            limits=storable(limits, Limits, "limits"),
            named_limits=() if isinstance(limits, Limits) else list(limits),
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
async def _watched(mob: Mob, on_event: OnEvent | None) -> AsyncIterator[None]:
    if on_event is None:
        yield
        return
    subscription = mob.subscribe()

    async def relay() -> None:
        async for event in subscription:
            on_event(event)

    relaying = asyncio.create_task(relay())
    try:
        yield
    finally:
        subscription.close()
        await relaying


async def _see_through(mob: Mob, run_id: str, approve: Approver | None) -> RunReport:
    async def attend() -> None:
        while approve is not None:
            for approval in mob.approvals()[:1]:
                answer = approve(approval)
                approved = await answer if isinstance(answer, Awaitable) else answer
                if approval in mob.approvals():
                    await mob.decide(approval.call_id, approved is True)
                break
            else:
                await asyncio.sleep(POLL_SECONDS / 4)
        await mob.wait_parked()

    ending, attending = asyncio.create_task(mob.wait_run(run_id)), asyncio.create_task(attend())
    try:
        await asyncio.wait([ending, attending], return_when=asyncio.FIRST_COMPLETED)
        if ending.done():
            return ending.result()
        attending.result()
        report = await mob.get_run(run_id)
        if report.ended_at is not None:
            return report
        return structs.replace(report, status="parked", approvals=mob.approvals())
    finally:
        ending.cancel()
        attending.cancel()


async def run_async(
    pack: TeamSource, prompt: str | None = None, **options: Unpack[RunOptions]
) -> RunReport:
    """Run a pack or a source folder to its end. A failed run is reported, not raised.

    Cancelling this leaves the run interrupted, to be resumed.
    """
    _check_names(options, RunOptions.__annotations__)
    host, model = _host(options), options.get("model")
    override = model if isinstance(model, str) else None
    async with open_team(pack, host.trust) as team:
        plan = plan_run(
            team, options.get("flow"), prompt, options.get("params"), host.options.limits
        )
        async with open_runtime(host) as runtime:
            if options.get("hosts"):
                plan = structs.replace(plan, hosts=await reachable_hosts(runtime))
            mob = await runtime.mob_for_run(team, plan, override, options.get("mob"))
            if options.get("detach"):
                await mob.lanes.suspend()
                run_id = await mob.begin_run(plan, override)
                await mob.close()
                return await runtime.get_run(run_id)
            async with _watched(mob, options.get("on_event")):
                run_id = await mob.begin_run(plan, override)
                if on_start := options.get("on_start"):
                    on_start(await mob.committed(run_id))
                return await _see_through(mob, run_id, options.get("approve"))


async def resume_async(
    run_id: str, decisions: Mapping[str, bool] | None = None, **options: Unpack[ResumeOptions]
) -> RunReport:
    """Carry on with a run, on the pack and model that it began with. Trust is checked again.

    `decisions` approves or denies waiting tool calls, by call id.
    """
    _check_names(options, ResumeOptions.__annotations__)
    if isinstance(options.get("model"), str):
        raise InputError("a resumed run keeps its model; pass only a model object")
    async with open_runtime(_host(options)) as runtime:
        mob = await runtime.resume_run(run_id)
        if mob is None:
            return await runtime.get_run(run_id)
        async with _watched(mob, options.get("on_event")):
            for call_id, approved in (decisions or {}).items():
                await mob.decide(call_id, approved)
            if on_start := options.get("on_start"):
                on_start(run_id)
            return await _see_through(mob, run_id, options.get("approve"))


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        work.close()
        raise InputError("an event loop is running; use run_async, resume_async or open_runtime")
    return asyncio.run(work)


def run(pack: TeamSource, prompt: str | None = None, **options: Unpack[RunOptions]) -> RunReport:
    """`run_async` for a program without an event loop."""
    return wait_for(run_async(pack, prompt, **options))


def resume(
    run_id: str, decisions: Mapping[str, bool] | None = None, **options: Unpack[ResumeOptions]
) -> RunReport:
    """`resume_async` for a program without an event loop."""
    return wait_for(resume_async(run_id, decisions, **options))


def runs(*, storage: Storage | None = None) -> list[RunSummary]:
    """Every stored run, newest first."""

    async def read() -> list[RunSummary]:
        async with open_runtime(Host(storage=storage)) as runtime:
            return await runtime.runs()

    return wait_for(read())


def get_run(run_id: str, *, storage: Storage | None = None) -> RunReport:
    """A run's report as it stands."""

    async def read() -> RunReport:
        async with open_runtime(Host(storage=storage)) as runtime:
            return await runtime.get_run(run_id)

    return wait_for(read())


def cancel(run_id: str, *, storage: Storage | None = None) -> RunReport:
    """End a run for good, even one that another process drives."""

    async def end() -> RunReport:
        async with open_runtime(Host(storage=storage)) as runtime:
            return await runtime.cancel_run(run_id)

    return wait_for(end())


def logs(
    run_id: str, on_event: OnEvent, *, follow: bool = False, storage: Storage | None = None
) -> None:
    """Pass each stored event of a run to `on_event`; with `follow`, until the run stops."""

    async def read() -> None:
        async with open_runtime(Host(storage=storage)) as runtime:
            async for event in runtime.run_events(run_id, follow=follow):
                on_event(event)

    wait_for(read())
