"""A mob's roster and its wiring."""

from msgspec import Struct

from mobpack.compat.dialect import (
    Given,
    Handler,
    Json,
    handles,
    present,
    status_of,
    text_of,
)
from mobpack.compat.meerkat import shapes
from mobpack.compat.meerkat.gateway import Gateway
from mobpack_runtime.errors import InputError

METHODS: dict[str, Handler] = {}


class _Edge(Struct):
    a: str
    b: str


@handles(METHODS, "mob/spawn")
async def spawn(gateway: Gateway, given: Given) -> object:
    member = await gateway.call("mob/spawn", mob_id=given["mob_id"], spec=shapes.spec_of(given))
    return {"mob_id": given["mob_id"], **shapes.reference(given["mob_id"], member["identity"])}


@handles(METHODS, "mob/spawn_many")
async def spawn_many(gateway: Gateway, given: Given) -> object:
    def entry(result: Json) -> Json:
        if "code" in result:
            failure = {"cause": shapes.cause_of(result), "message": result["message"]}
            return {"status": "failed", "result": failure}
        return {
            "status": "spawned",
            "result": shapes.reference(given["mob_id"], result["identity"]),
        }

    specs = [shapes.spec_of(spec) for spec in given.typed("specs", list[Json])]
    spawned = await gateway.call("mob/spawn_many", mob_id=given["mob_id"], specs=specs)
    return {"results": [entry(result) for result in spawned["results"]]}


@handles(METHODS, "mob/members", "mob/list_members_matching")
async def members(gateway: Gateway, given: Given) -> object:
    wanted = Given(given.get("filter", {}))
    mob_id = given["mob_id"]
    found = await gateway.call(
        "mob/find_members",
        mob_id=mob_id,
        labels=wanted.get("labels"),
        profile=wanted.get("role"),
        state=wanted.get("status"),
    )
    return {"mob_id": mob_id, "members": [shapes.listed(mob_id, m) for m in found["members"]]}


@handles(METHODS, "mob/ensure_member")
async def ensure_member(gateway: Gateway, given: Given) -> object:
    mob_id = given["mob_id"]
    spec = shapes.spec_of(given["spec"])
    try:
        await gateway.call("mob/spawn", mob_id=mob_id, spec=spec)
    except InputError as error:
        if error.code != "member_already_exists":
            raise
        member = await gateway.call("mob/ensure_member", mob_id=mob_id, spec=spec)
        return {"outcome": {"existed": shapes.listed(mob_id, member)}}
    return {"outcome": {"spawned": shapes.reference(mob_id, spec["identity"])}}


@handles(METHODS, "mob/reconcile")
async def reconcile(gateway: Gateway, given: Given) -> object:
    mob_id = given["mob_id"]
    options = Given(given.get("options", {}))
    specs = [shapes.spec_of(spec) for spec in given.typed("desired", list[Json], [])]
    report = await gateway.call(
        "mob/reconcile", mob_id=mob_id, specs=specs, retire_stale=options.get("retire_stale")
    )
    for group in "retained", "retired":
        report[group] = [member["identity"] for member in report[group]]
    report["spawned"] = [shapes.reference(mob_id, m["identity"]) for m in report["spawned"]]
    report["failures"] = [
        {
            "agent_identity": failure["identity"],
            "stage": "spawn" if failure["identity"] in report["desired"] else "retire",
            "error": {"code": shapes.cause_of(failure), "message": failure["message"]},
        }
        for failure in report["failures"]
    ]
    return {"report": report}


async def _status(gateway: Gateway, mob_id: str, identity: str) -> Json:
    found = await gateway.call("member/status", mob_id=mob_id, identity=identity)
    member = found["member"]
    return present(
        **shapes.reference(mob_id, identity),
        **status_of(found),
        current_session_id=shapes.session_uuid(member["session_id"]),
        kickoff=member["kickoff"] and {"phase": member["kickoff"]},
    )


@handles(METHODS, "mob/member_status")
async def member_status(gateway: Gateway, given: Given) -> object:
    return await _status(gateway, given["mob_id"], given["agent_identity"])


@handles(METHODS, "mob/wait_kickoff")
async def wait_kickoff(gateway: Gateway, given: Given) -> object:
    mob_id = given["mob_id"]
    names = given.get("member_ids")
    ended = await gateway.call(
        "mob/wait_kickoff", mob_id=mob_id, identities=names, timeout=given.seconds()
    )
    return {"members": [await _status(gateway, mob_id, m["identity"]) for m in ended["members"]]}


@handles(METHODS, "mob/wait_ready")
async def wait_ready(gateway: Gateway, given: Given) -> object:
    """There is nothing to wait for: a member joins the roster only once it can take work."""
    mob_id = given["mob_id"]
    names = given.typed("member_ids", list[str], [])
    if not names:
        names = [
            m["identity"] for m in (await gateway.call("mob/members", mob_id=mob_id))["members"]
        ]
    return {"members": [await _status(gateway, mob_id, name) for name in names]}


@handles(METHODS, "mob/retire")
async def retire(gateway: Gateway, given: Given) -> object:
    await gateway.of_member("mob/retire", given)
    return {"retired": True}


@handles(METHODS, "mob/respawn")
async def respawn(gateway: Gateway, given: Given) -> object:
    await gateway.of_member(
        "mob/respawn", given, initial_message=text_of(given.get("initial_message"))
    )
    member = shapes.reference(given["mob_id"], given["agent_identity"])
    return {"status": "completed", "receipt": {"identity": given["agent_identity"], **member}}


@handles(METHODS, "mob/wire")
async def wire(gateway: Gateway, given: Given) -> object:
    await gateway.call(
        "mob/wire", mob_id=given["mob_id"], a=given["member"], b=shapes.local_peer(given)
    )
    return {"wired": True}


@handles(METHODS, "mob/unwire")
async def unwire(gateway: Gateway, given: Given) -> object:
    await gateway.call(
        "mob/unwire", mob_id=given["mob_id"], a=given["member"], b=shapes.local_peer(given)
    )
    return {"unwired": True}


@handles(METHODS, "mob/wire_members_batch")
async def wire_batch(gateway: Gateway, given: Given) -> object:
    pairs = [(min(e.a, e.b), max(e.a, e.b)) for e in given.typed("edges", list[_Edge])]
    wired = (await gateway.call("mob/wire_many", mob_id=given["mob_id"], edges=pairs))["wired"]
    old = sorted({*pairs} - {(edge["a"], edge["b"]) for edge in wired})
    return {"requested": len(pairs), "wired": wired, "already_wired": [_Edge(*e) for e in old]}


@handles(METHODS, "mob/member_history")
async def member_history(gateway: Gateway, given: Given) -> object:
    start = given.get("from_index", 0)
    member = await gateway.of_member("mob/member", given)
    found = await gateway.of_member(
        "mob/history", given, start=start, limit=given.get("limit") or None
    )
    start = min(start, found["total"])
    end = start + len(found["messages"])
    page = present(
        from_index=start,
        message_count=found["total"],
        messages=[shapes.history_row(message) for message in found["messages"]],
        complete=end == found["total"],
        next_index=end if end < found["total"] else None,
    )
    provenance = "host_claimed" if member["host"] else "controlling_host_verified"
    return present(
        generation=member["generation"], provenance=provenance, page=page, placement=member["host"]
    )
