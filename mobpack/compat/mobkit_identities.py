"""The identity plane of meerkat-mobkit. A completion cursor is a fence token and a turn count."""

import asyncio
import hashlib
from contextlib import suppress
from typing import Any

from msgspec import Struct

from mobpack.compat import mobkit
from mobpack.compat.dialect import Given, Handler, Json, content_of, handles, present
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import READY_SECONDS

_BOOT_STATES = {"active": "active", "broken": "broken", "suspended": "broken"}
_OUTCOMES = {"failed": "run_failed", "replaced": "incarnation_changed"}
_METHODS: dict[str, Handler] = dict(mobkit.METHODS)


class IdentityMobKit(mobkit.MobKit):
    methods = _METHODS

    async def of_identity(self, method: str, given: Given, **params: object) -> Any:
        return await self.of_mob(method, identity=given["identity"], **params)


class _Cursor(Struct):
    epoch: int
    turns: int


def _cursor(member: Json) -> _Cursor:
    return _Cursor(member["fence_token"], member["turns"])


async def _deliver(gateway: IdentityMobKit, given: Given, content: object, **how: object) -> Json:
    member = await gateway.of_identity("identity/wake", given)
    baseline = _cursor(member)
    if member["kickoff"] in ("pending", "starting"):
        baseline.turns += 1  # the kickoff's turn ends first, and does not answer this message
    sent = await gateway.of_identity("mob/send", given, content=content_of(content), **how)
    lease = (
        (await gateway.of_identity("identity/status", given))["lease"]
        if member["durable"]
        else None
    )
    return present(
        fencing_token=lease["fencing_token"] if lease else member["fence_token"],
        completion_baseline=baseline,
        turn={"ticket": sent["work_ref"]} if given.get("track_turn") else None,
    )


@handles(_METHODS, "send")
async def send(gateway: IdentityMobKit, given: Given) -> object:
    return await _deliver(gateway, given, given["content"])


@handles(_METHODS, "dispatch")
async def dispatch(gateway: IdentityMobKit, given: Given) -> object:
    asked = Given(given["dispatch_input"])
    work_ref = None
    if key := asked.get("idempotency_key"):
        work_ref = hashlib.sha256(f"{given['identity']}/{key}".encode()).hexdigest()
    sent = await _deliver(gateway, given, asked["content"], origin="internal", work_ref=work_ref)
    return {**sent, "durable": bool(gateway.boot and gateway.boot.durable)}


async def _turn(gateway: IdentityMobKit, given: Given, timeout: float) -> Json:
    asked = {"identity": given["identity"], "ticket": given["ticket"]}
    try:
        done = await gateway.of_mob("mob/wait_work", work_ref=given["ticket"], timeout=timeout)
    except InputError as error:
        if error.code not in ("timed_out", "work_not_found"):
            raise
        return {**asked, "state": "pending" if error.code == "timed_out" else "unknown"}
    if done["identity"] != given["identity"]:
        return {**asked, "state": "unknown"}
    if done["status"] != "completed":
        return {**asked, "state": "failed", "error": done["error"] or done["status"]}
    output = {"output_status": "text" if done["output"] else "empty", "output": done["output"]}
    return {**asked, "state": "completed", **output}


@handles(_METHODS, "turn_result")
async def turn_result(gateway: IdentityMobKit, given: Given) -> object:
    return await _turn(gateway, given, 0)


@handles(_METHODS, "wait_for_turn")
async def wait_for_turn(gateway: IdentityMobKit, given: Given) -> object:
    seconds = given.seconds()
    return await _turn(gateway, given, READY_SECONDS if seconds is None else seconds)


@handles(_METHODS, "wait_for_completion")
async def wait_for_completion(gateway: IdentityMobKit, given: Given) -> object:
    before = _cursor(await gateway.of_identity("identity/wake", given))
    after = given.typed("after", _Cursor) if "after" in given else _Cursor(before.epoch, 0)
    if (
        "after" not in given
        and (await gateway.of_identity("member/status", given))["last_status"] == "failed"
    ):
        after = before  # the client asks again at once, so the same failure would make it spin
    ended = await gateway.of_identity(
        "member/wait_turn",
        given,
        after_turns=after.turns,
        fence_token=after.epoch,
        timeout=given.seconds(),
    )
    return {
        "outcome": _OUTCOMES.get(ended["outcome"], ended["outcome"]),
        "completion_cursor": _cursor(ended["member"]) if ended["member"] else before,
    }


