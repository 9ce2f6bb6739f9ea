"""What a schedule may aim at, and starting its work when it is due."""

from collections.abc import Collection

from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.member_specs import FLOW_PREFIX, check_identity
from mobpack_runtime.errors import InputError, MobError
from mobpack_runtime.limits.services import MAX_TARGET_BYTES
from mobpack_runtime.messages import Message
from mobpack_runtime.runs.mob_runs import MobRuns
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


def _below(mob: MobContext, mob_id: str | None) -> MobContext:
    """`mob`, or one that descends from it. Raises MobError."""
    found = mob if mob_id is None else mob.find(mob_id)
    if found is not None:
        return found
    raise MobError(
        f"{str(mob_id)[:80]!a} is neither this mob nor one that it created", code="mob_not_found"
    )


def settled(home: MobContext, target: Target, caller: str | None) -> Target:
    """The target as it is stored: with its mob's id, and a member by identity.

    Raises InputError.
    """
    if len(encode(target)) > MAX_TARGET_BYTES:
        raise _invalid(f"a target may have {MAX_TARGET_BYTES} bytes")
    mob = home if target.mob_id == home.team.definition.id else _below(home, target.mob_id)
    if target.type == "flow":
        if target.flow_id is None or target.action:
            raise _invalid("a flow target has a flow_id and params, and no action")
        plan_run(mob.team, target.flow_id, None, target.params, mob.limits)
        return Target("flow", mob_id=mob.id, flow_id=target.flow_id, params=target.params)
    identity = caller if target.type == "current_session" else target.member_id
    if identity is None:
        raise _invalid('give the target as {"type": "member", "member_id": ...}')
    check_identity(identity.removeprefix(FLOW_PREFIX))
    text = target.action.content or target.action.prompt if target.action else ""
    if not text.strip():
        raise _invalid('the target needs a message: "action": {"type": "send", "content": ...}')
    return Target("member", mob_id=mob.id, member_id=identity, action=Action("send", text))


def check_reach(home: MobContext, author: str, target: Target) -> str | None:
    """Return the tool with which the agent could do the same at once. Raises MobError."""
    member = home.members.get(author)
    if target.mob_id != home.id:
        if target.type == "member" and home.state.children.get(target.mob_id or "") == author:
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
    home: MobContext, author: str, target: Target, permitted: Collection[str]
) -> tuple[str, ...] | None:
    """The tools that the scheduled turn may use, or None for all its own. Raises MobError."""
    tool = check_reach(home, author, target)
    if tool is not None and tool not in permitted:
        raise MobError(f"this target needs {tool}, which you may not use", code="access_denied")
    return None if tool in ("send_message", "mob_run_flow") else tuple(sorted(permitted))


def is_running(root: MobContext, entry: Entry) -> bool:
    states = [log.state for log in root.family.logs]
    return any(entry.running in state.runs or entry.running in state.host_work for state in states)


async def start(root: MobContext, entry: Entry, occurrence_id: str) -> str:
    """Return the work's ref or the run's id. Nothing waits once the work is recorded.

    Raises MobpackError.
    """
    schedule = entry.schedule
    target = schedule.target
    mob = _below(root, target.mob_id)
    heading = f"Scheduled: {occurrence_id}"
    budget = entry.allowance.budget if entry.allowance else ""
    if schedule.author:
        _, home, _, author = schedule.author.split("/")
        check_reach(_below(root, home), author, target)
        heading += f", set by {author}"
    if target.type == "flow":
        plan = plan_run(mob.team, target.flow_id, None, target.params, mob.limits)
        if budget:
            mob.budgets.charge_helper(budget, depth=1)
        return await MobRuns.of(mob).begin(plan, parent_budget=budget)
    assert target.member_id and target.action
    member = await mob.members.addressee(target.member_id)
    mob.require_running("send")
    mob.members.check_room(member, budget, len(target.action.content))
    # After the clock has gone back, a time can come twice.
    is_taken = occurrence_id in mob.state.outcomes or occurrence_id in mob.state.host_work
    return mob.members.admit(
        member,
        Message.user(f"[{heading}]\n{target.action.content}"),
        "host",
        budget,
        work_ref="" if is_taken else occurrence_id,
        options=TurnOptions(allowed_tools=entry.ceiling, is_notice=True),
    )
