"""The dialect of meerkat-mobkit: methods named `mobkit/...`, all about one mob."""

import asyncio
from contextlib import suppress
from typing import Any

import msgspec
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
from mobpack.compat.stdio import Peer
from mobpack_runtime.engine.member_specs import MemberSpec
from mobpack_runtime.errors import InputError, MobError, MobpackError, StoreError
from mobpack_runtime.jsonrpc import Fault, fault_of, no_such_method
from mobpack_runtime.limits import server as limits
from mobpack_runtime.limits.runs import MAX_PAGE

CONTRACT_VERSION = "0.5.0"
_STALE_CURSOR = -32010
_BUSY = -32014
_NUMBERS = {"unsupported": -32004, "lease_lost": -32005, "mob_busy": _BUSY}
METHODS: dict[str, Handler] = {}


class MobKit(Dialect):
    methods = METHODS

    def __init__(self, peer: Peer) -> None:
        super().__init__(peer)
        self.boot: Boot | None = None
        self.mob_id: str | None = None  # once it has booted
        self.warming: set[str] = set()
        self._one_has_warmed = asyncio.Event()

    async def dispatch(self, name: str, params: Json) -> object:
        prefix, _, rest = name.partition("/")
        if prefix != "mobkit" or rest not in self.methods:
            raise no_such_method(name)
        return await super().dispatch(rest, params)

    def fault(self, error: MobpackError) -> Fault:
        fault = fault_of(error)
        if error.code == "stale_cursor":
            facts = error.facts
            cursors = {"after_cursor": facts["requested"], "latest_cursor": facts["watermark"]}
            return Fault(_STALE_CURSOR, fault.message, cursors)
        if isinstance(error, StoreError):
            return Fault(_BUSY, fault.message, fault.data)
        return Fault(_NUMBERS.get(error.code, fault.number), fault.message, fault.data)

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
            self.boot = None
            self.connection = None
            raise
        self.mob_id = made["mob_id"]
        await self.begin_warming()
        return {"http_base_url": url}

    async def begin_warming(self) -> None:
        async def warm(identities: list[str]) -> None:
            for identity in identities:
                with suppress(MobpackError):  # its status says why
                    await self.of_mob("identity/wake", identity=identity)
                self.warming.discard(identity)
                self._one_has_warmed.set()

        if self.boot and self.boot.mode["mode"] == "lazy_with_background_warm":
            known = (await self.of_mob("identity/list"))["identities"]
            cold = [status["identity"] for status in known if status["state"] != "active"]
            self.warming.update(cold)
            self.in_background(warm(cold))

    async def wait_until_warm(self) -> None:
        while self.warming:
            self._one_has_warmed.clear()
            await self._one_has_warmed.wait()


@handles(METHODS, "init")
async def init(gateway: MobKit, given: Given) -> object:
    async def settle() -> None:
        try:
            outcome = {"outcome": "ready", **await starting}
        except MobpackError as error:
            outcome = {"outcome": "failed", **msgspec.to_builtins(gateway.fault(error))}
        await gateway.peer.notify("mobkit/init_settled", {"init_id": given["init_id"], **outcome})

    if gateway.boot is not None:
        raise MobError("this gateway has been initialised", code="invalid_transition")
    gateway.boot = boot_of(given, gateway.peer)
    starting = gateway.in_background(gateway.start(gateway.boot))
    horizon = int(limits.SHUTDOWN_SECONDS * 1000)
    shutdown = {"stdio_shutdown_handshake": True, "stdio_shutdown_horizon_ms": horizon}
    if given.get("init_protocol") == "accepted_then_settled" and "init_id" in given:
        await asyncio.wait([starting], timeout=limits.SLOW_BOOT_SECONDS)
        if not starting.done():
            gateway.in_background(settle())
            return {"init_state": "accepted", "init_id": given["init_id"], **shutdown}
    return {**await starting, **shutdown}


