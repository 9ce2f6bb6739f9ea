"""The tools with which an agent delegates and manages members.

Whatever an agent starts is capped: it has only tools that its parent may run in the same turn, it
charges the parent's budget, and it counts towards the limits on depth and number.
"""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import structs

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.engine.agents import PEER_TOOLS
from mobpack_runtime.engine.budgets import CONCLUDED
from mobpack_runtime.engine.content import check_text
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.engine.member_specs import MemberSpec, check_spec
from mobpack_runtime.messages import Message
from mobpack_runtime.state.events import Lineage
from mobpack_runtime.state.mob_state import Member
from mobpack_runtime.team import team_from_definition
from mobpack_runtime.team.definition.types import RuntimeMode


class Tooling(Arguments, frozen=True):
    mode: Literal["inherit_parent", "minimal", "profile"] = "inherit_parent"
    profile: str | None = None


class Delegate(Arguments, frozen=True):
    task: str
    result_label: str = "result"
    max_text_bytes: int = 16_384
    member_id: str | None = None
    additional_instructions: str | None = None
    tooling: Tooling | None = None
    placement: str | None = None


class InMob(Arguments, frozen=True, kw_only=True):
    mob_id: str | None = None


class OfMember(InMob, frozen=True):
    member_id: str


class Spawn(OfMember, frozen=True):
    profile: str
    initial_message: str | None = None
    runtime_mode: RuntimeMode | None = None
    auto_wire_parent: bool = True
    tooling: Tooling | None = None
    placement: str | None = None


class LocalPeer(Arguments, frozen=True):
    local: str


class Wire(OfMember, frozen=True):
    peer: LocalPeer


class Create(Arguments, frozen=True):
    definition: dict[str, Any]


class Conclude(Arguments, frozen=True):
    outcome: str


def depth_below(caller: Member) -> int:
    return (caller.spawn.lineage.depth if caller.spawn.lineage else 0) + 1


