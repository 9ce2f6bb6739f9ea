"""The dialect of meerkat-mobkit: methods named `mobkit/...`, all about one mob."""

import asyncio
from contextlib import suppress
from typing import Any

from msgspec import Struct, to_builtins

from mobpack.compat.dialect import (
    Dialect,
    Given,
    Handler,
    Json,
    content_of,
    handles,
    milliseconds,
    parse,
    present,
    status_of,
)
from mobpack.compat.mobkit_boot import Boot, boot_of
from mobpack.compat.mobkit_http import MobKitHttp
from mobpack_runtime.engine.members import MemberSpec
from mobpack_runtime.errors import InputError, MobError, MobpackError, StoreError
from mobpack_runtime.limits import server as limits
from mobpack_runtime.limits.runs import MAX_PAGE
from mobpack_runtime.rpc.connection import Fault, fault_of, no_such_method

CONTRACT_VERSION = "0.5.0"
_NUMBERS = {"unsupported": -32004, "lease_lost": -32005, "mob_busy": -32014}
METHODS: dict[str, Handler] = {}


class MobKit(Dialect):
    methods = METHODS
    boot: Boot | None = None
    mob_id: str | None = None  # once it has booted
    warming: frozenset[str] = frozenset()

    async def dispatch(self, name: str, params: Json) -> object:
        prefix, _, rest = name.partition("/")
        if prefix != "mobkit" or rest not in self.methods:
            raise no_such_method(name)
        return await super().dispatch(rest, params)

    def fault(self, error: MobpackError) -> Fault:
        number, data = fault_of(error)
        if error.code == "stale_cursor":
            return -32010, {"after_cursor": data["requested"], "latest_cursor": data["watermark"]}
        return -32014 if isinstance(error, StoreError) else _NUMBERS.get(error.code, number), data

    async def of_mob(self, method: str, /, **params: object) -> Any:
        if self.mob_id is None:
            raise MobError("call mobkit/init first, and wait for it", code="not_running")
        return await self.call(method, mob_id=self.mob_id, **params)

    def forget(self, identity: str) -> None:
        """Keep the next reconcile from bringing back what `ensure_member` once added."""
        if self.boot and self.boot.roster and self.boot.roster.ensured.pop(identity, None):
            self.boot.roster.specs.pop(identity, None)

    async def start(self, boot: Boot) -> Json:
        try:
            await self.connect(boot.storage, boot.hooks, boot.options)
            made = await self.call("mob/define", definition=boot.definition, name=boot.name)
            url = await MobKitHttp(self, made["mob_id"]).listen()
        except BaseException:
            await self.resources.aclose()
            self.boot = self.connection = None
            raise
        self.mob_id = made["mob_id"]
        await self.begin_warming()
        return {"http_base_url": url}

    async def begin_warming(self) -> None:
        async def warm(identities: list[str]) -> None:
            for identity in identities:
                with suppress(MobpackError):  # its status says why
                    await self.of_mob("identity/wake", identity=identity)
                self.warming -= {identity}

        if self.boot and self.boot.mode["mode"] == "lazy_with_background_warm":
            known = (await self.of_mob("identity/list"))["identities"]
            cold = [status["identity"] for status in known if status["state"] != "active"]
            self.warming |= {*cold}
            self.in_background(warm(cold))


@handles(METHODS, "init")
async def init(g: MobKit, p: Given) -> object:
    async def settle() -> None:
        try:
            outcome = {"outcome": "ready", **await starting}
        except MobpackError as error:
            number, data = g.fault(error)
            outcome = {"outcome": "failed", "code": number, "message": str(error), "data": data}
        await g.peer.notify("mobkit/init_settled", {"init_id": p["init_id"], **outcome})

    if g.boot is not None:
        raise MobError("this gateway has been initialised", code="invalid_transition")
    g.boot = boot_of(p, g.peer)
    starting = g.in_background(g.start(g.boot))
    horizon = int(limits.SHUTDOWN_SECONDS * 1000)
    shutdown = {"stdio_shutdown_handshake": True, "stdio_shutdown_horizon_ms": horizon}
    if p.get("init_protocol") == "accepted_then_settled" and "init_id" in p:
        await asyncio.wait([starting], timeout=limits.SLOW_BOOT_SECONDS)
        if not starting.done():
            g.in_background(settle())
            return {"init_state": "accepted", "init_id": p["init_id"], **shutdown}
    return {**await starting, **shutdown}


