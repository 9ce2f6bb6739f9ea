"""The identity plane of meerkat-mobkit. A completion cursor is a fence token and a turn count."""

import asyncio
import hashlib
from contextlib import suppress
from typing import Any

from msgspec import Struct

from mobpack.compat import mobkit
from mobpack.compat.dialect import Given, Handler, Json, content_of, handles, present
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import POLL_SECONDS, READY_SECONDS

_BOOT_STATES = {"active": "active", "broken": "broken", "suspended": "broken"}
_OUTCOMES = {"failed": "run_failed", "replaced": "incarnation_changed"}
_METHODS: dict[str, Handler] = dict(mobkit.METHODS)


class IdentityMobKit(mobkit.MobKit):
    methods = _METHODS

    async def of_identity(self, method: str, p: Given, **params: object) -> Any:
        return await self.of_mob(method, identity=p["identity"], **params)


class _Cursor(Struct):
    epoch: int
    turns: int


def _cursor(member: Json) -> _Cursor:
    return _Cursor(member["fence_token"], member["turns"])


async def _deliver(g: IdentityMobKit, p: Given, content: object, **how: object) -> Json:
    member = await g.of_identity("identity/wake", p)
    baseline = _cursor(member)
    baseline.turns += member["kickoff"] in ("pending", "starting")  # which answers no message
    sent = await g.of_identity("mob/send", p, content=content_of(content), **how)
    lease = (await g.of_identity("identity/status", p))["lease"] if member["durable"] else None
    return present(
        fencing_token=lease["fencing_token"] if lease else member["fence_token"],
        completion_baseline=baseline,
        turn={"ticket": sent["work_ref"]} if p.get("track_turn") else None,
    )


@handles(_METHODS, "send")
async def send(g: IdentityMobKit, p: Given) -> object:
    return await _deliver(g, p, p["content"])


@handles(_METHODS, "dispatch")
async def dispatch(g: IdentityMobKit, p: Given) -> object:
    given, work_ref = Given(p["dispatch_input"]), None
    if key := given.get("idempotency_key"):
        work_ref = hashlib.sha256(f"{p['identity']}/{key}".encode()).hexdigest()
    sent = await _deliver(g, p, given["content"], origin="internal", work_ref=work_ref)
    return {**sent, "durable": bool(g.boot and g.boot.durable)}


async def _turn(g: IdentityMobKit, p: Given, timeout: float) -> Json:
    asked = {"identity": p["identity"], "ticket": p["ticket"]}
    try:
        done = await g.of_mob("mob/wait_work", work_ref=p["ticket"], timeout=timeout)
    except InputError as error:
        if error.code not in ("timed_out", "work_not_found"):
            raise
        return {**asked, "state": "pending" if error.code == "timed_out" else "unknown"}
    if done["identity"] != p["identity"]:
        return {**asked, "state": "unknown"}
    if done["status"] != "completed":
        return {**asked, "state": "failed", "error": done["error"] or done["status"]}
    output = {"output_status": "text" if done["output"] else "empty", "output": done["output"]}
    return {**asked, "state": "completed", **output}


@handles(_METHODS, "turn_result")
async def turn_result(g: IdentityMobKit, p: Given) -> object:
    return await _turn(g, p, 0)


@handles(_METHODS, "wait_for_turn")
async def wait_for_turn(g: IdentityMobKit, p: Given) -> object:
    seconds = p.seconds()
    return await _turn(g, p, READY_SECONDS if seconds is None else seconds)


@handles(_METHODS, "wait_for_completion")
async def wait_for_completion(g: IdentityMobKit, p: Given) -> object:
    before = _cursor(await g.of_identity("identity/wake", p))
    after = p.typed("after", _Cursor) if "after" in p else _Cursor(before.epoch, 0)
    if "after" not in p and (await g.of_identity("member/status", p))["last_status"] == "failed":
        after = before  # the client asks again at once, so the same failure would make it spin
    ended = await g.of_identity(
        "member/wait_turn", p, after_turns=after.turns, fence_token=after.epoch, timeout=p.seconds()
    )
    return {
        "outcome": _OUTCOMES.get(ended["outcome"], ended["outcome"]),
        "completion_cursor": _cursor(ended["member"]) if ended["member"] else before,
    }