@handles(METHODS, "shutdown")
async def shutdown(gateway: MobKit, _: Given) -> object:
    await gateway.close()
    return {"shutdown": True, "runtime_cleanup_completed": True}


@handles(METHODS, "status", "capabilities")
async def status(gateway: MobKit, _: Given) -> object:
    return {
        "contract_version": CONTRACT_VERSION,
        "running": (await gateway.of_mob("mob/status"))["status"] == "Running",
        "loaded_modules": [],
        "methods": [f"mobkit/{name}" for name in sorted(gateway.methods)],
    }


@handles(METHODS, "reconcile")
async def reconcile_modules(gateway: MobKit, given: Given) -> object:
    given.refuse("modules")
    return {"accepted": True, "reconciled_modules": [], "added": 0}


# The roster. With a roster provider, a member is a durable identity.


def _snapshot(member: Json) -> Json:
    """MobKit's documents give one pair of names, and its client reads another."""
    names = dict.fromkeys(("meerkat_id", "agent_identity"), member["identity"])
    roles = dict.fromkeys(("profile", "role"), member["profile"])
    return names | roles | {name: member[name] for name in ("state", "wired_to", "labels")}


def _spec(given: Given) -> Json:
    given.refuse("module_id", "resume_from_role")
    session_id = given.get("resume_session_id")
    return present(
        identity=given["agent_identity"],
        profile=given["role"],
        labels=given.get("labels"),
        context=given.get("context", given.get("app_context")),
        additional_instructions=given.get("additional_instructions"),
        launch_mode={"mode": "resume", "session_id": session_id} if session_id else None,
    )


@handles(METHODS, "list_members")
async def list_members(gateway: MobKit, _: Given) -> object:
    return [_snapshot(member) for member in (await gateway.of_mob("mob/members"))["members"]]


@handles(METHODS, "find_members")
async def find_members(gateway: MobKit, given: Given) -> object:
    labels = {given.typed("label_key", str): given["label_value"]}
    return [
        _snapshot(m) for m in (await gateway.of_mob("mob/find_members", labels=labels))["members"]
    ]


@handles(METHODS, "get_member")
async def get_member(gateway: MobKit, given: Given) -> object:
    return _snapshot(await gateway.of_mob("mob/member", identity=given["member_id"]))


@handles(METHODS, "ensure_member")
async def ensure_member(gateway: MobKit, given: Given) -> object:
    spec = _spec(given)
    roster = gateway.boot.roster if gateway.boot else None
    if roster is None:
        return _snapshot(await gateway.of_mob("mob/ensure_member", spec=spec))
    given.refuse("resume_session_id")
    spec["addressable"] = True
    declared = parse(spec, MemberSpec)
    identity = declared.identity
    if identity not in roster.specs:
        roster.ensured[identity] = roster.specs[identity] = declared
    try:
        await gateway.of_mob("identity/ensure", spec=to_builtins(roster.specs[identity]))
    except MobpackError:
        if roster.ensured.get(identity) is declared:
            gateway.forget(identity)
        raise
    return _snapshot(await gateway.of_mob("mob/member", identity=identity))


@handles(METHODS, "spawn_member")
async def spawn_member(gateway: MobKit, given: Given) -> object:
    return {"accepted": True, **_snapshot(await gateway.of_mob("mob/spawn", spec=_spec(given)))}


@handles(METHODS, "retire_member")
async def retire_member(gateway: MobKit, given: Given) -> object:
    member = (await gateway.of_mob("mob/retire", identity=given["member_id"]))["member"]
    gateway.forget(given["member_id"])
    return {"accepted": True, **(_snapshot(member) if member else {})}


@handles(METHODS, "respawn_member")
async def respawn_member(gateway: MobKit, given: Given) -> object:
    return {
        "accepted": True,
        **_snapshot(await gateway.of_mob("mob/respawn", identity=given["member_id"])),
    }


