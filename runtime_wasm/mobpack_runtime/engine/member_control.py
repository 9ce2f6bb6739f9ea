"""What a feature may do with a mob's members.

Nothing here commits: a tool's effect shares a commit with its result. Methods raise MobpackError.
"""

import asyncio

from mobpack_runtime.engine import wiring
from mobpack_runtime.engine.directory import Directory
from mobpack_runtime.engine.identities import IdentityPlane
from mobpack_runtime.engine.lanes import Lanes
from mobpack_runtime.engine.member_specs import MemberSnapshot, MemberSpec, check_spec
from mobpack_runtime.engine.revival import LiveAgents
from mobpack_runtime.engine.roster import Roster
from mobpack_runtime.errors import MobError
from mobpack_runtime.messages import Message
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import Member
from mobpack_runtime.tasks import BackgroundTasks
from mobpack_runtime.team import Team


class MemberControl:
    def __init__(
        self,
        *,
        team: Team,
        log: MobLog,
        directory: Directory,
        agents: LiveAgents,
        lanes: Lanes,
        roster: Roster,
        identities: IdentityPlane,
        background: BackgroundTasks,
    ) -> None:
        self._team = team
        self._log = log
        self._members = log.state.members
        self._agents = agents
        self._lanes = lanes
        self._identities = identities
        self._background = background
        # These are the engine's own, so that the way of a message has no call in between.
        self.get = directory.get
        self.find = directory.find
        self.runnable = directory.runnable
        self.snapshot = directory.snapshot
        self.spawn = roster.spawn
        self.retire = identities.retire_member
        self.admit = lanes.admit
        self.check_room = lanes.check_room
        self.watch = lanes.watch
        self.cancel_turn = lanes.cancel_turn

    @property
    def take_turns(self) -> bool:
        return self._lanes.active and self._log.state.status == "Running"

    async def addressee(self, identity: str, fence_token: int | None = None) -> Member:
        """The member, which is woken or spawned first if its team says so."""
        policy = self._team.definition.spawn_policy
        await self._identities.embody_if_dormant(identity)
        is_absent = identity not in self._members
        if is_absent and policy and policy.mode == "auto" and identity in policy.profile_map:
            spec = MemberSpec(identity, policy.profile_map[identity])
            check_spec(spec)
            await self.spawn(spec, exist_ok=True)
        return self.get(identity, fence_token)

    def budget_of(self, identity: str) -> str:
        """The budget that the member's turn charges. For its own tool calls."""
        lead = self.get(identity).lead
        assert lead is not None
        return lead.budget

    async def text_of(self, ended: ev.WorkFinished) -> str:
        """The member's last word in that turn, if it said any."""
        if not ended.reply:
            return ""
        (reply,) = await self._log.messages.fetch([ended.reply])
        return reply.text

    def update(self, member: Member, instructions: tuple[str, ...]) -> None:
        """Replace the member's additional instructions, from its next turn on."""
        self._agents.update(member, member.spawn.labels, instructions)

    def wire(self, pairs: list[tuple[str, str]]) -> list[ev.Edge]:
        """All or none. Return the edges that are new."""
        for a, b in pairs:
            self._check_pair(a, b)
        return wiring.wire(self._log, pairs)

    def unwire(self, a: str, b: str) -> bool:
        self._check_pair(a, b)
        return wiring.unwire(self._log, a, b)

    def _check_pair(self, a: str, b: str) -> None:
        self._log.require_running("change wiring")
        if self.get(a) is self.get(b):
            raise MobError(f"'{a}' cannot be wired to itself", code="invalid_wiring")

    async def start_helper(
        self,
        spec: MemberSpec,
        task: Message,
        *,
        budget: str,
        lineage: ev.Lineage | None = None,
    ) -> tuple[Member, str]:
        """Spawn a member for one task, and return it and the task's ref.

        An agent's helper is wired to that agent, and the ref is the key of the agent's call.
        """
        helper = await self.spawn(spec, budget=budget, lineage=lineage)
        if lineage is None:
            return helper, self.admit(helper, task, "host", budget)
        wiring.wire(self._log, [(lineage.parent, spec.identity)])
        return helper, self.admit(helper, task, "delegate", budget, work_ref=lineage.delegation)

    async def finish_helper(
        self, helper: Member | None, work_ref: str
    ) -> tuple[ev.WorkFinished, MemberSnapshot | None]:
        """Wait for a helper's task and retire the helper, which a restart may find gone already."""
        try:
            ended = await self._lanes.outcome(work_ref)
        except asyncio.CancelledError:
            # While the mob works, the caller has given up. Otherwise it is only suspended.
            if helper is not None and self._is_present(helper) and self._lanes.active:
                self.cancel_turn(helper, hard=True)
                self._background.start(self.retire(helper))
            raise
        if helper is None:
            return ended, None
        last_seen = self.snapshot(helper, "completed")
        if self._is_present(helper):
            await self.retire(helper)
        return ended, last_seen

    def _is_present(self, member: Member) -> bool:
        return self._members.get(member.spawn.agent_identity) is member