class MobTools(Feature):
    shared = True

    def __init__(self, mob: MobContext) -> None:
        self._mob = mob

    async def tools(self, role: str) -> Sequence[Tool]:
        if not self._mob.team.definition.profiles[role].tools.mob:
            return ()
        return [
            typed_tool(self.delegate, Delegate, journaled=False, idempotent=True, delegates=True),
            typed_tool(self.mob_create, Create),
            typed_tool(self.mob_list, Arguments, read_only=True),
            typed_tool(self.mob_destroy, InMob),
            typed_tool(self.mob_list_members, InMob, read_only=True),
            typed_tool(self.mob_spawn_member, Spawn),
            typed_tool(self.mob_retire_member, OfMember),
            typed_tool(self.mob_check_member, OfMember, read_only=True),
            typed_tool(self.mob_wire, Wire),
            typed_tool(self.mob_unwire, Wire),
            typed_tool(self.force_cancel_member, OfMember),
            typed_tool(self.conclude_objective, Conclude),
        ]

    def _scope(self, mob_id: str | None, call: CallContext) -> MobContext:
        """The caller's own mob, or one that it created."""
        mob = self._mob
        if not mob_id or mob_id in (mob.id, mob.team.definition.id):
            return mob
        child = mob.find(mob_id)
        if child is None or mob.state.children.get(mob_id) != call.identity:
            raise ToolError(f"'{mob_id}' is not your mob; see mob_list", code="access_denied")
        return child

    def _charge_for(
        self, spec: MemberSpec, call: CallContext, tooling: Tooling | None, delegation: str = ""
    ) -> tuple[MemberSpec, Lineage]:
        """Count a new member of the caller's, before anything waits, so that parallel calls do."""
        caller = self._mob.members.get(call.identity)
        check_spec(spec)
        # A helper stays with its parent: elsewhere its tools would reach another machine's data.
        if spec.placement not in (None, caller.spawn.host):
            raise ToolError("a helper runs on your own host", code="access_denied")
        depth = depth_below(caller)
        self._mob.budgets.charge_helper(self._mob.members.budget_of(call.identity), depth)
        ceiling = set(call.permitted)
        if tooling and tooling.mode == "minimal":
            ceiling &= PEER_TOOLS
        lineage = Lineage(call.identity, depth, tuple(sorted(ceiling)), delegation)
        return structs.replace(spec, placement=caller.spawn.host), lineage

    async def delegate(self, args: Delegate, call: CallContext) -> object:
        """Have a new helper do one task and get its answer. It sees only the task, so say all
        that it needs. Several calls at once run in parallel."""
        mob = self._mob
        helper = self._helper_of(call)
        if helper is None and call.key not in mob.state.outcomes:
            helper = await self._start_helper(args, call)
        ended, _ = await mob.members.finish_helper(helper, call.key)
        text = await mob.members.text_of(ended)
        if ended.status != "completed":
            raise ToolError(f"the helper's turn was {ended.status}. {ended.error}".strip())
        bounded = text.encode()[: max(args.max_text_bytes, 0)].decode(errors="ignore")
        status = "completed" if bounded == text else "completed_truncated"
        return {"bounded_result": {"label": args.result_label, "status": status, "text": bounded}}

    def _helper_of(self, call: CallContext) -> Member | None:
        for member in self._mob.state.members.values():
            if member.spawn.lineage and member.spawn.lineage.delegation == call.key:
                return member
        return None

    async def _start_helper(self, args: Delegate, call: CallContext) -> Member:
        mob = self._mob
        tooling = args.tooling
        caller = mob.members.get(call.identity)
        check_text(args.task, mob.limits)
        role = (tooling.profile if tooling else None) or caller.spawn.role
        extra = (args.additional_instructions,) if args.additional_instructions else ()
        name = args.member_id or self._free_name(caller)
        spec = MemberSpec(
            name,
            role,
            runtime_mode="turn_driven",
            additional_instructions=extra,
            placement=args.placement,
        )
        spec, lineage = self._charge_for(spec, call, tooling, delegation=call.key)
        helper, _ = await mob.members.start_helper(
            spec,
            Message.user(args.task),
            budget=self._mob.members.budget_of(call.identity),
            lineage=lineage,
        )
        return helper

    def _free_name(self, caller: Member) -> str:
        """Numbered by the run's count of helpers, which rises before any spawn waits."""
        chain = self._mob.budgets.chain(self._mob.members.budget_of(caller.spawn.agent_identity))
        number = chain[-1].budget.helpers + 1 if chain else 1
        while f"helper-{number}" in self._mob.state.members:
            number += 1
        return f"helper-{number}"

    async def mob_create(self, args: Create, call: CallContext) -> object:
        """Create an empty mob of your own from a definition: {"id", "profiles": {name: {"model",
        "skills", "tools"}}, "skills": {name: {"source": "inline", "content"}}}."""
        mob = self._mob
        caller = mob.members.get(call.identity)
        team = team_from_definition(args.definition)
        # A shell is capped by the caller's own tools; any other power would be a new one.
        extra = set(team.powers) - ({"shell"} & set(mob.team.powers))
        if extra or team.unsupported:
            refused = ", ".join([*sorted(extra), *team.unsupported])
            raise ToolError(f"a mob of yours cannot have: {refused}", code="access_denied")
        own_models = set(mob.team.models.values())
        if mob.setup.meter is not None and not own_models.issuperset(team.models.values()):
            # Or the holder of a grant could choose a model, by asking an agent to.
            allowed = ", ".join(sorted(own_models))
            raise ToolError(f"a mob of yours can use only: {allowed}", code="access_denied")
        mob.budgets.charge_helper(self._mob.members.budget_of(call.identity), depth_below(caller))
        return {"mob_id": (await mob.create_child(team, call.identity)).id}

    async def mob_list(self, _: Arguments, call: CallContext) -> object:
        """List your own mob and those that you created, with their profiles."""
        mob = self._mob
        owned = [child for child, owner in mob.state.children.items() if owner == call.identity]
        listed = []
        for name in [mob.team.definition.id, *owned]:
            each = self._scope(name, call)
            profiles = list(each.team.definition.profiles)
            listed.append({"mob_id": name, "status": each.state.status, "profiles": profiles})
        return {"mobs": listed}

    async def mob_destroy(self, args: InMob, call: CallContext) -> object:
        """Destroy a mob that you created, with all its members."""
        mob = self._scope(args.mob_id, call)
        if mob is self._mob:
            raise ToolError("you can destroy only a mob that you created", code="access_denied")
        await asyncio.shield(mob.destroy())  # half a mob would keep its run from ending
        return {"destroyed": True}

    async def mob_list_members(self, args: InMob, call: CallContext) -> object:
        """List a mob's members. Leave out mob_id for your own mob, here and in the other tools."""
        return {
            "members": [
                {"member_id": m.identity, "profile": m.profile, "state": m.state, "busy": m.busy}
                for m in self._scope(args.mob_id, call).members.find()
            ]
        }

    async def mob_spawn_member(self, args: Spawn, call: CallContext) -> object:
        """Add a member that stays until it is retired. In your own mob it is wired to you."""
        mob = self._scope(args.mob_id, call)
        spec = MemberSpec(
            identity=args.member_id,
            profile=args.profile,
            initial_message=args.initial_message,
            runtime_mode=args.runtime_mode,
            placement=args.placement,
        )
        budget = self._mob.members.budget_of(call.identity)
        spec, lineage = self._charge_for(spec, call, args.tooling)
        await mob.members.spawn(spec, budget=budget, lineage=lineage)
        if args.auto_wire_parent and mob is self._mob:
            mob.members.wire([(call.identity, args.member_id)])
        return {"spawned": args.member_id}

    def _subordinate(self, args: OfMember, call: CallContext) -> tuple[MobContext, Member]:
        mob = self._scope(args.mob_id, call)
        member = mob.members.get(args.member_id)
        above: Member | None = self._mob.members.get(call.identity)
        for _ in range(depth_below(self._mob.members.get(call.identity))):
            if member is above or member.spawn.durable:
                raise ToolError(
                    "you cannot stop yourself, those who started you, or a durable identity",
                    code="access_denied",
                )
            lineage = above.spawn.lineage if above else None
            above = self._mob.state.members.get(lineage.parent) if lineage else None
        return mob, member

    async def mob_retire_member(self, args: OfMember, call: CallContext) -> object:
        """Remove a member, after its turn has settled."""
        if args.member_id in self._scope(args.mob_id, call).state.members:
            mob, member = self._subordinate(args, call)
            await mob.members.retire(member)
        return {"retired": args.member_id}

    async def force_cancel_member(self, args: OfMember, call: CallContext) -> object:
        """End a member's present turn at its next step. The member stays."""
        mob, member = self._subordinate(args, call)
        return {"cancelled": mob.members.cancel_turn(member, hard=False)}

    async def mob_check_member(self, args: OfMember, call: CallContext) -> object:
        """See whether a member is busy, and read its last answer."""
        mob = self._scope(args.mob_id, call)
        member = mob.members.get(args.member_id)
        seen = mob.members.snapshot(member)
        last = member.last
        return {
            "state": seen.state,
            "busy": seen.busy or seen.queued > 0,
            "wired_to": seen.wired_to,
            "last_answer": await mob.members.text_of(last) if last and last.reply else None,
            "last_error": (last.error or None) if last else None,
        }

    async def mob_wire(self, args: Wire, call: CallContext) -> object:
        """Let two members write to each other."""
        mob = self._scope(args.mob_id, call)
        mob.members.wire([(args.member_id, args.peer.local)])
        return {"wired": True}

    async def mob_unwire(self, args: Wire, call: CallContext) -> object:
        """Stop two members from writing to each other."""
        mob = self._scope(args.mob_id, call)
        mob.members.unwire(args.member_id, args.peer.local)
        return {"unwired": True}

    async def conclude_objective(self, args: Conclude, call: CallContext) -> object:
        """End the conversation that you lead, with this outcome as its result. Work still under
        way is cancelled."""
        mob = self._mob
        budget = mob.members.budget_of(call.identity)
        run = mob.state.runs.get(budget)
        if run is None or run.start.lead != call.identity:
            raise ToolError("only the lead of a conversation may end it", code="access_denied")
        mob.budgets.stop(budget, CONCLUDED, args.outcome)
        return {"concluded": True}
