"""A mob's own states, and the mobs that its agents create."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import msgspec

from mobpack_runtime.engine.budgets import CANCEL_REQUESTED
from mobpack_runtime.engine.operations import MemberOperations
from mobpack_runtime.engine.setup import MobSetup
from mobpack_runtime.errors import MobError, MobpackError, StoreError
from mobpack_runtime.limits.runs import IDLE_SWEEP_SECONDS
from mobpack_runtime.messages import Message
from mobpack_runtime.ports import Store
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog, mob_prefix, new_id
from mobpack_runtime.state.mob_state import MobStatus
from mobpack_runtime.store.journal import decode, encode
from mobpack_runtime.team import Team, team_from_definition
from mobpack_runtime.team.definition.types import Definition

_ALLOWED_FROM: dict[str, tuple[MobStatus, ...]] = {
    "stop": ("Running",),
    "resume": ("Stopped",),
    "complete": ("Running",),
    "reset": ("Running", "Stopped", "Completed"),
    "destroy": ("Running", "Stopped", "Completed"),
}
_STORED_TEAM = msgspec.json.Decoder(tuple[Definition, dict[str, str]])


def signers_of(team: Team) -> tuple[str, ...]:
    return tuple(sorted(signer.fingerprint for signer in team.pack.signers)) if team.pack else ()


async def stored_team(store: Store, mob_id: str) -> Team:
    """The team of a mob that has no pack. Raises MobpackError."""
    key = mob_prefix(mob_id) + "definition"
    return team_from_definition(*decode(_STORED_TEAM, await store.get(key) or b"", key))


class MobLifecycle(MemberOperations):
    def __init__(self, team: Team, log: MobLog, setup: MobSetup, parent: Self | None) -> None:
        super().__init__(team, log, setup, parent)
        self.children: dict[str, Self] = {}
        self.on_close: Callable[[], None] | None = None
        self._transition = asyncio.Lock()
        self._sweep: asyncio.TimerHandle | None = None
        self.budgets.logs.append(log)
        self.budgets.on_stop.append(self.lanes.drop_stopped_work)
        self.budgets.on_spent.append(self.lanes.interrupt_unpaid_calls)

    async def load(self) -> None:
        """Create the mob if it is new, and open its children. Nothing runs yet."""
        log, team = self.log, self.team
        digest = team.pack.digest if team.pack else None
        signers = signers_of(team)
        if self.status == "Creating":
            log.record(ev.MobCreated(team.definition.id, digest, signers))
        elif digest != log.state.digest or (signers and signers != log.state.signers):
            log.record(ev.DefinitionChanged(digest, signers))
        if digest is None:
            log.journal.put(log.prefix + "definition", encode((team.definition, team.skills)))
        await self.identities.load()
        for child in list(log.state.children):
            await self._open_child(child, await stored_team(log.journal.store, child))

    async def _open_child(self, mob_id: str, team: Team) -> Self:
        log = await MobLog.open(self.log.journal, self.log.clock, mob_id)
        child = self.children[mob_id] = type(self)(team, log, self.setup, self)
        await child.load()
        return child

    async def create_child(self, team: Team, owner: str) -> Self:
        child = await self._open_child(f"{self.id}+{new_id()}", team)
        self.log.record(ev.ChildCreated(child.id, owner))
        await child.activate()
        return child

    async def activate(self) -> None:
        """Revive the members, and carry on with whatever they were doing."""
        if self.status == "Running":
            for feature in self.features:
                await feature.start()
            await self.roster.revive_all()
            if self.identities:
                await self.identities.reconcile()
            self.require_open()
            self.lanes.activate()
            self._plan_sweep()
            for child in list(self.children.values()):
                await child.activate()

    def notify_orchestrator(self) -> None:
        orchestrator = self.team.definition.orchestrator
        if orchestrator and self.setup.options.notify_orchestrator_on_resume:
            notice = Message.user("[Notice] The mob has resumed. Carry on with what is open.")
            for member in self.roster.runnable(orchestrator.profile):
                number = self.log.messages.keep(notice)
                self.lanes.submit(member, number, "host", self.budgets.open(self.log))

    def has_work(self) -> bool:
        """Whether a run or any work is unfinished, in this mob or another of its family."""
        return any(log.state.runs or log.state.open_work for log in self.budgets.logs)

    def is_wanted(self) -> bool:
        """Whether a reader or a feature needs the mob open, even while it is quiet."""
        return bool(self.feed.subscriptions) or any(f.keeps_mob_open() for f in self.features)

    def _plan_sweep(self) -> None:
        self._sweep = asyncio.get_running_loop().call_later(IDLE_SWEEP_SECONDS, self._sweep_idle)

    def _sweep_idle(self) -> None:
        self._plan_sweep()
        self.lanes.in_background(self.retire_idle())

    async def retire_idle(self) -> None:
        """Retire the helpers that have been idle too long. A running mob does this by itself."""
        idle = self.roster.idle_members(self.setup.options.idle_retire_seconds)
        await asyncio.gather(*map(self.roster.retire, idle))

    def _check(self, action: str) -> None:
        self.require_open()
        if self.status not in _ALLOWED_FROM[action]:
            raise MobError(
                f"cannot {action} mob {self.id}, which is {self.status}", code="invalid_transition"
            )
        if action in ("stop", "complete") and self.log.state.runs:
            raise MobError(
                f"cannot {action} mob {self.id} during run {next(iter(self.log.state.runs))}; "
                "wait for it or cancel it",
                code="invalid_transition",
            )

    async def stop(self) -> None:
        """Keep the roster and its queues, but do no work until `resume`."""
        async with self._transition:
            self._check("stop")
            self.log.record(ev.MobStopped())
            await self._suspend()
            await self.log.journal.sync()

    async def resume(self) -> None:
        async with self._transition:
            self._check("resume")
            self.log.record(ev.MobResumed())
            await self.activate()
            self.notify_orchestrator()
            await self.log.journal.sync()

    async def complete(self) -> None:
        """Retire every member. The log stays."""
        async with self._transition:
            self._check("complete")
            await self._clear()
            self.log.record(ev.MobCompleted())
            await self.log.journal.sync()

    async def reset(self) -> None:
        """Cancel the runs and retire every member. If that fails, the mob is left Stopped."""
        async with self._transition:
            self._check("reset")
            await self._clear()
            self.log.record(ev.MobReset())
            await self.activate()
            await self.log.journal.sync()

    async def destroy(self) -> None:
        """Stop everything at once, and erase all that is stored of this mob."""
        async with self._transition:
            self._check("destroy")
            self.log.record(ev.MobDestroying())
            if self.parent is not None:
                self.parent.log.record(ev.ChildDestroyed(self.id))
                del self.parent.children[self.id]
            await self._shut(MobError(f"mob {self.id} is Destroyed", code="invalid_transition"))
            try:
                await self.log.journal.sync()
                await self.erase()
            finally:
                self._release()
            for budget in list(self.log.state.open_work):
                self.budgets.work_ended(budget)

    async def erase(self) -> None:
        for feature in self.features:
            await feature.erase()

    async def _clear(self) -> None:
        log = self.log
        if self.status != "Stopped":
            log.record(ev.MobStopped())
        for run_id in list(log.state.runs):
            self.budgets.stop(run_id, CANCEL_REQUESTED, "the mob was reset")
        for child in list(self.children.values()):
            await child.destroy()
        members = list(log.state.members)
        outcomes = await asyncio.gather(*map(self.retire_member, members), return_exceptions=True)
        await self.until(self._runs_ended(), None, "ending the runs")
        await self._suspend()
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome

    async def _runs_ended(self) -> None:
        """Runs belong to the layer above, which waits for them here."""

    async def _suspend(self) -> None:
        if self._sweep is not None:
            self._sweep.cancel()
        await self.lanes.suspend()
        await self.identities.release_all()
        for feature in self.features:
            await feature.stop()
        for child in list(self.children.values()):
            await child._suspend()

    async def close(self, reason: MobpackError | None = None) -> None:
        """Stop driving the mob. Unfinished work stays in the journal, to be resumed."""
        if self.closed.done():
            return
        try:
            await self._shut(reason or MobError(f"mob {self.id} is closed", code="mob_closed"))
            with suppress(StoreError):  # whoever was waiting has been told
                await self.log.journal.sync()
        finally:
            self._release()

    async def _shut(self, reason: MobpackError) -> None:
        self.closed.set_result(reason)
        self.lanes.active = False
        self.budgets.on_stop.remove(self.lanes.drop_stopped_work)
        self.budgets.on_spent.remove(self.lanes.interrupt_unpaid_calls)
        await self.roster.suspend_retirements()
        await self._suspend()
        await self.lanes.end_chores()
        for child in list(self.children.values()):
            await child.close(reason)
        self.budgets.logs.remove(self.log)
        self.log.messages.closed = reason

    def _release(self) -> None:
        self.feed.close(self.log.journal.failure)
        if self.on_close is not None:
            self.on_close()
