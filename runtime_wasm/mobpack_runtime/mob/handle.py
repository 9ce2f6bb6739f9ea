"""The mob as a program holds it. Each method checks its input, acts, and commits."""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from mobpack_runtime.engine.agents import profile_of
from mobpack_runtime.engine.approvals import Approval, Decision
from mobpack_runtime.engine.content import check_text, user_message
from mobpack_runtime.engine.live_mob import LiveMob
from mobpack_runtime.engine.member_specs import (
    Failure,
    MemberSnapshot,
    MemberSpec,
    ReconcileReport,
    WorkResult,
    check_spec,
)
from mobpack_runtime.engine.questions import Question
from mobpack_runtime.errors import MobError, MobpackError, StoreError
from mobpack_runtime.files import outputs_in
from mobpack_runtime.limits import runs as limits
from mobpack_runtime.limits.runs import LimitValue
from mobpack_runtime.messages import Block, Message
from mobpack_runtime.mob.view import MobView
from mobpack_runtime.runs.handle import answer, decide
from mobpack_runtime.runs.mob_runs import MobRuns
from mobpack_runtime.runs.planning import plan_run
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.state.events import Edge
from mobpack_runtime.state.feed import PublicEvent, Subscription
from mobpack_runtime.state.mob_state import Member, MobStatus
from mobpack_runtime.store.journal import storable

if TYPE_CHECKING:
    from mobpack_runtime.files.sources import FileInputs, FileSource
    from mobpack_runtime.runs.file_outputs import RunOutputs

T = TypeVar("T")
HandlingMode = Literal["queue", "steer"]
Origin = Literal["external", "internal"]