@handles(METHODS, "force_cancel_member")
async def force_cancel_member(gateway: MobKit, given: Given) -> object:
    member = await gateway.of_mob("mob/member", identity=given["member_id"])
    await gateway.of_mob("mob/force_cancel", identity=given["member_id"])
    return {"accepted": True, **_snapshot(member)}


@handles(METHODS, "member_status")
async def member_status(gateway: MobKit, given: Given) -> object:
    found = await gateway.of_mob("member/status", identity=given["member_id"])
    return {**status_of(found), "current_session_id": found["member"]["session_id"]}


@handles(METHODS, "send_message")
async def send_message(gateway: MobKit, given: Given) -> object:
    identity = given["member_id"]
    content = content_of(given["content"] if "content" in given else given["message"])
    await gateway.of_mob(
        "mob/send", identity=identity, content=content, handling_mode=given.get("handling_mode")
    )
    member = await gateway.of_mob("mob/member", identity=identity)
    return {"accepted": True, "member_id": identity, "session_id": member["session_id"]}


# Flows and events


@handles(METHODS, "list_flows")
async def list_flows(gateway: MobKit, _: Given) -> object:
    return {"flows": list((await gateway.of_mob("mob/info"))["flows"])}


@handles(METHODS, "run_flow")
async def run_flow(gateway: MobKit, given: Given) -> object:
    return await gateway.of_mob("mob/run", flow=given["flow_id"], params=given.get("params"))


@handles(METHODS, "flow_status")
async def flow_status(gateway: MobKit, given: Given) -> object:
    return await gateway.run_in(gateway.mob_id, given["run_id"])


@handles(METHODS, "cancel_flow")
async def cancel_flow(gateway: MobKit, given: Given) -> object:
    return await gateway.call("run/cancel", run_id=given["run_id"])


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


async def _find_events(gateway: MobKit, query: _Query) -> tuple[list[Json], int]:
    """The first matches after the cursor, or the latest; and the cursor to go on from."""

    async def page(after: int, limit: int) -> list[Json]:
        await asyncio.sleep(0)  # a long search must not hold up other requests
        events = (await gateway.of_mob("mob/events", after=after, limit=limit))["events"]
        return [event for event in map(_structural, events) if query.wants(event)]

    head = (await gateway.of_mob("mob/status"))["cursor"]
    most = min(max(query.limit, 1), MAX_PAGE)
    found: list[Json] = []
    if query.after_seq is None:
        for end in range(head, 0, -MAX_PAGE):
            found = await page(max(end - MAX_PAGE, 0), min(end, MAX_PAGE)) + found
            if len(found) >= most:
                break
        return found[-most:], head
    for after in range(query.after_seq, max(head, query.after_seq + 1), MAX_PAGE):
        found += await page(after, min(max(head - after, 0), MAX_PAGE))
        if len(found) >= most:
            return found[:most], found[most - 1]["cursor"]
    return found, head


@handles(METHODS, "mob_events/query", "mob_events/subscribe")
async def query_events(gateway: MobKit, given: Given) -> object:
    events, cursor = await _find_events(gateway, parse(dict(given), _Query))
    return {"events": events, "next_after_seq": cursor}


@handles(METHODS, "events/subscribe")
async def subscribe_events(gateway: MobKit, given: Given) -> object:
    scope = given.typed("scope", str, "mob")
    last = given.typed("last_event_id", str, "")
    number = last.removeprefix("evt-")
    if last and not (number.isdecimal() and len(number) < 16):
        raise InputError("last_event_id must be an event's event_id", code="invalid_params")
    only = given.typed("agent_id", str) if scope == "agent" else None
    events, _ = await _find_events(gateway, _Query(int(number) if last else None, identity=only))
    return {
        "scope": scope,
        "replay_from_event_id": last or None,
        "events": [
            {name: event[name] for name in ("event_id", "timestamp_ms")}
            | {"source": event.get("agent_identity", "mob"), "event": event["data"]}
            for event in events
        ],
    }
