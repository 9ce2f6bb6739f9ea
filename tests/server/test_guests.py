"""What is another's does not exist for a guest, by any method on any surface."""

import asyncio
import hashlib
import json

import msgspec
import pytest
from msgspec import inspect

from mobpack.server import rest
from mobpack.server.connection import ServedConnection
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.providers.scripted import reply, tool_call
from mobpack_runtime.rpc.table import all_methods
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.world import flow_team, profile, results, said, step
from tests.server.guests import desk_of
from tests.server.support import RpcError, bearer, cli
from tests.server.test_authority import SCOPES
from tests.virtual_time import on_virtual_time

UNUSED = "0123456789ab"
# Enough for any method that a guest may call to get past the check of its parameters.
VALUES = {
    "identity": "w",
    "name": "a.txt",
    "title": "Mine",
    "content": "Hello",
    "work_ref": "w:1",
    "question_id": "q",
    "value": "x",
}
FOR_GUESTS = {name: method for name, method in all_methods().items() if method.is_for_guests}


def writing(request):
    if request.messages[-1].role == "tool":
        return "Written."
    return tool_call("write_file", path="out/a.txt", content=said(request))


def params_for(method, run_id, mob_id):
    values = VALUES | {"run_id": run_id, "run_ids": [run_id], "mob_id": mob_id}
    fields = msgspec.structs.fields(method.params)
    return {field.name: values[field.name] for field in fields if field.required}


async def outcome(connection, method, run_id, mob_id):
    """The result or the error, with the ids taken out."""
    try:
        result = await connection.call(method.name, params_for(method, run_id, mob_id))
    except MobpackError as error:
        result = [type(error).__name__, error.code, str(error), error.facts]
    return msgspec.json.encode(result).decode().replace(run_id, "ID").replace(mob_id, "ID")


def test_a_method_for_guests_says_what_it_acts_on():
    # These take only an upload or a stream, which a connection looks up among its own.
    by_connection = {"file/upload", "file/join", "stream/next", "stream/close", "initialize"}
    assert {name for name, each in FOR_GUESTS.items() if each.acts_on == "nothing"} == by_connection
    assert not [name for name, each in FOR_GUESTS.items() if each.acts_on == "new_mob"]


@pytest.mark.parametrize("surface", ["rpc", "cli", "rest", "mcp"])
async def test_anothers_run_or_mob_is_answered_like_one_that_never_was(surface):
    async with desk_of(writing) as desk:
        ana, ben = await desk.grant("ana"), await desk.grant("ben")
        sender = await desk.grant("bot", "send_command")
        own = await ana.run()
        removed = await ben.run()
        await ben("run/rm", run_ids=[removed["run_id"]])
        others = [await each.run() for each in (ben, sender, desk.owner)]
        others += [removed, await desk.owner.run(mob="crew"), await desk.owner.run(mob="private")]
        connection = ServedConnection(desk.service, surface, ["guest"])
        connection.act_for(await desk.service.holder("ana"))
        methods = [
            method
            for method in FOR_GUESTS.values()
            if surface in method.surfaces and method.acts_on in ("mob", "run", "runs")
        ]
        before = await desk.owner("run/list")
        for method in methods:
            unknown = await outcome(connection, method, UNUSED, UNUSED)
            assert "there is no " in unknown, method.name
            for run in others:
                found = await outcome(connection, method, run["run_id"], run["mob_id"])
                assert found == unknown, method.name
        assert await desk.owner("run/list") == before
        assert [run.run_id for run in (await connection.call("run/list")).runs] == [own["run_id"]]
        assert [mob.mob_id for mob in (await connection.call("mob/list")).mobs] == [own["mob_id"]]
        assert "served" not in msgspec.to_builtins(await connection.call("pack/info"))
        for method in methods:
            run = await ana.run()
            found = await outcome(connection, method, run["run_id"], run["mob_id"])
            assert "there is no run" not in found and "there is no mob" not in found, method.name


async def test_a_list_of_runs_to_remove_does_not_tell_which_of_them_exist():
    async with desk_of() as desk:
        ana = await desk.grant("ana")
        other = (await desk.owner.run())["run_id"]
        assert other in str(await ana.refusal("run/rm", run_ids=[other, UNUSED]))


async def test_guests_share_no_member_memory_file_or_work_item():
    def script(request):
        if request.messages[-1].role == "tool":
            return json.dumps(results(request))
        calls = [("memory_search", {"query": "secret"}), ("list_files", {}), ("workgraph_list", {})]
        if said(request) == "keep the secret":
            calls = [
                ("memory_save", {"name": "n", "text": "secret"}),
                ("write_file", {"path": "out/secret.txt", "content": "x"}),
                ("workgraph_create", {"title": "secret"}),
            ]
        return reply(*(tool_call(name, **arguments) for name, arguments in calls))

    async with desk_of(script) as desk:
        ana, ben = await desk.grant("ana"), await desk.grant("ben")
        kept = await ana.run("keep the secret")
        assert "error" not in kept["result"]
        chat = {"mob_id": kept["mob_id"]}
        sent = await ana("mob/send", identity="w", content="look", **chat)
        assert (await ana("mob/wait_work", **chat, **sent))["output"].count("secret") >= 4
        seen = (await ben.run("look"))["result"]
        assert "secret" not in seen and "error" not in seen
        for name in "crew", kept["mob_id"], "new":
            assert (await ben.refusal("run/start", prompt="x", mob=name)).code == "owner_only"