def _status(gateway: IdentityMobKit, status: Json) -> Json:
    record = status["record"] or {}
    lease = status["lease"]
    roster = gateway.boot and gateway.boot.roster
    name = status["identity"]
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
async def status_identity(gateway: IdentityMobKit, given: Given) -> object:
    return _status(gateway, await gateway.of_identity("identity/status", given))


@handles(_METHODS, "inspect_identity")
async def inspect_identity(gateway: IdentityMobKit, given: Given) -> object:
    try:
        found = await gateway.of_identity("member/status", given)
    except InputError:
        status = await gateway.of_identity("identity/status", given)
        return {"identity": given["identity"], "is_final": status["state"] == "broken"}
    return {
        "identity": given["identity"],
        "output_preview": found["output_preview"],
        "is_final": found["member"]["state"] == "broken",
        "peer_reachable_count": len(found["member"]["wired_to"]),
        "completion_cursor": _cursor(found["member"]),
    }


@handles(_METHODS, "respawn")
async def respawn(gateway: IdentityMobKit, given: Given) -> object:
    return _status(gateway, await gateway.of_identity("identity/respawn", given))


@handles(_METHODS, "reset")
async def reset(gateway: IdentityMobKit, given: Given) -> object:
    return _status(gateway, await gateway.of_identity("identity/reset", given))


@handles(_METHODS, "retire")
async def retire(gateway: IdentityMobKit, given: Given) -> object:
    status = _status(gateway, await gateway.of_identity("identity/retire", given))
    gateway.forget(given["identity"])
    return status


@handles(_METHODS, "delete_identity")
async def delete_identity(gateway: IdentityMobKit, given: Given) -> object:
    await gateway.of_identity("identity/delete", given)
    gateway.forget(given["identity"])
    return {"identity": given["identity"], "deleted": True}


@handles(_METHODS, "reconcile_identity")
async def reconcile_identity(gateway: IdentityMobKit, _: Given) -> object:
    known = (await gateway.of_mob("identity/reconcile"))["identities"]
    await gateway.begin_warming()
    return {"identities": [_status(gateway, status) for status in known]}


@handles(_METHODS, "status_identity_bootstrap")
async def bootstrap_status(gateway: IdentityMobKit, _: Given) -> Json:
    identities = {}
    counts = dict.fromkeys(("dormant", "warming", "active", "broken"), 0)
    for status in (await gateway.of_mob("identity/list"))["identities"]:
        waiting = "warming" if status["identity"] in gateway.warming else "dormant"
        state = _BOOT_STATES.get(status["state"], waiting)
        identities[status["identity"]] = present(state=state, error=status["error"])
        counts[state] += 1
    return {
        "mode": gateway.boot and gateway.boot.mode,
        "complete": not counts["warming"],
        "ready": counts["active"] == len(identities),
        "counts": counts,
        "identities": identities,
    }


@handles(_METHODS, "wait_identity_bootstrap")
async def wait_bootstrap(gateway: IdentityMobKit, given: Given) -> object:
    target = given.typed("target", str, "materialized")
    seconds = given.seconds()
    timed_out = True
    with suppress(TimeoutError):
        async with asyncio.timeout(READY_SECONDS if seconds is None else seconds):
            await gateway.wait_until_warm()
            timed_out = False
    status = await bootstrap_status(gateway, given)
    startup_ready = status["ready"] if target == "startup_ready" else None
    return present(**status, target=target, timed_out=timed_out, startup_ready=startup_ready)


@handles(_METHODS, "console/list_identities")
async def list_identities(gateway: IdentityMobKit, _: Given) -> object:
    durable = (await gateway.of_mob("identity/list"))["identities"]
    members = (await gateway.of_mob("mob/members"))["members"]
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
