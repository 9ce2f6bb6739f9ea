"""Giving work to members and helpers, and cancelling it."""

import uuid

from mobpack.compat.dialect import (
    Given,
    Handler,
    content_of,
    handles,
)
from mobpack.compat.meerkat import shapes
from mobpack.compat.meerkat.gateway import Gateway

METHODS: dict[str, Handler] = {}


@handles(METHODS, "mob/member_send")
async def member_send(gateway: Gateway, given: Given) -> object:
    mode = given.get("handling_mode", "queue")
    given.refuse("idempotency_key")
    await gateway.of_member(
        "mob/send", given, content=content_of(given["content"]), handling_mode=mode
    )
    member = shapes.reference(given["mob_id"], given["agent_identity"])
    return {"mob_id": given["mob_id"], **member, "handling_mode": mode}


@handles(METHODS, "mob/append_system_context")
async def append_system_context(gateway: Gateway, given: Given) -> object:
    key = given.get("idempotency_key")
    added = await gateway.of_member(
        "member/append_context", given, text=given["text"], idempotency_key=key
    )
    outcome = "applied" if added["applied"] else "duplicate"
    return {"mob_id": given["mob_id"], "agent_identity": given["agent_identity"], "status": outcome}


@handles(METHODS, "mob/force_cancel")
async def force_cancel(gateway: Gateway, given: Given) -> object:
    return {"cancelled": (await gateway.of_member("mob/force_cancel", given))["canceled"]}


@handles(METHODS, "mob/hard_cancel_member")
async def hard_cancel(gateway: Gateway, given: Given) -> object:
    return {"cancelled": (await gateway.of_member("mob/hard_cancel", given))["canceled"]}


@handles(METHODS, "mob/submit_work")
async def submit_work(gateway: Gateway, given: Given) -> object:
    given.refuse("injected_context", "transient_turn_context")
    member = shapes.referred(given)
    work_ref = given.get("work_ref") or str(uuid.uuid4())
    content = content_of(given["content"])
    await gateway.call(
        "mob/send", **member, content=content, origin=given.get("origin"), work_ref=work_ref
    )
    return {"mob_id": member["mob_id"], "work_ref": work_ref, "member_ref": given["member_ref"]}


@handles(METHODS, "mob/cancel_work")
async def cancel_work(gateway: Gateway, given: Given) -> object:
    await gateway.call("mob/cancel_work", mob_id=given["mob_id"], work_ref=given["work_ref"])
    return {"mob_id": given["mob_id"], "ok": True}


@handles(METHODS, "mob/cancel_all_work")
async def cancel_all_work(gateway: Gateway, given: Given) -> object:
    member = shapes.referred(given)
    await gateway.call("mob/cancel_all_work", **member)
    return {"mob_id": member["mob_id"], "ok": True}


@handles(METHODS, "mob/spawn_helper", "mob/fork_helper")
async def helper(gateway: Gateway, given: Given) -> object:
    shapes.refuse_unsupported(given)
    label = given.typed("result_label", str)
    most = max(given.typed("max_text_bytes", int), 0)
    done = await gateway.call(
        "member/ask_helper",
        mob_id=given["mob_id"],
        prompt=given["prompt"],
        identity=given.get("agent_identity"),
        profile=given.get("role_name"),
        model=given.get("model_override"),
        launch_mode=shapes.fork_of(given) if "source_member_id" in given else None,
    )
    member = done["member"]
    usage = done["usage"]
    text = done["output"].encode()[:most].decode(errors="ignore")
    outcome = "completed" if text == done["output"] else "completed_truncated"
    return {
        **shapes.reference(given["mob_id"], member["identity"]),
        "output": text,
        "tokens_used": member["tokens_used"],
        "session_id": shapes.session_uuid(member["session_id"]),
        "turns": usage.get("model_calls", 0),
        "tool_calls": usage.get("tool_calls", 0),
        "usage": {name: usage.get(name, 0) for name in ("input_tokens", "output_tokens")},
        "bounded_result": {"label": label, "status": outcome, "text": text},
    }