@handles(METHODS, "shutdown")
async def shutdown(g: MobKit, _: Given) -> object:
    await g.close()
    return {"shutdown": True, "runtime_cleanup_completed": True}


@handles(METHODS, "status", "capabilities")
async def status(g: MobKit, _: Given) -> object:
    return {
        "contract_version": CONTRACT_VERSION,
        "running": (await g.of_mob("mob/status"))["status"] == "Running",
        "loaded_modules": [],
        "methods": [f"mobkit/{name}" for name in sorted(g.methods)],
    }


@handles(METHODS, "reconcile")
async def reconcile_modules(g: MobKit, p: Given) -> object:
    p.refuse("modules")
    return {"accepted": True, "reconciled_modules": [], "added": 0}


# The roster. With a roster provider, a member is a durable identity.


def _snapshot(member: Json) -> Json:
    """MobKit's documents give one pair of names, and its client reads another."""
    names = dict.fromkeys(("meerkat_id", "agent_identity"), member["identity"])
    roles = dict.fromkeys(("profile", "role"), member["profile"])
    return names | roles | {name: member[name] for name in ("state", "wired_to", "labels")}


def _spec(p: Given) -> Json:
    p.refuse("module_id", "resume_from_role")
    session_id = p.get("resume_session_id")
    return present(
        identity=p["agent_identity"],
        profile=p["role"],
        labels=p.get("labels"),
        context=p.get("context", p.get("app_context")),
        additional_instructions=p.get("additional_instructions"),
        launch_mode={"mode": "resume", "session_id": session_id} if session_id else None,
    )


@handles(METHODS, "list_members")
async def list_members(g: MobKit, _: Given) -> object:
    return [_snapshot(member) for member in (await g.of_mob("mob/members"))["members"]]


@handles(METHODS, "find_members")
async def find_members(g: MobKit, p: Given) -> object:
    labels = {p.typed("label_key", str): p["label_value"]}
    return [_snapshot(m) for m in (await g.of_mob("mob/find_members", labels=labels))["members"]]


@handles(METHODS, "get_member")
async def get_member(g: MobKit, p: Given) -> object:
    return _snapshot(await g.of_mob("mob/member", identity=p["member_id"]))


@handles(METHODS, "ensure_member")
async def ensure_member(g: MobKit, p: Given) -> object:
    spec, roster = _spec(p), g.boot.roster if g.boot else None
    if roster is None:
        return _snapshot(await g.of_mob("mob/ensure_member", spec=spec))
    p.refuse("resume_session_id")
    spec["addressable"] = True
    declared = parse(spec, MemberSpec)
    identity = declared.identity
    if identity not in roster.specs:
        roster.ensured[identity] = roster.specs[identity] = declared
    try:
        await g.of_mob("identity/ensure", spec=to_builtins(roster.specs[identity]))
    except MobpackError:
        if roster.ensured.get(identity) is declared:
            g.forget(identity)
        raise
    return _snapshot(await g.of_mob("mob/member", identity=identity))


@handles(METHODS, "spawn_member")
async def spawn_member(g: MobKit, p: Given) -> object:
    return {"accepted": True, **_snapshot(await g.of_mob("mob/spawn", spec=_spec(p)))}


@handles(METHODS, "retire_member")
async def retire_member(g: MobKit, p: Given) -> object:
    member = (await g.of_mob("mob/retire", identity=p["member_id"]))["member"]
    g.forget(p["member_id"])
    return {"accepted": True, **(_snapshot(member) if member else {})}


@handles(METHODS, "respawn_member")
async def respawn_member(g: MobKit, p: Given) -> object:
    return {"accepted": True, **_snapshot(await g.of_mob("mob/respawn", identity=p["member_id"]))}


@handles(METHODS, "force_cancel_member")
async def force_cancel_member(g: MobKit, p: Given) -> object:
    member = await g.of_mob("mob/member", identity=p["member_id"])
    await g.of_mob("mob/force_cancel", identity=p["member_id"])
    return {"accepted": True, **_snapshot(member)}


@handles(METHODS, "member_status")
async def member_status(g: MobKit, p: Given) -> object:
    found = await g.of_mob("member/status", identity=p["member_id"])
    return {**status_of(found), "current_session_id": found["member"]["session_id"]}


