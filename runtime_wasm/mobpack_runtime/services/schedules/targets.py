"""What a schedule may aim at, and starting its work when it is due."""

from collections.abc import Collection

from mobpack_runtime.engine.members import FLOW_PREFIX, check_identity
from mobpack_runtime.errors import InputError, MobError
from mobpack_runtime.limits.services import MAX_TARGET_BYTES
from mobpack_runtime.messages import Message
from mobpack_runtime.mob.handle import Mob
from mobpack_runtime.runs.planning import plan_run
from mobpack_runtime.services.schedules.records import Action, Entry, Target
from mobpack_runtime.state.events import TurnOptions
from mobpack_runtime.store.journal import encode

# The codes that mean that the target is not there, or no longer within its author's reach.
MISSING = frozenset(
    {"mob_not_found", "member_not_found", "member_retiring", "flow_not_found", "access_denied"}
)


def _invalid(problem: str) -> InputError:
    return InputError(problem, code="invalid_target")


def _below(mob: Mob, mob_id: str | None) -> Mob:
    """`mob`, or one that descends from it. Raises MobError."""
    if mob_id in (None, mob.id):
        return mob
    for child in mob.children.values():
        if f"{mob_id}+".startswith(f"{child.id}+"):
            return _below(child, mob_id)
    raise MobError(
        f"{str(mob_id)[:80]!a} is neither this mob nor one that it created", code="mob_not_found"
    )


def settled(home: Mob, target: Target, caller: str | None) -> Target:
    """The target as it is stored: with its mob's id, and a member by identity.

    Raises InputError.
    """
    if len(encode(target)) > MAX_TARGET_BYTES:
        raise _invalid(f"a target may have {MAX_TARGET_BYTES} bytes")
    mob = home if target.mob_id == home.team.definition.id else _below(home, target.mob_id)
    if target.type == "flow":
        if target.flow_id is None or target.action:
            raise _invalid("a flow target has a flow_id and params, and no action")
        plan_run(mob.team, target.flow_id, None, target.params, mob.budgets.default_limits)
        return Target("flow", mob_id=mob.id, flow_id=target.flow_id, params=target.params)
    identity = caller if target.type == "current_session" else target.member_id
    if identity is None:
        raise _invalid('give the target as {"type": "member", "member_id": ...}')
    check_identity(identity.removeprefix(FLOW_PREFIX))
    text = target.action.content or target.action.prompt if target.action else ""
    if not text.strip():
        raise _invalid('the target needs a message: "action": {"type": "send", "content": ...}')
    return Target("member", mob_id=mob.id, member_id=identity, action=Action("send", text))


def check_reach(home: Mob, author: str, target: Target) -> str | None:
    """Return the tool with which the agent could do the same at once. Raises MobError."""
    member = home.roster.get(author)
    if target.mob_id != home.id:
        if target.type == "member" and home.log.state.children.get(target.mob_id or "") == author:
            return "mob_spawn_member"
    elif target.type == "flow":
        if member.spawn.lineage is None:  # a flow's members may have more than a helper's ceiling
            return "mob_run_flow"
    elif target.member_id == author:
        return None
    elif target.member_id in member.wired:
        return "send_message"
    raise MobError(
        f"{author} cannot reach {target.member_id or target.flow_id}. An agent may schedule work "
        "for itself, its peers, the members of mobs that it created, and flows that it may run",
        code="access_denied",
    )


def ceiling_for(
    home: Mob, author: str, target: Target, permitted: Collection[str]
) -> tuple[str, ...] | None:
    """The tools that the scheduled turn may use, or None for all its own. Raises MobError."""
    tool = check_reach(home, author, target)
    if tool is not None and tool not in permitted:
        raise MobError(f"this target needs {tool}, which you may not use", code="access_denied")
    return None if tool in ("send_message", "mob_run_flow") else tuple(sorted(permitted))


def is_running(root: Mob, entry: Entry) -> bool:
    states = [log.state for log in root.budgets.logs]
    return any(entry.running in state.runs or entry.running in state.host_work for state in states)


async def start(root: Mob, entry: Entry, occurrence_id: str) -> str:
    """Return the work's ref or the run's id. Nothing waits once the work is recorded.

    Raises MobpackError.
    """
    schedule, target = entry.schedule, entry.schedule.target
    mob, heading = _below(root, target.mob_id), f"Scheduled: {occurrence_id}"
    budget = entry.allowance.budget if entry.allowance else ""
    if schedule.author:
        _, home, _, author = schedule.author.split("/")
        check_reach(_below(root, home), author, target)
        heading += f", set by {author}"
    if target.type == "flow":
        plan = plan_run(mob.team, target.flow_id, None, target.params, mob.budgets.default_limits)
        if budget:
            mob.budgets.check_helper(budget, 1)
            mob.budgets.charge_helper(budget)
        return await mob.begin_run(plan, None, budget)
    assert target.member_id and target.action
    member = await mob.addressee(target.member_id, None)
    mob.require_running("send")
    mob.lanes.check_room(member, len(target.action.content))
    return mob.lanes.submit(
        member,
        mob.log.messages.keep(Message.user(f"[{heading}]\n{target.action.content}")),
        "host",
        budget or mob.budgets.open(mob.log),
        work_ref=occurrence_id,
        options=None if entry.ceiling is None else TurnOptions(allowed_tools=entry.ceiling),
    )
