"""Spawning and retiring members.

Every step that can wait comes before the event that makes a change real, so no crash and no other
caller sees half of one. The caller commits.
"""

import asyncio
from collections.abc import Sequence

from msgspec import structs

from mobpack_runtime.agent.service import SessionService
from mobpack_runtime.engine.agents import Agent, profile_of
from mobpack_runtime.engine.budgets import Budgets
from mobpack_runtime.engine.directory import Directory, is_delegate, is_temporary
from mobpack_runtime.engine.family import Family
from mobpack_runtime.engine.lanes import Lanes
from mobpack_runtime.engine.member_specs import (
    IDLE_RETIRE_LABEL,
    MemberSnapshot,
    MemberSpec,
    SpawnSpec,
)
from mobpack_runtime.engine.revival import LiveAgents
from mobpack_runtime.engine.sessions import whole_transcript
from mobpack_runtime.engine.wiring import wire, wired_roles
from mobpack_runtime.errors import MobError, MobpackError
from mobpack_runtime.limits.runs import CANCEL_GRACE_SECONDS, DRAIN_SECONDS
from mobpack_runtime.messages import Message
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import Member
from mobpack_runtime.tasks import BackgroundTasks
from mobpack_runtime.team import Team


class Roster:
    def __init__(
        self,
        *,
        team: Team,
        log: MobLog,
        family: Family,
        budgets: Budgets,
        sessions: SessionService,
        directory: Directory,
        agents: LiveAgents,
        lanes: Lanes,
        can_place: bool,
    ) -> None:
        self._team = team
        self._log = log
        self._family = family
        self._budgets = budgets
        self._sessions = sessions
        self._directory = directory
        self._agents = agents
        self._lanes = lanes
        self._can_place = can_place
        self._members = log.state.members
        self._wired_roles = wired_roles(team.definition)
        self._retirement_tasks = BackgroundTasks()
        self._retirements: dict[str, asyncio.Task[MemberSnapshot]] = {}
        self._spawning = asyncio.Lock()

    def is_changing(self) -> bool:
        return self._spawning.locked() or bool(self._retirements)

    def model_of(self, spec: MemberSpec) -> str:
        return spec.model or self._team.models.get(spec.profile, "")

    async def spawn(
        self,
        spec: MemberSpec,
        *,
        budget: str = "",
        lineage: ev.Lineage | None = None,
        kickoff: bool = True,
        durable: bool = False,
        generation: int = 0,
        serves_map: bool = False,
        exist_ok: bool = False,
    ) -> Member:
        """Raises MobpackError."""
        async with self._spawning:
            self._log.require_running("spawn")
            if spec.identity in self._members and exist_ok:
                return self._members[spec.identity]
            self._check(spec, budget)
            launch = spec.launch_mode
            is_resumed = launch.mode == "resume"
            seed: Sequence[Message] = ()
            if launch.mode == "fork":
                seed = await self._fork(launch.source or "", launch.last_messages)
            profile = self._team.definition.profiles[spec.profile]
            spawn = ev.MemberSpawned(
                agent_identity=spec.identity,
                role=spec.profile,
                generation=generation,
                fence_token=self._log.state.last_fence + 1,
                session_id=(launch.session_id or "") if is_resumed else new_id(),
                runtime_mode=spec.runtime_mode or profile.runtime_mode,
                labels=dict(spec.labels),
                instructions=tuple(spec.additional_instructions),
                context=spec.context,
                model=spec.model,
                access=spec.tool_access_policy,
                addressable=spec.addressable,
                lineage=lineage,
                durable=durable,
                host=spec.placement,
                serves_map=serves_map,
                follows_profile_mode=spec.runtime_mode is None,
            )
            from_program = spec if isinstance(spec, SpawnSpec) else None
            agent, spawn = await self._agents.builder.build(
                spawn,
                new=not is_resumed,
                seed=seed,
                extra_tools=from_program.tools if from_program else (),
                resume_from_role=from_program.resume_from_role if from_program else None,
            )
            self._log.require_running("spawn")
            member = self._enrol(agent, spawn, peers=())
            # A resumed member has had its first turn.
            if spec.initial_message is not None or (kickoff and not is_resumed):
                self._kick_off(member, spec.initial_message, budget)
            return member

    def _check(self, spec: MemberSpec, budget: str) -> None:
        profiles = self._team.definition.profiles
        most = self._budgets.default_limits.max_members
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
        if len(self._members) >= most:
            message = f"a mob may have {most} members (max_members)"
            raise self._budgets.refusal(budget, "max_members", message, "roster_full")

    async def _fork(self, source: str, last: int | None) -> list[Message]:
        session_id = self._directory.get(source).spawn.session_id
        messages = await whole_transcript(self._sessions, session_id)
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

    def _enrol(self, agent: Agent, spawn: ev.MemberSpawned, peers: Sequence[str]) -> Member:
        identity = spawn.agent_identity
        log = self._log
        if spawn.fence_token <= log.state.last_fence:
            spawn = structs.replace(spawn, fence_token=log.state.last_fence + 1)
        log.record(spawn)
        member = self._members[identity]
        self._agents.add(spawn, agent)
        peers = list(peers)
        if not is_temporary(member):
            for role in self._wired_roles.get(spawn.role, ()):
                peers += [other.spawn.agent_identity for other in self._directory.runnable(role)]
        if peers:
            others = [peer for peer in peers if peer != identity and peer in self._members]
            wire(log, [(identity, peer) for peer in others])
        return member

    def _kick_off(self, member: Member, text: str | None, budget: str = "") -> None:
        spawn = member.spawn
        if text is None and spawn.runtime_mode == "autonomous_host":
            text = (
                f"You are {spawn.agent_identity}, a {spawn.role} in the mob "
                f"{self._team.definition.id}. Say in one line that you are ready."
            )
        if text is not None:
            self._lanes.admit(member, Message.user(text), "kickoff", budget)

    async def retire(
        self, member: Member, *, respawn: bool = False, first_message: str | None = None
    ) -> MemberSnapshot:
        """Goes on even if the caller is cancelled. Raises MobpackError."""
        if respawn:
            profile_of(self._team, member.spawn.role)  # or it would only be retired
        if not member.retiring or (member.respawning and not respawn):
            self._log.record(ev.RetirementStarted(member.spawn.agent_identity, respawn))
        elif respawn and not member.respawning:
            raise MobError(f"'{member.spawn.agent_identity}' is retiring", code="member_retiring")
        return await asyncio.shield(self._retirement(member, first_message))

    def resume_retirements(self) -> None:
        for member in list(self._members.values()):
            if member.retiring:
                self._retirement(member, None)

    async def suspend_retirements(self) -> None:
        await self._retirement_tasks.cancel()

    def _retirement(
        self, member: Member, first_message: str | None
    ) -> "asyncio.Task[MemberSnapshot]":
        identity = member.spawn.agent_identity
        task = self._retirements.get(identity)
        if task is not None and not task.done():
            return task

        def forget(done: "asyncio.Task[MemberSnapshot]") -> None:
            if self._retirements.get(identity) is done:
                del self._retirements[identity]
            self._family.changed()

        task = self._retirement_tasks.start(self._retire(member, first_message))
        task.add_done_callback(forget)
        self._retirements[identity] = task
        return task

    async def _retire(self, member: Member, first_message: str | None) -> MemberSnapshot:
        if not await self._lanes.drain(member, (DRAIN_SECONDS, CANCEL_GRACE_SECONDS)):
            raise MobError(
                f"'{member.spawn.agent_identity}' did not stop; it stays retiring, so retire it "
                "again",
                code="retire_timed_out",
            )
        await self._sessions.archive(member.spawn.session_id)
        if not member.respawning:
            return self._remove(member)
        async with self._spawning:
            old = member.spawn
            spawn = structs.replace(old, generation=old.generation + 1, session_id=new_id())
            try:
                agent, spawn = await self._agents.builder.build(spawn, new=True)
                self._log.require_running("respawn")
            except MobpackError:
                self._remove(member)
                raise
            gone = self._remove(member)
            if not member.respawning:  # a plain retire came meanwhile
                return gone
            successor = self._enrol(agent, spawn, peers=gone.wired_to)
            self._kick_off(successor, first_message)
            return self._directory.snapshot(successor)

    def _remove(self, member: Member) -> MemberSnapshot:
        spawn = member.spawn
        last_seen = self._directory.snapshot(member, "completed")
        self._log.record(ev.MemberRetired(spawn.agent_identity, spawn.generation, spawn.role))
        self._agents.remove(spawn)
        return last_seen

    async def retire_idle(self, default_seconds: float | None) -> None:
        """Retire delegate helpers, and members whose label opts in, that have idled too long."""
        now_ms = self._log.clock() * 1000
        overdue = [
            member
            for member in self._members.values()
            if (seconds := _idle_limit(member, default_seconds)) is not None
            and _is_idle(member)
            and now_ms - member.idle_since >= seconds * 1000
        ]
        await asyncio.gather(*map(self.retire, overdue))


def _idle_limit(member: Member, default_seconds: float | None) -> float | None:
    label = member.spawn.labels.get(IDLE_RETIRE_LABEL)
    if member.spawn.durable:
        return None
    if label is None:
        return default_seconds if is_delegate(member) else None
    return float(label) if label.isascii() and label.isdigit() else None


def _is_idle(member: Member) -> bool:
    only_held_work = all(map(member.holds, member.queue.values()))
    return only_held_work and not (member.turn or member.retiring)
