"""The one service that starts, waits for, resumes, retries and reports runs, for every interface.

Only `start`, `resume`, `retry`, `wait` and `cancel` take a mob's lock. The rest only read.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct, structs

from mobpack_runtime.engine.budgets import CANCEL_REQUESTED
from mobpack_runtime.engine.live_mob import LiveMob
from mobpack_runtime.engine.open_mobs import OpenMobs
from mobpack_runtime.engine.people import awaited_in, stored_family
from mobpack_runtime.errors import InputError, MobError, StoreError
from mobpack_runtime.limits.runs import MAX_PAGE, POLL_SECONDS, STORE_BUSY_SECONDS, LimitValue
from mobpack_runtime.runs import reports
from mobpack_runtime.runs.handle import RunHandle
from mobpack_runtime.runs.mob_runs import CANCEL_REASON, MobRuns, check_retryable
from mobpack_runtime.runs.planning import GivenFiles, RunPlan, plan_run
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.feed import PublicEvent, Subscription, read_page
from mobpack_runtime.state.ids import id_for, mob_prefix
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.summaries import (
    CANCEL_PREFIX,
    RUN_PREFIX,
    TITLE_CHARS,
    TITLE_PREFIX,
    RunError,
    RunSummary,
    retitled,
    stored_summaries,
    stored_summary,
)
from mobpack_runtime.store.journal import storable
from mobpack_runtime.store.messages import MessageLog
from mobpack_runtime.team import Team

if TYPE_CHECKING:
    from mobpack_runtime.files.sources import FileInputs
    from mobpack_runtime.runs.file_outputs import RunInput, RunOutputs

_FINAL_EVENTS = ("flow_completed", "flow_failed", "flow_canceled")


class Receipt(Struct, frozen=True):
    """By which a request that is sent again finds its run."""

    run_id: str
    digest: bytes  # of the caller and the request


def receipt_key(mob_id: str, run_id: str) -> str:
    return f"{mob_prefix(mob_id)}receipt/{run_id}"


class RunRequest(Struct, frozen=True, kw_only=True):
    flow: str | None = None
    prompt: str | None = None
    params: Mapping[str, Any] | None = None
    model: str | None = None  # for every member
    mob: str | None = None  # a mob to keep; by default the run gets fresh members
    hosts: Sequence[str] = ()  # its new members are spread over these
    files: "FileInputs | None" = None  # by the input's name
    receipt: Receipt | None = None
    payer: ev.PayerSet | None = None  # of a run with fresh members


class RunService:
    """Methods raise MobpackError."""

    def __init__(self, mobs: OpenMobs) -> None:
        self._mobs = mobs
        self._store = mobs.store

    # Driving

    async def start(self, team: Team, request: RunRequest, *, subscribe: bool = False) -> RunHandle:
        """Nothing is stored for a run that cannot start. Its events begin with its first."""
        async with self._prepared(team, request) as (mob, plan):
            with _subscribed(mob, wanted=subscribe) as events:
                run_id = await _begin(mob, plan, request)
        return RunHandle(mob.context, run_id, events)

    async def store(self, team: Team, request: RunRequest) -> RunReport:
        """Only store the run, for a server or `resume` to carry on."""
        async with self._prepared(team, request) as (mob, plan):
            await mob.lanes.suspend()
            try:
                run_id = await _begin(mob, plan, request)
            finally:
                await mob.close()
        return await self.get(run_id)

    @asynccontextmanager
    async def _prepared(
        self, team: Team, request: RunRequest
    ) -> AsyncIterator[tuple[LiveMob, RunPlan]]:
        """Files are read once all else is in order, and before the mob is made."""
        if not request.files:
            plan = self._plan(team, request, GivenFiles())
            yield await self._open(team, request), plan
            return
        from mobpack_runtime.runs.file_inputs import taking_in

        setup = self._mobs.setup
        async with taking_in(setup.files(), team, request.files) as intake:
            plan = await intake.read(self._plan(team, request, intake.given), setup.options.limits)
            mob = await self._open(team, request)
            with mob.context.family.staying_open():
                yield mob, await intake.move_to(mob.context, plan)

    def _plan(self, team: Team, request: RunRequest, files: GivenFiles) -> RunPlan:
        setup = self._mobs.setup
        limits = setup.options.limits
        plan = plan_run(team, request.flow, request.prompt, request.params, limits, files)
        self._mobs.check_team(team)
        # A named mob's members may be on hosts, which have the keys.
        if request.mob is None and not request.hosts:
            setup.check_models(team, plan.roles, request.model or setup.options.model)
        return structs.replace(plan, hosts=request.hosts)

    async def _open(self, team: Team, request: RunRequest) -> LiveMob:
        payer = request.payer if request.mob is None else None
        mob = await self._mobs.open(id_for(request.mob), team, resume_runs=False, payer=payer)
        if request.mob is None and request.model:
            mob.log.record(ev.ModelPinned(storable(request.model, str, "model")))
        return mob

    async def resume(self, run_id: str, *, subscribe: bool = False) -> RunHandle | None:
        """Drive the run again, unless it has ended. Trust and grants are checked again."""
        await (await self._mobs.journal()).sync()  # to go on after a failure would hide it
        summary = await stored_summary(self._store, run_id)
        if summary.status != "running":
            return None
        mob = await self._mobs.open(summary.mob_id, guarded=True)
        return RunHandle(mob.context, run_id, mob.feed.subscribe() if subscribe else None)

    async def retry(
        self,
        run_id: str,
        limits: Mapping[str, LimitValue] | None = None,
        *,
        subscribe: bool = False,
    ) -> RunHandle:
        """Go on with a failed run from the steps that failed. An unfinished one is resumed."""
        if handle := await self.resume(run_id, subscribe=subscribe):
            return handle
        summary = await stored_summary(self._store, run_id)
        check_retryable(summary)
        mob = await self._mobs.open(summary.mob_id, resume_runs=False)
        with _subscribed(mob, wanted=subscribe) as events:
            await MobRuns.of(mob.context).retry(run_id, limits or {})
            await mob.log.journal.sync()
        return RunHandle(mob.context, run_id, events)

    async def wait(self, run_id: str) -> RunReport:
        """Wait for the run to end, resuming it if need be."""
        handle = await self.resume(run_id)
        return await (self.get(run_id) if handle is None else handle.wait())

    async def cancel(self, run_id: str) -> RunReport:
        """End a run for good, whoever drives it. This needs neither its pack nor trust in it."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + STORE_BUSY_SECONDS
        journal = await self._mobs.journal()
        has_asked = False
        while (summary := await self._summary(run_id)).status == "running":
            if mob := self._mobs.find(summary.mob_id):
                return await MobRuns.of(mob.context).cancel(run_id)
            if await self._cancel_if_undriven(summary):
                continue
            if loop.time() > deadline:
                raise MobError(
                    f"the process that drives run {run_id} does not answer", code="timed_out"
                )
            journal.put(CANCEL_PREFIX + run_id, b"1")
            has_asked = True
            await journal.sync()
            await asyncio.sleep(POLL_SECONDS)  # another process's writes make no event here
        if has_asked:
            journal.put(CANCEL_PREFIX + run_id, None)
        return await self.get(run_id)

    async def _cancel_if_undriven(self, run: RunSummary) -> bool:
        release = await self._mobs.lock(run.mob_id, patience=0)
        if release is None:
            return False
        try:
            log = await self._mobs.locked_log(run.mob_id)
            if log.state.status == "Creating":
                log.journal.put(RUN_PREFIX + run.run_id, None)
            log.journal.put(CANCEL_PREFIX + run.run_id, None)
            _end_as_canceled(log, run.run_id)
            await log.journal.sync()
        finally:
            release()
        return True

    async def rename(self, run_id: str, title: str) -> None:
        """An empty title restores the run's own. This takes no lock, so anyone may drive it."""
        title = " ".join(title.split())
        if len(title) > TITLE_CHARS:
            raise InputError(
                f"a title may have {TITLE_CHARS} characters, not {len(title)}",
                code="invalid_params",
            )
        await self._summary(run_id)
        key = TITLE_PREFIX + run_id
        await self._store.commit([], {key: title.encode(errors="replace") or None})
        if await self._store.get(RUN_PREFIX + run_id) is None:  # it was removed meanwhile
            await self._store.commit([], {key: None})

    # Looking

    async def summaries(
        self, *, only_unfinished: bool = False, among: Sequence[str] | None = None
    ) -> list[RunSummary]:
        """Every stored run, or those of these ids, newest first. An unreadable one is `damaged`."""
        await self._mobs.catch_up()
        runs = await stored_summaries(self._store, only_unfinished=only_unfinished, among=among)
        titles = dict(await self._store.scan(TITLE_PREFIX)) if runs else {}
        listed = [await self._listed(run) for run in runs]
        return [retitled(run, titles.get(TITLE_PREFIX + run.run_id)) for run in listed]

    async def _listed(self, run: RunSummary) -> RunSummary:
        try:
            return await self._as_it_stands(run)
        except StoreError as error:
            if error.code != "store_damaged":
                raise
            return structs.replace(run, status="damaged", error=RunError(error.code, str(error)))

    async def _summary(self, run_id: str) -> RunSummary:
        await self._mobs.catch_up()
        return await stored_summary(self._store, run_id)

    async def _as_it_stands(self, run: RunSummary) -> RunSummary:
        if run.status == "running" and (mob := self._mobs.find(run.mob_id)):
            return structs.replace(run, awaits=awaited_in(m.log for m in mob.with_descendants()))
        if run.status != "running" or await self._mobs.is_driven(run.mob_id):
            return run
        run = await stored_summary(self._store, run.run_id)  # it may have ended just now
        if run.status != "running":
            return run
        awaits = awaited_in(await stored_family(await self._mobs.read_log(run.mob_id)))
        return structs.replace(run, status="parked" if awaits else "interrupted", awaits=awaits)

    async def get(self, run_id: str) -> RunReport:
        """The report so far."""
        report = await self._report(run_id)
        return retitled(report, await self._store.get(TITLE_PREFIX + run_id))

    async def _report(self, run_id: str) -> RunReport:
        summary = await self._as_it_stands(await self._summary(run_id))
        if mob := self._mobs.find(summary.mob_id):
            try:
                return await MobRuns.of(mob.context).report(run_id)
            except StoreError:
                if mob.log.journal.failure is None:
                    raise
            summary = await self._as_it_stands(await self._summary(run_id))  # the mob is closing
        report = await reports.report_of(await self._mobs.read_log(summary.mob_id), run_id)
        return report if report.ended_at else structs.replace(report, status=summary.status)

    async def open_files(self, run_id: str) -> "RunOutputs":
        """What the run has written so far, to be read by name."""
        from mobpack_runtime.runs.file_outputs import RunOutputs

        summary = await self._summary(run_id)
        return await RunOutputs.of_run(self._mobs, summary)

    async def open_input(self, run_id: str) -> "RunInput":
        """What the run was started with."""
        from mobpack_runtime.runs.file_outputs import input_of

        return await input_of(self._mobs, await self._summary(run_id))

    async def events(self, run_id: str, *, follow: bool = False) -> AsyncIterator[PublicEvent]:
        """The mob's stored events from the run's start to its last end, whoever drives it."""
        summary = await self._summary(run_id)
        mob_id = summary.mob_id
        messages = MessageLog(await self._mobs.journal(), mob_prefix(mob_id) + "messages", 0)
        cursor = summary.first_cursor - 1
        ends_to_come = summary.retries + 1
        more_may_come = follow
        while True:
            page = await read_page(self._store, mob_id, messages, cursor, MAX_PAGE)
            for event in page:
                yield event
                kind = event["kind"]
                if kind["type"] in _FINAL_EVENTS and kind.get("run_id") == run_id:
                    ends_to_come -= 1
                    if not ends_to_come:
                        return
            if page:
                cursor = cast(int, page[-1]["cursor"])  # a stored event has one
            elif more_may_come:
                await self._wait_for_events(mob_id, cursor)
                summary = await self._as_it_stands(await self._summary(run_id))
                more_may_come = summary.status == "running"
            else:
                return

    async def _wait_for_events(self, mob_id: str, cursor: int) -> None:
        mob = self._mobs.find(mob_id)
        if mob is None:
            await asyncio.sleep(POLL_SECONDS)  # another process's writes make no event here
            return
        with mob.feed.subscribe(cursor) as changes:
            while batch := await changes.next_batch():
                if any(event["cursor"] for event in batch):
                    return


