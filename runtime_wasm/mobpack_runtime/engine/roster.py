"""Spawning, reviving and retiring members.

Every step that can wait comes before the event that makes a change real, so no crash and no other
caller sees half of one. The caller commits.
"""

import asyncio
from collections.abc import Sequence

from msgspec import structs

from mobpack_runtime.agent.service import SessionService
from mobpack_runtime.engine.agents import Agent, Builder
from mobpack_runtime.engine.budgets import Budgets
from mobpack_runtime.engine.lanes import Lanes
from mobpack_runtime.engine.members import (
    MemberSnapshot,
    MemberSpec,
    MemberState,
    SpawnSpec,
)
from mobpack_runtime.engine.wiring import wire, wired_roles
from mobpack_runtime.errors import MobError, MobpackError, StoreError
from mobpack_runtime.limits.runs import CANCEL_GRACE_SECONDS, DRAIN_SECONDS
from mobpack_runtime.messages import Message
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog, new_id
from mobpack_runtime.state.mob_state import Member, RosterIndex
from mobpack_runtime.team import Team

IDLE_RETIRE_LABEL = "implicit_delegate_idle_retire_secs"

WHOLE_TRANSCRIPT = 1 << 60


def is_delegate(member: Member) -> bool:
    return bool(member.spawn.lineage and member.spawn.lineage.delegation)


