"""The agents that this process holds, and building one again for a stored member."""

from collections.abc import Mapping

from msgspec import structs

from mobpack_runtime.engine.agents import Agent, AgentBuilder, profile_of
from mobpack_runtime.engine.directory import Directory
from mobpack_runtime.errors import MobpackError, StoreError
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import Member
from mobpack_runtime.team import Team


class LiveAgents:
    def __init__(self, log: MobLog, directory: Directory, builder: AgentBuilder) -> None:
        self._log = log
        self._directory = directory
        self._agents: dict[str, Agent] = {}
        self.builder = builder

    def add(self, spawn: ev.MemberSpawned, agent: Agent) -> None:
        self._agents[spawn.agent_identity] = agent
        self._directory.index.add(spawn)

    def remove(self, spawn: ev.MemberSpawned) -> None:
        self._agents.pop(spawn.agent_identity, None)
        self._directory.index.remove(spawn)
        self._directory.broken.pop(spawn.agent_identity, None)

    def update(self, member: Member, labels: dict[str, str], instructions: tuple[str, ...]) -> None:
        if labels == member.spawn.labels and instructions == member.spawn.instructions:
            return
        self._directory.index.remove(member.spawn)
        self._log.record(ev.MemberUpdated(member.spawn.agent_identity, labels, instructions))
        self._directory.index.add(member.spawn)

    async def revive(self, member: Member) -> Agent:
        """The member's agent, built anew if this process has not built it. Raises MobpackError."""
        identity = member.spawn.agent_identity
        if agent := self._agents.get(identity):
            return agent
        try:
            agent, spawn = await self.builder.build(member.spawn, new=False, reviving=True)
        except MobpackError as error:
            self._directory.broken[identity] = str(error)
            raise
        self._directory.broken.pop(identity, None)
        self._agents[identity] = agent
        self.update(member, spawn.labels, member.spawn.instructions)
        return agent

    async def revive_all(self, team: Team, renamed_roles: Mapping[str, str]) -> None:
        """Without hooks nobody can tell, so each member is then revived when it is first used."""
        self._agents.clear()
        self.builder.forget()
        self._directory.broken.clear()
        for member in list(self._log.state.members.values()):
            if member.retiring or member.spawn.durable:
                continue
            try:
                await self._follow_team(member, team, renamed_roles)
                if self.builder.has_hooks:
                    await self.revive(member)
            except StoreError:
                raise
            except MobpackError as error:
                self._directory.broken[member.spawn.agent_identity] = str(error)

    async def _follow_team(
        self, member: Member, team: Team, renamed_roles: Mapping[str, str]
    ) -> None:
        """Give the member its role's present name and mode. Raises MobpackError."""
        spawn = member.spawn
        role = spawn.role
        if role not in team.definition.profiles:
            role = renamed_roles.get(role, role)
        mode = profile_of(team, role).runtime_mode
        if mode != spawn.runtime_mode and (
            _has_peer_work(member) or not spawn.follows_profile_mode
        ):
            mode = spawn.runtime_mode
        if role != spawn.role:
            moved = structs.replace(spawn, role=role)
            self._agents[spawn.agent_identity], _ = await self.builder.build(
                moved, new=False, resume_from_role=spawn.role
            )
        elif mode == spawn.runtime_mode:
            return
        self._directory.index.remove(spawn)
        self._log.record(ev.MemberRecast(spawn.agent_identity, role, mode))
        self._directory.index.add(member.spawn)


def _has_peer_work(member: Member) -> bool:
    """Whether such work keeps its run open was decided by the mode in which it was queued."""
    return any(work.kind == "peer" for work in (*member.turn, *member.queue.values()))