async def _begin(mob: LiveMob, plan: RunPlan, request: RunRequest) -> str:
    receipt = request.receipt
    runs = MobRuns.of(mob.context)
    run_id = await runs.begin(plan, request.model, run_id=receipt.run_id if receipt else None)
    if receipt is not None:  # in the commit that starts the run
        mob.log.journal.put(receipt_key(mob.id, run_id), receipt.digest)
    await mob.log.journal.sync()
    return run_id


@contextmanager
def _subscribed(mob: LiveMob, *, wanted: bool) -> Iterator[Subscription | None]:
    """The subscription outlives the block, unless that fails."""
    events = mob.feed.subscribe() if wanted else None
    try:
        yield events
    except BaseException:
        if events is not None:
            events.close()
        raise


def _end_as_canceled(log: MobLog, run_id: str) -> None:
    """Work that the run leaves behind is dropped when its mob is next opened."""
    for run in list(log.state.runs.values()):
        if run.start.parent_budget == run_id:
            _end_as_canceled(log, run.start.run_id)
    if run_id in log.state.runs:
        log.record(ev.BudgetStopped(run_id, CANCEL_REQUESTED, CANCEL_REASON))
        reports.end_run(log, log.state.runs[run_id], RunError(CANCEL_REQUESTED, CANCEL_REASON))