async def test_an_upload_or_a_stream_is_its_guests_alone():
    async with desk_of() as desk:
        ana, ben = await desk.grant("ana"), await desk.grant("ben")
        upload = await ana("file/upload", name="a.txt", data="YQ==")
        own = await ben.run()

        async def refusals(upload_id):
            file = {"upload_id": upload_id}
            errors = [
                await ben.refusal("run/start", prompt="x", files={"doc": file}),
                await ben.refusal("file/join", name="b", upload_ids=[upload_id]),
                await ben.refusal(
                    "mob/send", mob_id=own["mob_id"], identity="w", content="x", files=[file]
                ),
            ]
            return [(error.code, str(error).replace(upload_id, "ID")) for error in errors]

        assert await refusals(upload["upload_id"]) == await refusals("0" * 32)
        files = {"doc": {"upload_id": upload["upload_id"]}}
        started = await ana("run/start", prompt="x", files=files, subscribe=True)
        stream = {"stream_id": started["stream_id"]}
        assert (await ben.refusal("stream/next", **stream)).code == "stream_not_found"
        await ben("stream/close", **stream)
        assert (await ana("stream/next", **stream))["events"]


async def test_a_file_cannot_be_had_by_its_hash():
    async with desk_of() as desk:
        ana, ben = await desk.grant("ana"), await desk.grant("ben")
        await ana.run(files={"doc": {"name": "a.txt", "text": "secret"}})
        chat = {"mob_id": (await ben.run())["mob_id"], "identity": "w"}
        answers = []
        for content in b"secret", b"never stored":
            sha256 = hashlib.sha256(content).hexdigest()
            image = {"type": "image", "media_type": "image/png", "path": f"file:{sha256}"}
            error = await ben.refusal("mob/send", content=[image], **chat)
            answers.append(str(error).replace(sha256, "").replace(sha256[:12], ""))
        assert answers[0] == answers[1]


def paths_to_a_model(shape, path=()):
    if isinstance(shape, inspect.StructType):
        for field in shape.fields:
            if field.name == "model":
                yield ".".join((*path, "model"))
            yield from paths_to_a_model(field.type, (*path, field.name))
    for part in getattr(shape, "types", ()):
        yield from paths_to_a_model(part, path)
    for inner in "item_type", "value_type", "type":
        if hasattr(shape, inner):
            yield from paths_to_a_model(getattr(shape, inner), path)


async def test_only_the_owner_chooses_a_model():
    spec = {"identity": "a", "profile": "w", "model": "dear"}
    choices = {
        "model": {"model": "dear", "prompt": "x"},
        "spec.model": {"spec": spec},
        "specs.model": {"specs": [spec]},
    }
    async with desk_of() as desk:
        operator = await desk.grant("ops", *(scope for scope in SCOPES if scope != "guest"))
        refused = []
        for name, method in all_methods().items():
            for path in paths_to_a_model(inspect.type_info(method.params)):
                mob = {"mob_id": "crew"} if method.acts_on == "mob" else {}
                assert (await operator.refusal(name, **mob, **choices[path])).code == "owner_only"
                refused.append(name)
        assert {"run/start", "mob/spawn", "mob/reconcile", "member/ask_helper"} <= {*refused}
        ana = await desk.grant("ana")
        assert (await ana.refusal("run/start", **choices["model"])).code == "owner_only"
        assert (await desk.owner.run(model="dear"))["model"] == "dear"


async def test_a_guest_cannot_choose_a_model_by_asking_an_agent():
    def script(request):
        if request.messages[-1].role == "tool":
            return json.dumps(results(request))
        definition = {"id": "mine", "profiles": {"x": profile(model=said(request))}}
        return tool_call("mob_create", definition=definition)

    async with desk_of(script) as desk:
        ana = await desk.grant("ana")
        assert "can use only" in (await ana.run("gpt-dear"))["result"]
        assert "mob_id" in (await ana.run("gpt-test"))["result"]
        assert "mob_id" in (await desk.owner.run("gpt-dear"))["result"]


async def test_an_agent_cannot_tell_a_guest_whether_anothers_run_exists():
    def script(request):
        if request.messages[-1].role == "tool":
            return json.dumps(results(request))
        return tool_call("mob_flow_status", run_id=said(request))

    steps = {"s": step(message="{{ params.prompt }}")}
    async with desk_of(script, crew=flow_team(steps, {"w": profile(tools={"mob": True})})) as desk:
        ana = await desk.grant("ana")
        other = (await desk.owner.run())["run_id"]
        unknown = (await ana.run(UNUSED))["result"]
        assert "there is no run" in unknown
        assert (await ana.run(other))["result"].replace(other, UNUSED) == unknown