class Roster:
    def __init__(
        self,
        team: Team,
        log: MobLog,
        lanes: Lanes,
        budgets: Budgets,
        builder: Builder,
        sessions: SessionService,
        can_place: bool,
    ) -> None:
        self._team = team
        self._log = log
        self._lanes = lanes
        self._budgets = budgets
        self._builder = builder
        self._sessions = sessions
        self._can_place = can_place
        self._members = log.state.members
        self._wired_roles = wired_roles(team.definition)
        self._agents: dict[str, Agent] = {}
        self._retirements: dict[str, asyncio.Task[MemberSnapshot]] = {}
        self._spawning = asyncio.Lock()
        self.index = RosterIndex(log.state)
        self.broken: dict[str, str] = {}
        lanes.agent_of = self.revive

    def require_running(self, action: str) -> None:
        if self._log.messages.closed is not None:
            raise self._log.messages.closed
        if self._log.state.status != "Running":
            raise MobError(
                f"cannot {action}: mob {self._log.mob_id} is {self._log.state.status}",
                code="invalid_transition",
            )

    def is_changing(self) -> bool:
        return self._spawning.locked() or bool(self._retirements)

    def get(self, identity: str, fence_token: int | None = None) -> Member:
        """Raises MobError."""
        member = self._members.get(identity)
        if member is None:
            raise MobError(f"there is no member '{identity}'", code="member_not_found")
        if fence_token is not None and fence_token != member.spawn.fence_token:
            raise StaleFenceError(member, fence_token)
        return member

    def runnable(self, role: str) -> list[Member]:
        """Those that a flow may address, by identity."""
        members = map(self._members.__getitem__, sorted(self.index.matching(role, {})))
        return [
            member
            for member in members
            if not (
                member.retiring or member.spawn.agent_identity in self.broken or is_delegate(member)
            )
        ]

    def model_of(self, spec: MemberSpec) -> str:
        return spec.model or self._team.models.get(spec.profile, "")

    def snapshot(self, member: Member, state: MemberState | None = None) -> MemberSnapshot:
        spawn, error = member.spawn, self.broken.get(member.spawn.agent_identity)
        return MemberSnapshot(
            spawn.agent_identity,
            spawn.role,
            state or ("retiring" if member.retiring else "broken" if error else "active"),
            sorted(member.wired) if member.wired else [],
            spawn.labels.copy(),
            spawn.generation,
            spawn.fence_token,
            spawn.session_id,
            spawn.runtime_mode,
            member.kickoff,
            member.lead is not None,
            len(member.queue),
            member.turns,
            member.tokens,
            spawn.durable,
            spawn.host,
            error,
        )

    async def spawn(
        self,
        spec: MemberSpec,
        *,
        budget: str = "",
        lineage: ev.Lineage | None = None,
        kickoff: bool = True,
        durable: bool = False,
        generation: int = 0,
        seed: Sequence[Message] = (),
        exist_ok: bool = False,
    ) -> Member:
        """Raises MobpackError."""
        async with self._spawning:
            self.require_running("spawn")
            if spec.identity in self._members and exist_ok:
                return self._members[spec.identity]
            self._check(spec)
            launch = spec.launch_mode
            if launch.mode == "fork":
                seed = await self._fork(launch.source or "", launch.last_messages)
            profile = self._team.definition.profiles[spec.profile]
            fence = self._log.state.last_fence + 1
            spawn = ev.MemberSpawned(
                spec.identity,
                spec.profile,
                generation,
                fence,
                (launch.session_id or "") if launch.mode == "resume" else new_id(),
                spec.runtime_mode or profile.runtime_mode,
                dict(spec.labels),
                tuple(spec.additional_instructions),
                spec.context,
                spec.model,
                spec.tool_access_policy,
                spec.addressable,
                lineage,
                durable,
                spec.placement,
            )
            host = spec if isinstance(spec, SpawnSpec) else None
            agent, spawn = await self._builder.build(
                spawn,
                new=launch.mode != "resume",
                seed=seed,
                extra_tools=host.tools if host else (),
                resume_from_role=host.resume_from_role if host else None,
            )
            self.require_running("spawn")
            if kickoff and launch.mode == "resume" and spec.initial_message is None:
                kickoff = False  # it has had its first turn
            return self._enrol(agent, spawn, (), spec.initial_message, budget, kickoff)

    def _check(self, spec: MemberSpec) -> None:
        profiles, limits = self._team.definition.profiles, self._budgets.default_limits
        existing = self._members.get(spec.identity)
        if existing and isinstance(spec, SpawnSpec) and spec.resume_from_role is not None:
            raise MobError(
                f"'{spec.identity}' is live; retire it before it changes role",
                code="MemberRoleMigrationRejected",
            )
        if existing:
            raise MobError(f"'{spec.identity}' exists already", code="member_already_exists")
        if spec.profile not in profiles:
            raise MobError(
                f"there is no profile '{spec.profile}'; the mob has {', '.join(profiles)}",
                code="profile_not_found",
            )
        if spec.placement is not None and not self._can_place:
            raise MobError(
                "this runtime runs every member itself, as a browser does; leave out placement",
                code="placement_unavailable",
            )
        if len(self._members) >= limits.max_members:
            raise MobError(
                f"a mob may have {limits.max_members} members (max_members)", code="roster_full"
            )

    async def _fork(self, source: str, last: int | None) -> list[Message]:
        session_id = self.get(source).spawn.session_id
        messages, _ = await self._sessions.history(session_id, 0, WHOLE_TRANSCRIPT)
        if last is not None:
            messages = messages[max(len(messages) - last, 0) :]
        # Words only: a copied tool call could lack its result, or name a tool the fork lacks.
        return [
            Message(message.role, tuple(Message.user(message.text).blocks))
            if message.tool_calls
            else message
            for message in messages
            if message.role != "tool" and (message.text or not message.tool_calls)
        ]

    def _enrol(
        self,
        agent: Agent,
        spawn: ev.MemberSpawned,
        peers: Sequence[str],
        first_message: str | None,
        budget: str,
        kickoff: bool,
    ) -> Member:
        identity, log = spawn.agent_identity, self._log
        if spawn.fence_token <= log.state.last_fence:
            spawn = structs.replace(spawn, fence_token=log.state.last_fence + 1)
        log.record(spawn)
        member = self._members[identity]
        self.index.add(spawn)
        self._agents[identity] = agent
        if not is_delegate(member):
            for role in self._wired_roles.get(spawn.role, ()):
                peers = [*peers, *(other.spawn.agent_identity for other in self.runnable(role))]
        if peers:
            wire(log, [(identity, p) for p in peers if p != identity and p in self._members])
        if first_message is None and kickoff and spawn.runtime_mode == "autonomous_host":
            first_message = (
                f"You are {identity}, a {spawn.role} in the mob {self._team.definition.id}. "
                "Say in one line that you are ready."
            )
        if first_message is not None:
            number = log.messages.keep(Message.user(first_message))
            self._lanes.submit(member, number, "kickoff", budget or self._budgets.open(log))
        return member

    async def revive(self, member: Member) -> Agent:
        """The member's agent, built anew if this process has not built it. Raises MobpackError."""
        identity = member.spawn.agent_identity
        if agent := self._agents.get(identity):
            return agent
        try:
            agent, spawn = await self._builder.build(member.spawn, new=False, reviving=True)
        except MobpackError as error:
            self.broken[identity] = str(error)
            raise
        self.broken.pop(identity, None)
        self._agents[identity] = agent
        self.update(member, spawn.labels, member.spawn.instructions)
        return agent

    async def revive_all(self) -> None:
        """Without hooks nobody can tell, so each member is then revived when it is first used."""
        self._agents.clear()
        self._builder.forget()
        self.broken.clear()
        for member in list(self._members.values()):
            if member.retiring:
                self._retirement(member, None)
            elif self._builder.has_hooks and not member.spawn.durable:
                try:
                    await self.revive(member)
                except StoreError:
                    raise
                except MobpackError:
                    continue  # it shows as broken

    def update(self, member: Member, labels: dict[str, str], instructions: tuple[str, ...]) -> None:
        if (labels, instructions) != (member.spawn.labels, member.spawn.instructions):
            self.index.remove(member.spawn)
            self._log.record(ev.MemberUpdated(member.spawn.agent_identity, labels, instructions))
            self.index.add(member.spawn)

    async def retire(
        self, member: Member, *, respawn: bool = False, first_message: str | None = None
    ) -> MemberSnapshot:
        """Goes on even if the caller is cancelled. Raises MobpackError."""
        if not member.retiring or (member.respawning and not respawn):
            self._log.record(ev.RetirementStarted(member.spawn.agent_identity, respawn))
        elif respawn and not member.respawning:
            raise MobError(f"'{member.spawn.agent_identity}' is retiring", code="member_retiring")
        return await asyncio.shield(self._retirement(member, first_message))

    def _retirement(self, member: Member, first: str | None) -> "asyncio.Task[MemberSnapshot]":
        identity = member.spawn.agent_identity
        task = self._retirements.get(identity)
        if task is None or task.done():
            task = self._retirements[identity] = asyncio.create_task(self._retire(member, first))

            def forget(done: "asyncio.Task[MemberSnapshot]") -> None:
                if self._retirements.get(identity) is done:
                    del self._retirements[identity]
                if not done.cancelled():
                    done.exception()  # its waiters, if any are left, raise it

            task.add_done_callback(forget)
        return task

    async def suspend_retirements(self) -> None:
        tasks = list(self._retirements.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _retire(self, member: Member, first_message: str | None) -> MemberSnapshot:
        await self._drain(member)
        await self._sessions.archive(member.spawn.session_id)
        if not member.respawning:
            return self._remove(member)
        async with self._spawning:
            old = member.spawn
            spawn = structs.replace(old, generation=old.generation + 1, session_id=new_id())
            try:
                agent, spawn = await self._builder.build(spawn, new=True)
                self.require_running("respawn")
            except MobpackError:
                self._remove(member)
                raise
            gone = self._remove(member)
            if not member.respawning:  # a plain retire came meanwhile
                return gone
            return self.snapshot(self._enrol(agent, spawn, gone.wired_to, first_message, "", True))

    async def _drain(self, member: Member) -> None:
        lanes, identity = self._lanes, member.spawn.agent_identity
        lanes.drop_queue(member, f"'{identity}' retired", keep_peers=True)
        for patience in DRAIN_SECONDS, CANCEL_GRACE_SECONDS:
            lanes.wake(member)
            if await lanes.settled(member, patience) and not (member.turn or member.queue):
                return
            lanes.interrupt(member)
        raise MobError(
            f"'{identity}' did not stop; it stays retiring, so retire it again",
            code="retire_timed_out",
        )

    def _remove(self, member: Member) -> MemberSnapshot:
        spawn, last_seen = member.spawn, self.snapshot(member, "completed")
        self._log.record(ev.MemberRetired(spawn.agent_identity, spawn.generation, spawn.role))
        self.index.remove(spawn)
        self._agents.pop(spawn.agent_identity, None)
        self.broken.pop(spawn.agent_identity, None)
        return last_seen

    def idle_members(self, default_seconds: float | None) -> list[Member]:
        """Delegate helpers, and members whose label opts in, that have been idle too long."""
        now, idle = self._log.clock() * 1000, []
        for member in self._members.values():
            label = member.spawn.labels.get(IDLE_RETIRE_LABEL)
            seconds = default_seconds if label is None and is_delegate(member) else None
            if label is not None and label.isascii() and label.isdigit():
                seconds = float(label)
            busy = (
                member.turn or member.retiring or not all(map(member.holds, member.queue.values()))
            )
            if seconds is None or busy or member.spawn.durable:
                continue
            if now - member.idle_since >= seconds * 1000:
                idle.append(member)
        return idle


class StaleFenceError(MobError):
    code = "stale_fence_token"

    def __init__(self, member: Member, presented: int) -> None:
        spawn = member.spawn
        self.runtime_id = f"{spawn.agent_identity}:{spawn.generation}"
        self.expected, self.actual = spawn.fence_token, presented
        super().__init__(f"{self.runtime_id} has fence token {self.expected}, not {presented}")
