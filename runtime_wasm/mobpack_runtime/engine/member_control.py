"""What a feature may do with a mob's members.

Nothing here commits: a tool's effect shares a commit with its result. Methods raise MobpackError.
"""

import asyncio
from typing import TYPE_CHECKING

from mobpack_runtime.engine import wiring
from mobpack_runtime.engine.members import MemberSnapshot, MemberSpec, check_spec
from mobpack_runtime.errors import MobError
from mobpack_runtime.messages import Message
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.mob_state import Member

if TYPE_CHECKING:
    from mobpack_runtime.engine.live_mob import LiveMob


class MemberControl:
    def __init__(self, mob: "LiveMob") -> None:
        self._mob = mob
        self._members = mob.log.state.members
        # These are the engine's own, so that the way of a message has no call in between.
        self.get = mob.directory.get
        self.find = mob.directory.find
        self.runnable = mob.directory.runnable
        self.snapshot = mob.directory.snapshot
        self.spawn = mob.roster.spawn
        self.retire = mob.identities.retire_member
        self.admit = mob.lanes.admit
        self.check_room = mob.lanes.check_room
        self.watch = mob.lanes.watch
        self.cancel_turn = mob.lanes.cancel_turn

    async def addressee(self, identity: str, fence_token: int | None = None) -> Member:
        """The member, which is woken or spawned first if its team says so."""
        policy = self._mob.team.definition.spawn_policy
        await self._mob.identities.embody_if_dormant(identity)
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
        (reply,) = await self._mob.log.messages.fetch([ended.reply])
        return reply.text

    def update(self, member: Member, instructions: tuple[str, ...]) -> None:
        """Replace the member's additional instructions, from its next turn on."""
        self._mob.agents.update(member, member.spawn.labels, instructions)

    def wire(self, pairs: list[tuple[str, str]]) -> list[ev.Edge]:
        """All or none. Return the edges that are new."""
        for a, b in pairs:
            self._check_pair(a, b)
        return wiring.wire(self._mob.log, pairs)

    def unwire(self, a: str, b: str) -> bool:
        self._check_pair(a, b)
        return wiring.unwire(self._mob.log, a, b)

    def _check_pair(self, a: str, b: str) -> None:
        self._mob.require_running("change wiring")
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
        wiring.wire(self._mob.log, [(lineage.parent, spec.identity)])
        return helper, self.admit(helper, task, "delegate", budget, work_ref=lineage.delegation)

    async def finish_helper(
        self, helper: Member | None, work_ref: str
    ) -> tuple[ev.WorkFinished, MemberSnapshot | None]:
        """Wait for a helper's task and retire the helper, which a restart may find gone already."""
        mob = self._mob
        try:
            ended = await mob.lanes.outcome(work_ref)
        except asyncio.CancelledError:
            # While the mob works, the caller has given up. Otherwise it is only suspended.
            if helper is not None and self._is_present(helper) and mob.lanes.active:
                self.cancel_turn(helper, hard=True)
                mob.background.start(self.retire(helper))
            raise
        if helper is None:
            return ended, None
        last_seen = self.snapshot(helper, "completed")
        if self._is_present(helper):
            await self.retire(helper)
        return ended, last_seen

    def _is_present(self, member: Member) -> bool:
        return self._members.get(member.spawn.agent_identity) is member