class Mob:
    """A team's members and their work. Changes are committed before a method returns.

    Methods raise MobError or InputError, whose `code` says why, and StoreError.
    """

    def __init__(self, live: LiveMob) -> None:
        self._live = live
        self._state = live.log.state
        self._members = live.context.members
        self._view = MobView(live.log, live.setup, live)
        self.id = live.id
        self.team = live.team
        self.setup = live.setup
        self.identities = live.identities
        self.context = live.context  # what a feature or a service gets

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mob) and other._live is self._live

    def __hash__(self) -> int:
        return hash(self._live)

    async def _committed(self, value: T) -> T:
        await self._live.log.journal.sync()
        return value

    # States

    @property
    def status(self) -> MobStatus:
        return self._state.status

    @property
    def closed(self) -> bool:
        """Whether this process has stopped driving the mob."""
        return self._live.closed.done()

    async def stop(self) -> None:
        """Keep the roster and its queues, but do no work until `resume`."""
        await self._live.stop()

    async def resume(self) -> None:
        """Go on after `stop`, with each member on its session."""
        await self._live.resume()

    async def complete(self) -> None:
        """Retire every member. The log stays."""
        await self._live.complete()

    async def reset(self) -> None:
        """Cancel the runs and retire every member. If that fails, the mob is left Stopped."""
        await self._live.reset()

    async def destroy(self) -> None:
        """Stop everything at once, and erase all that is stored of this mob."""
        await self._live.destroy()

    async def close(self) -> None:
        """Stop driving the mob. Unfinished work stays in the journal, to be resumed."""
        await self._live.close()

    # Reading

    def list_members(self) -> list[MemberSnapshot]:
        return self._view.list_members()

    def get_member(self, identity: str) -> MemberSnapshot:
        return self._view.get_member(identity)

    def find_members(
        self,
        labels: Mapping[str, str] | None = None,
        *,
        profile: str | None = None,
        state: str | None = None,
    ) -> list[MemberSnapshot]:
        """The members that match all that is given."""
        return self._view.find_members(labels, profile=profile, state=state)

    async def history(
        self, identity: str, start: int = 0, limit: int = limits.MAX_PAGE
    ) -> tuple[list[Message], int]:
        """A page of the member's transcript, and the transcript's length."""
        return await self._view.history(identity, start, limit)

    async def events(self, after: int = 0, limit: int = limits.MAX_PAGE) -> list[PublicEvent]:
        """A page of the stored events."""
        return await self._view.events(after, limit)

    def subscribe(self, after: int | None = None) -> Subscription:
        """Replay the events after a cursor, and then follow."""
        self._live.require_open()
        return self._live.feed.subscribe(after)

    # The roster

    async def _spawn(self, spec: MemberSpec, *, exist_ok: bool = False) -> MemberSnapshot:
        self._live.require_open()
        if spec.identity not in self._state.members:
            check_spec(spec)
        return self._members.snapshot(await self._members.spawn(spec, exist_ok=exist_ok))

    async def spawn(self, spec: MemberSpec) -> MemberSnapshot:
        """Add a member."""
        return await self._committed(await self._spawn(spec))

    async def spawn_many(self, specs: Iterable[MemberSpec]) -> list[MemberSnapshot | Failure]:
        """One failure does not stop the rest, and all share one commit."""
        outcomes = [await _tried(spec.identity, self._spawn(spec)) for spec in specs]
        return await self._committed(outcomes)

    async def ensure_member(
        self, identity: str | MemberSpec, profile: str = "", labels: Mapping[str, str] | None = None
    ) -> MemberSnapshot:
        """Spawn the member if it is absent; otherwise return it unchanged."""
        spec = identity
        if isinstance(spec, str):
            spec = MemberSpec(spec, profile, dict(labels or {}))
        return await self._committed(await self._spawn(spec, exist_ok=True))

    async def retire_member(
        self, identity: str, *, fence_token: int | None = None
    ) -> MemberSnapshot | None:
        """Return the member as it last was, or None if it was absent."""
        self._live.require_open()
        if identity not in self._state.members:
            await self._live.log.journal.sync()
            return None
        member = self._members.get(identity, fence_token)
        return await self._live.until(self._members.retire(member), None, "retiring")

    async def respawn_member(
        self, identity: str, initial_message: str | None = None, *, fence_token: int | None = None
    ) -> MemberSnapshot:
        """The same profile, labels and wiring, with a new session and the next generation."""
        self._live.require_running("respawn")
        member = self._members.get(identity, fence_token)
        if initial_message is not None:
            check_text(initial_message, self.context.limits)
        if member.spawn.durable:
            await self.identities.reset(identity)
            return self.get_member(identity)
        respawning = self._live.roster.retire(member, respawn=True, first_message=initial_message)
        return await self._live.until(respawning, None, "respawning")

    async def reconcile(
        self, desired: Sequence[MemberSpec], *, retire_stale: bool = False
    ) -> ReconcileReport:
        """Spawn the members that are missing, and on request retire the rest."""
        self._live.require_running("reconcile")
        report = ReconcileReport([spec.identity for spec in desired])
        for spec in desired:
            group = report.retained if spec.identity in self._state.members else report.spawned
            outcome = await _tried(spec.identity, self._spawn(spec, exist_ok=True))
            if isinstance(outcome, Failure):
                report.failures.append(outcome)
            else:
                group.append(outcome)
        if retire_stale:
            await self._retire_stale(report)
        return await self._committed(report)

    async def _retire_stale(self, report: ReconcileReport) -> None:
        wanted = set(report.desired)
        stale = [identity for identity in self._state.members if identity not in wanted]
        retirements = [_tried(identity, self.retire_member(identity)) for identity in stale]
        for gone in await asyncio.gather(*retirements):
            if isinstance(gone, Failure):
                report.failures.append(gone)
            elif gone is not None:
                report.retired.append(gone)

    async def wait_kickoff(
        self, identities: Sequence[str] | None = None, timeout: float = limits.KICKOFF_SECONDS
    ) -> list[MemberSnapshot]:
        """Wait until these members, or all, have had their first turn, however it ended."""
        members = [self._members.get(name) for name in identities or self._state.members]

        async def kicked_off() -> list[MemberSnapshot]:
            for member in members:
                for work in [*member.turn, *member.queue.values()]:
                    if work.kind == "kickoff" and member.kickoff in ("pending", "starting"):
                        await self._live.lanes.outcome(work.work_ref)
            return [self._members.snapshot(member) for member in members]

        return await self._live.until(kicked_off(), timeout, "the kickoff")

    # Wiring

    async def wire(self, a: str, b: str) -> bool:
        """False if they were wired already."""
        return bool(await self.wire_many([(a, b)]))

    async def wire_many(self, pairs: Iterable[tuple[str, str]]) -> list[Edge]:
        """All or none. Return the edges that are new."""
        return await self._committed(self._members.wire(list(pairs)))

    async def unwire(self, a: str, b: str) -> bool:
        return await self._committed(self._members.unwire(a, b))

    # Work

    async def send(
        self,
        identity: str,
        content: str | Sequence[Block],
        *,
        handling_mode: HandlingMode = "queue",
        origin: Origin = "external",
        work_ref: str | None = None,
        fence_token: int | None = None,
        files: "Sequence[FileSource]" = (),
    ) -> str:
        """Give a member work and return its ref. Repeating a recent `work_ref` does nothing.

        `files` join the mob's own, which all work from outside a run shares.
        """
        self._live.require_running("send")
        storable((handling_mode, origin, work_ref), tuple[HandlingMode, Origin, str | None], "send")
        message = await user_message(content, self._live.attachments, self.context.limits)
        member = await self._members.addressee(identity, fence_token)
        if files and not (work_ref and self._is_recent(work_ref)):
            from mobpack_runtime.runs.file_inputs import add_to_mob

            if origin == "external":
                self._check_addressable(member)
            introduction = await add_to_mob(self.context, member.spawn.role, files)
            message = Message("user", (*message.blocks, *introduction))
            member = await self._members.addressee(identity, fence_token)
        self._live.require_running("send")
        if work_ref is not None:
            if not 0 < len(work_ref) <= limits.MAX_IDENTITY_CHARS or work_ref.startswith("w:"):
                raise MobError("a work_ref is short, and does not start 'w:'", code="invalid_spec")
            if self._is_recent(work_ref):
                return await self._committed(work_ref)
        if origin == "external":
            self._check_addressable(member)
        work_ref = self._members.admit(
            member, message, "host", work_ref=work_ref or "", steer=handling_mode == "steer"
        )
        return await self._committed(work_ref)

    def _is_recent(self, work_ref: str) -> bool:
        return work_ref in self._state.outcomes or work_ref in self._state.host_work

    def _check_addressable(self, member: Member) -> None:
        spawn = member.spawn
        addressable = spawn.addressable
        if addressable is None:
            addressable = profile_of(self.team, spawn.role).external_addressable
        if not addressable:
            raise MobError(
                f"'{spawn.agent_identity}' takes no outside work; set external_addressable = true "
                f"in profiles.{spawn.role}",
                code="not_externally_addressable",
            )

    async def wait_work(self, work_ref: str, timeout: float | None = None) -> WorkResult:
        """Wait until the turn for this message has ended."""
        if not self._is_recent(work_ref):
            raise MobError(f"there is no recent work '{work_ref}'", code="work_not_found")
        if timeout is None:
            timeout = self.context.limits.max_seconds
        live = self._live
        ended = await live.until(live.lanes.outcome(work_ref), timeout, f"work {work_ref}")
        output = await self._members.text_of(ended)
        return WorkResult(work_ref, ended.agent_identity, ended.status, output, ended.error)

    async def cancel_work(self, work_ref: str) -> None:
        """Drop a queued item, or end the turn that it is part of."""
        self._live.require_running("cancel work")
        member = self._live.directory.holder_of(work_ref)
        if member is None:
            raise MobError(f"there is no open work '{work_ref}'", code="work_not_found")
        if work_ref in member.queue:
            self._live.lanes.drop(member, [member.queue[work_ref]], "canceled")
            await self._live.log.journal.sync()
        else:
            await self.hard_cancel(member.spawn.agent_identity)

    async def cancel_all_work(self, identity: str, *, fence_token: int | None = None) -> None:
        """Drop what waits for the member, and end its turn."""
        self._live.require_running("cancel work")
        member = self._members.get(identity, fence_token)
        self._live.lanes.drop(member, member.queue.values(), "canceled")
        await self.hard_cancel(identity)

    async def force_cancel(self, identity: str) -> bool:
        """End the member's turn at its next boundary. False if there was none to end."""
        self._live.require_open()
        member = self._members.get(identity)
        if not self._live.lanes.active or member.retiring:
            return await self._committed(False)
        return await self._committed(self._members.cancel_turn(member, hard=False))

    async def hard_cancel(self, identity: str) -> bool:
        """End the member's turn now, even mid-stream. A later turn is never hit."""
        live = self._live
        live.require_open()
        member = self._members.get(identity)
        if not live.lanes.active or member.lead is None:
            return await self._committed(False)
        self._members.cancel_turn(member, hard=True)
        ending = live.lanes.outcome(member.lead.work_ref)
        await live.until(ending, limits.CANCEL_GRACE_SECONDS, "cancelling")
        return True

    def approvals(self) -> list[Approval]:
        """The tool calls that wait for a decision, here and in child mobs."""
        return self._live.approvals.pending()

    async def decide(self, call_id: str, approve: bool, reason: str = "") -> None:
        """Approve or deny a tool call that waits."""
        await decide(self.context, call_id, Decision(approve, reason))

    def questions(self) -> list[Question]:
        """The questions that wait for an answer, here and in child mobs."""
        return self._live.questions.pending()

    async def answer(self, question_id: str, value: object) -> None:
        """The value must fit the question's schema, or be text if it has none."""
        await answer(self.context, question_id, value)

    # Runs

    async def run(
        self,
        prompt: str | None = None,
        *,
        flow: str | None = None,
        params: Mapping[str, Any] | None = None,
        model: str | None = None,
        files: "FileInputs | None" = None,
    ) -> RunReport:
        """Run a flow, or a conversation if there is none. A failure is reported, not raised."""
        run_id = await self.start_run(prompt, flow=flow, params=params, model=model, files=files)
        return await self.wait_run(run_id)

    async def start_run(
        self,
        prompt: str | None = None,
        *,
        flow: str | None = None,
        params: Mapping[str, Any] | None = None,
        model: str | None = None,
        files: "FileInputs | None" = None,
    ) -> str:
        """Start a run, and return without waiting for it."""
        mob = self.context
        if not files:
            plan = plan_run(self.team, flow, prompt, params, mob.limits)
            return await self._committed(await MobRuns.of(mob).begin(plan, model))
        from mobpack_runtime.runs.file_inputs import taking_in

        mob.require_running("start a run")
        with mob.family.staying_open():
            async with taking_in(self.setup.files(), self.team, files) as intake:
                plan = plan_run(self.team, flow, prompt, params, mob.limits, intake.given)
                plan = await intake.move_to(mob, await intake.read(plan, mob.limits))
                return await self._committed(await MobRuns.of(mob).begin(plan, model))

    async def open_files(self) -> "RunOutputs":
        """What its members have written outside any run, to be read by name."""
        from mobpack_runtime.runs.file_outputs import RunOutputs

        return await self._committed(
            RunOutputs(self._live.files.contents, outputs_in(self._live.files.table("")))
        )

    async def wait_run(self, run_id: str, timeout: float | None = None) -> RunReport:
        """With no timeout, the run's own limits end the wait."""
        return await MobRuns.of(self.context).wait(run_id, timeout)

    async def get_run(self, run_id: str) -> RunReport:
        return await MobRuns.of(self.context).report(run_id)

    async def cancel_run(self, run_id: str) -> RunReport:
        """Stop the run's turns, even mid-stream. Its members stay."""
        return await MobRuns.of(self.context).cancel(run_id)

    async def retry_run(
        self, run_id: str, limits: Mapping[str, LimitValue] | None = None
    ) -> RunReport:
        """Go on with a failed run from the steps that failed, and wait for its end."""
        self._live.require_open()
        await MobRuns.of(self.context).retry(run_id, limits or {})
        return await self.wait_run(run_id)


async def _tried(identity: str, operation: Awaitable[T]) -> T | Failure:
    try:
        return await operation
    except StoreError:
        raise
    except MobpackError as error:
        return Failure(identity, error.code, str(error))