@handles(METHODS, "send_message")
async def send_message(g: MobKit, p: Given) -> object:
    identity = p["member_id"]
    content = content_of(p["content"] if "content" in p else p["message"])
    await g.of_mob(
        "mob/send", identity=identity, content=content, handling_mode=p.get("handling_mode")
    )
    member = await g.of_mob("mob/member", identity=identity)
    return {"accepted": True, "member_id": identity, "session_id": member["session_id"]}


# Flows and events


@handles(METHODS, "list_flows")
async def list_flows(g: MobKit, _: Given) -> object:
    return {"flows": list((await g.of_mob("mob/info"))["flows"])}


@handles(METHODS, "run_flow")
async def run_flow(g: MobKit, p: Given) -> object:
    return await g.of_mob("mob/run", flow=p["flow_id"], params=p.get("params"))


@handles(METHODS, "flow_status")
async def flow_status(g: MobKit, p: Given) -> object:
    return await g.run_in(g.mob_id, p["run_id"])


@handles(METHODS, "cancel_flow")
async def cancel_flow(g: MobKit, p: Given) -> object:
    return await g.call("run/cancel", run_id=p["run_id"])


class _Query(Struct):
    after_seq: int | None = None
    limit: int = limits.LATEST_EVENTS
    identity: str | None = None
    member_id: str | None = None
    run_id: str | None = None
    step_id: str | None = None
    event_types: list[str] = []
    since_ms: int = 0
    until_ms: int | None = None

    def wants(self, event: Json) -> bool:
        return (
            (self.identity or self.member_id) in (None, event.get("agent_identity"))
            and self.run_id in (None, event.get("run_id"))
            and self.step_id in (None, event.get("step_id"))
            and (not self.event_types or event["kind"] in self.event_types)
            and event["timestamp_ms"] >= self.since_ms
            and (self.until_ms is None or event["timestamp_ms"] < self.until_ms)
        )


def _structural(event: Json) -> Json:
    data = event["kind"]
    return present(
        event_id=f"evt-{event['cursor']}",
        cursor=event["cursor"],
        mob_id=event["mob_id"],
        timestamp_ms=milliseconds(event["timestamp"]),
        kind=data["type"],
        agent_identity=data.get("agent_identity") or data.get("target", {}).get("identity"),
        run_id=data.get("run_id"),
        step_id=data.get("step_id"),
        data=data,
    )


async def _find_events(g: MobKit, query: _Query) -> tuple[list[Json], int]:
    """The first matches after the cursor, or the latest; and the cursor to go on from."""

    async def page(after: int, limit: int) -> list[Json]:
        await asyncio.sleep(0)  # a long search must not hold up other requests
        events = (await g.of_mob("mob/events", after=after, limit=limit))["events"]
        return [event for event in map(_structural, events) if query.wants(event)]

    head, most = (await g.of_mob("mob/status"))["cursor"], min(max(query.limit, 1), MAX_PAGE)
    found: list[Json] = []
    if query.after_seq is None:
        for end in range(head, 0, -MAX_PAGE):
            if len(found := await page(max(end - MAX_PAGE, 0), min(end, MAX_PAGE)) + found) >= most:
                break
        return found[-most:], head
    for after in range(query.after_seq, max(head, query.after_seq + 1), MAX_PAGE):
        if len(found := found + await page(after, min(max(head - after, 0), MAX_PAGE))) >= most:
            return found[:most], found[most - 1]["cursor"]
    return found, head


@handles(METHODS, "mob_events/query", "mob_events/subscribe")
async def query_events(g: MobKit, p: Given) -> object:
    events, cursor = await _find_events(g, parse(dict(p), _Query))
    return {"events": events, "next_after_seq": cursor}


@handles(METHODS, "events/subscribe")
async def subscribe_events(g: MobKit, p: Given) -> object:
    scope, last = p.typed("scope", str, "mob"), p.typed("last_event_id", str, "")
    number = last.removeprefix("evt-")
    if last and not (number.isdecimal() and len(number) < 16):
        raise InputError("last_event_id must be an event's event_id", code="invalid_params")
    only = p.typed("agent_id", str) if scope == "agent" else None
    events, _ = await _find_events(g, _Query(int(number) if last else None, identity=only))
    return {
        "scope": scope,
        "replay_from_event_id": last or None,
        "events": [
            {name: event[name] for name in ("event_id", "timestamp_ms")}
            | {"source": event.get("agent_identity", "mob"), "event": event["data"]}
            for event in events
        ],
    }
