"""The methods with which a program sets a mob up or ends it. A plain run needs none of them."""

from typing import Any, Literal

import msgspec

from mobpack_runtime.engine.member_specs import Failure, MemberSnapshot, MemberSpec, ReconcileReport
from mobpack_runtime.errors import RefusedError
from mobpack_runtime.limits.runs import KICKOFF_SECONDS
from mobpack_runtime.mob import waiting
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.defining import define_mob
from mobpack_runtime.rpc.mobs import CreateMob, MobSummary
from mobpack_runtime.rpc.packs import PackInfo
from mobpack_runtime.rpc.params import OfMob, Seconds
from mobpack_runtime.rpc.roster import MemberList, Spawn
from mobpack_runtime.rpc.table import RPC_ONLY, Result, method


class DefineMob(CreateMob, frozen=True, kw_only=True):
    definition: dict[str, Any] | str  # text is a mob.toml


class RunIn(OfMob, frozen=True):
    flow: str | None = None
    prompt: str | None = None
    params: dict[str, Any] | None = None


class Lifecycle(OfMob, frozen=True):
    action: Literal["stop", "resume", "complete", "reset", "destroy"]


class SpawnMany(OfMob, frozen=True):
    specs: list[MemberSpec]


class Reconcile(SpawnMany, frozen=True):
    retire_stale: bool = False


class WaitKickoff(OfMob, frozen=True):
    identities: list[str] | None = None
    timeout: Seconds = KICKOFF_SECONDS


class RunStarted(Result):
    run_id: str
    mob_id: str


class SpawnResults(Result):
    results: list[MemberSnapshot | Failure]


@method("mob/define", "send_command", RPC_ONLY, acts_on="new_mob")
async def mob_define(c: Connection, p: DefineMob) -> MobSummary:
    """Create a mob from a definition, or open the one so made under that name."""
    if c.scopes is not None:
        raise RefusedError("only the owner may define a mob", code="owner_only")
    mob = await define_mob(c, p.definition, p.name)
    return MobSummary(mob_id=mob.id, status=mob.status)


@method("mob/run", "send_command")
async def mob_run(c: Connection, p: RunIn) -> RunStarted:
    """Start a run with a mob's own team and members."""
    mob = await c.runtime.mob(p.mob_id)
    return RunStarted(
        run_id=await mob.start_run(p.prompt, flow=p.flow, params=p.params), mob_id=mob.id
    )


@method("mob/lifecycle", "retire", rest="POST /v1/mobs/{mob_id}/lifecycle")
async def mob_lifecycle(c: Connection, p: Lifecycle) -> MobSummary:
    """Stop, resume, complete, reset or destroy a mob."""
    mob = await c.runtime.mob(p.mob_id)
    await getattr(mob, p.action)()
    return MobSummary(mob_id=mob.id, status=mob.status)


@method("mob/spawn_many", "send_command")
async def spawn_many(c: Connection, p: SpawnMany) -> SpawnResults:
    """Add members. Each result is a member, or a failure with its code."""
    c.require_launch(*(spec.launch_mode for spec in p.specs))
    return SpawnResults(await (await c.runtime.mob(p.mob_id)).spawn_many(p.specs))


@method("mob/ensure_member", "send_command")
async def ensure_member(c: Connection, p: Spawn) -> MemberSnapshot:
    """Add a member unless it is there."""
    c.require_launch(p.spec.launch_mode)
    return await (await c.runtime.mob(p.mob_id)).ensure_member(p.spec)


@method("mob/reconcile", "send_command")
async def reconcile(c: Connection, p: Reconcile) -> ReconcileReport:
    """Spawn the members that are missing, and on request retire the rest."""
    c.require_launch(*(spec.launch_mode for spec in p.specs))
    if p.retire_stale:
        c.require_scope("retire")
    return await (await c.runtime.mob(p.mob_id)).reconcile(p.specs, retire_stale=p.retire_stale)


@method("mob/wait_kickoff", "list", waits=True)
async def wait_kickoff(c: Connection, p: WaitKickoff) -> MemberList:
    """Wait until members have had their first turn."""
    return MemberList(await waiting.wait_kickoff(c.runtime, p.mob_id, p.identities, p.timeout))


@method("mob/info", "list", guests=True)
async def mob_info(c: Connection, p: OfMob) -> PackInfo:
    """A mob's team, as `pack/info` gives it."""
    return msgspec.convert(await c.runtime.describe(p.mob_id), PackInfo)