async def test_only_the_owner_admits_guests_or_changes_limits():
    async with desk_of() as desk:
        await desk.grant("ana")
        admin = await desk.grant("admin", "admin_grants", "send_command")

        async def code(caller, method, principal, **params):
            error = await caller.refusal(method, mob_id="crew", principal=principal, **params)
            return error.code

        more = {"limits": {"max_tokens": None}}
        assert await code(admin, "grant/add", "new", scopes=["guest"]) == "scope_denied"
        assert await code(admin, "grant/add", "ana", scopes=["send_command"]) == "owner_only"
        assert await code(admin, "grant/limit", "ana", **more) == "owner_only"
        assert await code(desk.owner, "grant/limit", "nobody", **more) == "grant_not_found"
        for params in (
            {"scopes": ["guest", "list"]},
            {"scopes": ["guest"], "limits": {"max_hops": 1}},
            {"scopes": ["guest"], "limits": {"max_tokens": -1}},
            {"scopes": ["send_command", "live"], "limits": {"max_tokens": 1}},
        ):
            assert await code(desk.owner, "grant/add", "new", **params) == "invalid_params"


async def test_a_grant_that_the_release_stored_works_and_a_newer_one_is_refused():
    store = MemoryStore()
    old = b'{"principal":"ci","scopes":["list","send_command"],"expires_at_ms":null}'
    documents = {b"old": old, b"newer": old.replace(b"{", b'{"version":2,')}
    async with desk_of(store=store) as desk:
        await store.commit(
            [], {f"mob/crew/grant/{hashlib.sha256(t).hexdigest()}": d for t, d in documents.items()}
        )
        assert (await desk.caller("old").run())["started_by"] == "ci"
        assert (await desk.caller("newer").refusal("pack/info")).code == "store_too_new"


@on_virtual_time
async def test_expiry_ends_a_wait_at_once():
    async with desk_of() as desk:
        expiry = int(desk.runtime.setup.clock() * 1000) + 3_600_000
        given = {"principal": "ana", "scopes": ["guest"], "expires_at_ms": expiry}
        ana = desk.caller((await desk.owner("grant/add", mob_id="crew", **given))["token"])
        stream = await ana("stream/open", mob_id=(await ana.run())["mob_id"])
        client = await ana.client()
        began = asyncio.get_running_loop().time()
        with pytest.raises(MobpackError) as caught:
            while True:
                await client.call(client.rpc, asyncio.Event().wait, "stream/next", stream)
        assert caught.value.code == "unauthorized"
        assert asyncio.get_running_loop().time() - began == pytest.approx(3600, abs=20)
        assert not client.rpc.streams


def test_over_http_anothers_run_is_not_found_and_revoking_ends_a_stream(server):
    given = cli("mob", "grant", "crew", "ana", "--scope", "guest", "--limit", "max_tokens=900")
    ana = given.stdout.strip()
    assert f"Link: {server.url}/#token={ana}\n" in given.stderr
    assert "max_tokens=900 max_runs_at_once=4" in given.stderr
    own = server.rpc("run/start", ana, prompt="Hello")
    other = server.rpc("run/start", server.grant("ben", "guest"), prompt="Hello")
    server.rpc("run/wait", run_id=own["run_id"])

    def answer(verb, path, body, run_id, mob_id):
        url = path.format(**VALUES, run_id=run_id, mob_id=mob_id)
        found = server.http.request(verb, url, json=body, headers=bearer(ana))
        return found.status_code, found.text.replace(run_id, "ID").replace(mob_id, "ID")

    routes = [
        (verb, path, params_for(method, "", "") if verb == "POST" else None)
        for verb, path, method in rest.endpoints()
        if method.is_for_guests and "_id}" in path
    ]
    streams = [rest.STREAM_PATH, rest.RUN_FILE_PATH, rest.MOB_FILE_PATH]
    for route in *routes, *(("GET", path, None) for path in streams):
        unknown = answer(*route, UNUSED, UNUSED)
        assert unknown[0] == 404
        assert answer(*route, other["run_id"], other["mob_id"]) == unknown, route

    upload = server.http.post("/v1/uploads?name=a.txt", content=b"a").json()
    with pytest.raises(RpcError, match="there is no upload"):
        server.rpc("file/join", ana, name="b", upload_ids=[upload["upload_id"]])

    assert "30 of 900" in cli("mob", "usage", "crew").stdout
    assert " ana " in cli("runs").stdout
    assert (
        "max_cost_usd=0.5"
        in cli(*["mob", "limit", "crew", "ana", "--limit", "max_cost_usd=0.5"]).stdout
    )
    path = rest.STREAM_PATH.format(**own)
    with server.http.stream("GET", path, headers=bearer(ana)) as stream:
        lines = stream.iter_lines()
        assert next(lines).startswith("id: ")
        server.rpc("grant/revoke", mob_id="crew", principal="ana")
        assert ": quiet" not in list(lines)