def _status(g: IdentityMobKit, status: Json) -> Json:
    record, lease = status["record"] or {}, status["lease"]
    roster, name = g.boot and g.boot.roster, status["identity"]
    declared = roster.declaration(name) if roster and name in roster.specs else {}
    return present(
        **{key: status[key] for key in ("identity", "state", "profile", "labels", "error")},
        **{key: value for key, value in record.items() if key not in ("identity", "role")},
        addressability=declared.get("addressability"),
        lease=lease
        and {
            "fencing_token": lease["fencing_token"],
            "ttl_remaining_ms": int(lease["ttl_seconds"] * 500),  # it is renewed at half its life
            "healthy": True,
        },
    )


@handles(_METHODS, "status_identity")
async def status_identity(g: IdentityMobKit, p: Given) -> object:
    return _status(g, await g.of_identity("identity/status", p))


@handles(_METHODS, "inspect_identity")
async def inspect_identity(g: IdentityMobKit, p: Given) -> object:
    try:
        found = await g.of_identity("member/status", p)
    except InputError:
        status = await g.of_identity("identity/status", p)
        return {"identity": p["identity"], "is_final": status["state"] == "broken"}
    return {
        "identity": p["identity"],
        "output_preview": found["output_preview"],
        "is_final": found["member"]["state"] == "broken",
        "peer_reachable_count": len(found["member"]["wired_to"]),
        "completion_cursor": _cursor(found["member"]),
    }


@handles(_METHODS, "respawn")
async def respawn(g: IdentityMobKit, p: Given) -> object:
    return _status(g, await g.of_identity("identity/respawn", p))


@handles(_METHODS, "reset")
async def reset(g: IdentityMobKit, p: Given) -> object:
    return _status(g, await g.of_identity("identity/reset", p))


@handles(_METHODS, "retire")
async def retire(g: IdentityMobKit, p: Given) -> object:
    status = _status(g, await g.of_identity("identity/retire", p))
    g.forget(p["identity"])
    return status


@handles(_METHODS, "delete_identity")
async def delete_identity(g: IdentityMobKit, p: Given) -> object:
    await g.of_identity("identity/delete", p)
    g.forget(p["identity"])
    return {"identity": p["identity"], "deleted": True}


@handles(_METHODS, "reconcile_identity")
async def reconcile_identity(g: IdentityMobKit, _: Given) -> object:
    known = (await g.of_mob("identity/reconcile"))["identities"]
    await g.begin_warming()
    return {"identities": [_status(g, status) for status in known]}


@handles(_METHODS, "status_identity_bootstrap")
async def bootstrap_status(g: IdentityMobKit, _: Given) -> Json:
    identities, counts = {}, dict.fromkeys(("dormant", "warming", "active", "broken"), 0)
    for status in (await g.of_mob("identity/list"))["identities"]:
        waiting = "warming" if status["identity"] in g.warming else "dormant"
        state = _BOOT_STATES.get(status["state"], waiting)
        identities[status["identity"]] = present(state=state, error=status["error"])
        counts[state] += 1
    return {
        "mode": g.boot and g.boot.mode,
        "complete": not counts["warming"],
        "ready": counts["active"] == len(identities),
        "counts": counts,
        "identities": identities,
    }


@handles(_METHODS, "wait_identity_bootstrap")
async def wait_bootstrap(g: IdentityMobKit, p: Given) -> object:
    target, seconds, timed_out = p.typed("target", str, "materialized"), p.seconds(), True
    with suppress(TimeoutError):
        async with asyncio.timeout(READY_SECONDS if seconds is None else seconds):
            while g.warming:
                await asyncio.sleep(POLL_SECONDS / 10)
            timed_out = False
    status = await bootstrap_status(g, p)
    startup_ready = status["ready"] if target == "startup_ready" else None
    return present(**status, target=target, timed_out=timed_out, startup_ready=startup_ready)


@handles(_METHODS, "console/list_identities")
async def list_identities(g: IdentityMobKit, _: Given) -> object:
    durable = (await g.of_mob("identity/list"))["identities"]
    members = (await g.of_mob("mob/members"))["members"]
    rows = {
        entry["identity"]: present(
            identity=entry["identity"],
            display_name=entry["identity"],
            health=entry["state"],
            labels=entry["labels"],
            session_id=entry.get("session_id"),
            topology_peers=entry.get("wired_to"),
        )
        for entry in [*durable, *members]
    }
    return {"identities": list(rows.values())}
