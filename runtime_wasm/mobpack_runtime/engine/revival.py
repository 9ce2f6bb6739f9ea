"""The agents that this process holds, and building one again for a stored member."""

from mobpack_runtime.engine.agents import Agent, AgentBuilder
from mobpack_runtime.engine.directory import Directory
from mobpack_runtime.errors import MobpackError, StoreError
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import Member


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

    async def revive_all(self) -> None:
        """Without hooks nobody can tell, so each member is then revived when it is first used."""
        self._agents.clear()
        self.builder.forget()
        self._directory.broken.clear()
        if not self.builder.has_hooks:
            return
        for member in list(self._log.state.members.values()):
            if member.retiring or member.spawn.durable:
                continue
            try:
                await self.revive(member)
            except StoreError:
                raise
            except MobpackError:
                continue  # it shows as broken
