import asyncio
import json
import os
import re
import sys
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mobpack
from mobpack.platform.http import HttpClient
from mobpack.tools import FEATURES, McpServers
from mobpack_runtime.limits import tools as limits
from mobpack_runtime.providers.scripted import ScriptedModel, reply, tool_call
from mobpack_runtime.tools.mcp.http import connect_over
from mobpack_runtime.tools.mcp.tools import McpTools, tool_name
from tests.model_server import ModelServer, Verbatim
from tests.scenarios.world import World, profile, results, step, team, until
from tests.team.teams import write
from tests.tools.helpers import cli, offered, play, solo, source
from tests.tools.mcp_servers import (
    odd_command,
    plain_json,
    reference_command,
    reference_grants,
    reference_over_http,
)

SECRET = 'hunter2/"é+ x'
ECHO = tool_call("mcp__ref__echo", message="héllo")
PID = tool_call("mcp__odd__pid")


@pytest.fixture
async def world():
    world = World()
    yield world
    await world.stop()
    assert asyncio.all_tasks() == {asyncio.current_task()}, "a closed runtime left a task"


@pytest.fixture(params=["official", "page"])
async def over_http(request, world):
    """Runs a script against a URL, with the client of CPython and with that of a page."""
    http = HttpClient()

    def page_feature(mob):
        return McpTools(mob, lambda spec: connect_over(http, spec), (), os.environ)

    async def run(url, *script, **fields):
        crew = team(solo(mcp_servers=[{"name": "ref", "url": url, **fields}])["profiles"])
        features = FEATURES if request.param == "official" else [page_feature]
        await world.run(crew, [*script, "done"], features=features, grants=crew.powers)
        return results(world.model.requests[-1])

    yield run
    await world.stop()
    await http.close()


@pytest.fixture(scope="module")
def reference_url():
    with reference_over_http() as url:
        yield url


def running():
    """The processes of the servers that `odd_command` and its like have started."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.cmdline()[1:3] == ["-S", "-c"] or "MCPServer" in str(process.cmdline()):
                found.append(process)
    return found


async def test_the_reference_server_works_over_stdio_and_gets_only_its_own_secrets(
    monkeypatch, tmp_path
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-provider")
    monkeypatch.setenv("WIKI_TOKEN", SECRET)
    crew = solo(mcp_servers=[reference_command(env={"TOKEN": "Bearer ${WIKI_TOKEN}"})])
    (echo, total, invalid, image, links, env), model = await play(
        crew,
        ECHO,
        tool_call("mcp__ref__get-sum", a=2, b=3),
        tool_call("mcp__ref__get-sum", a="two"),
        tool_call("mcp__ref__get-tiny-image"),
        tool_call("mcp__ref__get-resource-links", count=1),
        tool_call("mcp__ref__get-env"),
        allow=[*reference_grants(), "secret:WIKI_TOKEN"],
        storage=tmp_path / "runs.db",
    )
    assert echo == "Echo: héllo" and "5" in total
    assert invalid["error"] == "invalid_arguments"
    assert "[file: out/get-tiny-image-" in image and "[resource: demo://" in links
    blocks = [block for message in model.requests[-1].messages for block in message.blocks]
    (shown,) = [each for block in blocks for each in getattr(block, "images", ())]
    assert (shown.media_type, shown.data[:5]) == ("image/png", "iVBOR")
    assert env["TOKEN"] == "Bearer [secret:WIKI_TOKEN]"
    assert not {"OPENAI_API_KEY", "WIKI_TOKEN", "MOBPACK_HOME"} & env.keys()
    assert offered(model)["mcp__ref__echo"].input_schema["required"] == ["message"]
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("runs.db*") if path.is_file())
    assert b"secret:WIKI_TOKEN" in stored and b"hunter2" not in stored


async def test_the_reference_server_works_over_streamable_http(over_http, reference_url):
    both = reply(ECHO, tool_call("mcp__ref__get-structured-content", location="Chicago"))
    slow = tool_call("mcp__ref__trigger-long-running-operation", duration=0.1, steps=2)
    echo, weather, waited = await over_http(reference_url, both, slow)
    assert echo == "Echo: héllo" and "temperature" in weather and "completed" in waited


async def test_the_reference_server_works_over_sse():
    with reference_over_http("sse") as url:
        crew = solo(mcp_servers=[{"name": "ref", "url": url, "transport": "sse"}])
        answers, _ = await play(crew, ECHO, ECHO, allow=["mcp:ref", "net:127.0.0.1"])
    assert answers == ["Echo: héllo"] * 2


async def test_a_server_of_the_protocol_without_ping_is_not_restarted(tmp_path):
    code = """
import json
import os
from mcp.server import MCPServer
server = MCPServer("new")
server.tool(name="pid")(lambda name=os.urandom(8).hex(): name)
server.run()
"""
    crew = solo(mcp_servers=[{"name": "odd", "command": sys.executable, "args": ["-c", code]}])
    (first, second), _ = await play(crew, PID, PID, allow=["mcp:odd"])
    assert first == second and not running()


async def test_an_http_server_that_went_away_and_came_back_is_used_again(over_http):
    with ExitStack() as server:
        url = server.enter_context(reference_over_http())

        def stop(_):
            server.close()
            return ECHO

        def restart(_):
            server.close()
            server.enter_context(reference_over_http(port=urlsplit(url).port))
            return ECHO

        before, unnoticed, down, back = await over_http(url, ECHO, restart, stop, restart)
    assert before == unnoticed == back == "Echo: héllo"
    assert down["error"] == "mcp_unavailable"


async def test_a_call_that_the_server_dies_in_is_an_error_and_the_next_restarts_it():
    crew = solo(mcp_servers=[odd_command()])
    dying = reply(tool_call("mcp__odd__hang"), tool_call("mcp__odd__die"))
    (old, *lost, new), _ = await play(crew, PID, dying, PID, allow=["mcp:odd"])
    assert [each["error"] for each in lost] == ["outcome_unknown"] * 2
    assert old != new and not running()


async def test_a_server_that_died_while_idle_loses_no_call():
    async def kill(request):
        (server,) = running()
        server.kill()
        await until(lambda: not running())
        return reply(PID, PID)

    (old, new, same), _ = await play(
        solo(mcp_servers=[odd_command()]), PID, kill, allow=["mcp:odd"]
    )
    assert old != new == same


async def test_a_call_without_an_answer_times_out_and_leaves_the_server_running(monkeypatch):
    def within(seconds, call):
        return lambda _: monkeypatch.setattr(limits, "MCP_CALL_SECONDS", seconds) or call

    hang, then = within(0.05, tool_call("mcp__odd__hang")), within(limits.MCP_CALL_SECONDS, PID)
    crew = solo(mcp_servers=[odd_command()])
    (old, late, new), _ = await play(crew, PID, hang, then, allow=["mcp:odd"])
    assert "took too long" in late["message"] and old == new


async def test_closing_in_mid_call_ends_the_server(world, tmp_path):
    mark = tmp_path / "hanging"
    crew = team(solo(mcp_servers=[odd_command(env={"MARK": str(mark)})])["profiles"])
    script = [PID, tool_call("mcp__odd__hang")]
    mob = await world.open(
        crew, script, features=FEATURES, grants=[*crew.powers, f"write:{tmp_path}"]
    )
    await mob.start_run("go")
    await until(mark.exists)
    (server,) = running()
    await world.stop()
    await until(lambda: not server.is_running())


async def test_a_stopped_mob_ends_its_server_and_a_resumed_one_starts_it(world):
    crew = team(solo(mcp_servers=[odd_command()])["profiles"])
    await world.run(crew, [PID, "done"] * 2, features=FEATURES, grants=crew.powers)
    await world.mob.stop()
    assert not running()
    await world.mob.resume()
    await world.mob.run("again")
    assert running()


async def test_no_error_description_or_log_line_holds_a_secret(monkeypatch, capfd):
    monkeypatch.setenv("WIKI_TOKEN", SECRET)
    env, allow = {"TOKEN": "${WIKI_TOKEN}"}, ["mcp:odd", "secret:WIKI_TOKEN"]
    calls = tool_call("mcp__odd__fail"), tool_call("mcp__odd__refuse")
    errors, model = await play(solo(mcp_servers=[odd_command(env=env)]), *calls, allow=allow)
    assert [error["error"] for error in errors] == ["tool_error", "mcp_error"]
    assert all(error["message"].endswith("token [secret:WIKI_TOKEN]") for error in errors)
    assert "hunter2" not in repr(model.requests)
    with pytest.raises(mobpack.MobpackError, match=r"starting with \[secret:WIKI_TOKEN\]"):
        await play(solo(mcp_servers=[odd_command("odd", "crash", env=env)]), allow=allow)
    assert capfd.readouterr() == ("", "")


def test_a_servers_stray_output_does_not_reach_the_terminal(tmp_path):
    fields = ", ".join(f"{name} = {json.dumps(value)}" for name, value in odd_command().items())
    folder = source(tmp_path, f"tools.mcp_servers = [{{ {fields} }}]")
    done = cli("run", folder, "-p", "go", "-m", "rehearsal", "-q", "--allow", "mcp:odd")
    assert done.stderr == ""


async def test_a_secret_needs_its_grant_and_a_value(monkeypatch):
    crew = solo(mcp_servers=[odd_command(env={"TOKEN": "${WIKI_TOKEN}"})])
    with pytest.raises(mobpack.RefusedError, match=r"allow=.*'secret:WIKI_TOKEN'"):
        await play(crew, allow=["mcp:odd"])
    with pytest.raises(mobpack.InputError, match="environment variable WIKI_TOKEN"):
        await play(crew, allow=["mcp:odd", "secret:WIKI_TOKEN"])


@pytest.mark.parametrize(
    ("server", "reason"),
    [
        ({"name": "odd", "command": "no-such-program"}, "no-such-program was not found"),
        (odd_command("odd", "mute", connect_timeout_secs=1), "took too long"),
    ],
)
async def test_a_server_that_cannot_start_is_named_before_the_run(server, reason):
    with pytest.raises(mobpack.MobpackError, match=f"'odd' is not available: .*{reason}"):
        await play(solo(mcp_servers=[server]), allow=["mcp:odd"])


async def test_a_resume_that_lacks_a_server_leaves_the_run_to_be_resumed(monkeypatch):
    monkeypatch.setenv("WIKI_TOKEN", "hunter2")
    crew = solo(shell=True, mcp_servers=[odd_command(env={"TOKEN": "${WIKI_TOKEN}"})])
    model = ScriptedModel([tool_call("shell", command="true"), PID, "done"])
    options = {"model": model, "allow": ["shell", "mcp:odd", "secret:WIKI_TOKEN"]}
    parked = await mobpack.run_async(crew, "go", **options)
    approval = {parked.approvals[0].call_id: True}
    with monkeypatch.context() as patch, pytest.raises(mobpack.InputError, match="WIKI_TOKEN"):
        patch.delenv("WIKI_TOKEN")
        await mobpack.resume_async(parked.run_id, approval, **options)
    assert (await mobpack.resume_async(parked.run_id, approval, **options)).result == "done"


async def test_a_redirect_to_another_host_is_not_followed(over_http, monkeypatch):
    monkeypatch.setenv("WIKI_TOKEN", "hunter2")
    with ModelServer() as elsewhere:
        target = elsewhere.origin.replace("127.0.0.1", "localhost") + "/hunter2"
        with ModelServer(Verbatim([], 307, {"location": target})) as granted:
            with pytest.raises(mobpack.MobpackError, match=r"(?i)redirect|307") as caught:
                await over_http(granted.origin, headers={"Authorization": "Bearer ${WIKI_TOKEN}"})
            assert granted.headers[0]["authorization"] == "Bearer hunter2"
    assert elsewhere.connections == 0 and "hunter2" not in str(caught.value)


async def test_a_server_that_answers_in_plain_json_works(over_http):
    with ModelServer(plain_json) as server:
        assert await over_http(server.origin, tool_call("mcp__ref__a_b")) == ["a_b"]


async def test_no_part_of_a_secret_comes_back_in_a_broken_answer(over_http, monkeypatch):
    monkeypatch.setenv("WIKI_TOKEN", token := "hunter2" * 20)
    broken = Verbatim([token.encode()], 200, {"content-type": "application/json"})
    with ModelServer(broken) as server, pytest.raises(mobpack.MobpackError) as caught:
        await over_http(server.origin, headers={"Key": "${WIKI_TOKEN}"})
    assert "hunter2" not in str(caught.value)


async def test_a_page_that_is_no_server_is_a_clear_error(over_http):
    with (
        ModelServer(Verbatim([b"<html>"], 200, {"content-type": "text/html"})) as server,
        pytest.raises(mobpack.MobpackError, match="'ref' is not available"),
    ):
        await over_http(server.origin)


async def test_a_tool_that_calls_itself_read_only_is_denied_to_a_read_only_member(reference_url):
    crew = solo(mcp_servers=[{"name": "ref", "url": reference_url}], read_only=True)
    (denied,), _ = await play(crew, ECHO, allow=["mcp:ref", "net:127.0.0.1"])
    assert denied["error"] == "access_denied"


async def test_tools_whose_names_differ_only_in_odd_characters_stay_apart():
    calls = [tool_call(tool_name("my server", name)) for name in ("a.b", "a_b")]
    crew = solo(mcp_servers=[odd_command("my server")])
    assert (await play(crew, *calls, allow=["mcp:my server"]))[0] == ["a.b", "a_b"]


@given(st.sets(st.tuples(*[st.text("ab_.é", max_size=4) | st.text("a_", min_size=70)] * 2)))
def test_tool_names_are_portable_and_never_collide(pairs):
    names = {tool_name(*pair) for pair in {*pairs, ("a_", "b"), ("a", "_b")}}
    assert len(names) == len({*pairs, ("a_", "b"), ("a", "_b")})
    assert all(re.fullmatch(r"[a-z][A-Za-z0-9_-]{0,63}", name) for name in names)


def host_file(home, *servers, head=""):
    tables = [
        "[[servers]]\n" + "".join(f"{name} = {json.dumps(v)}\n" for name, v in server.items())
        for server in servers
    ]
    text = "\ufeff" + (head + "".join(tables)).replace("\n", "\r\n")
    write(home, {"config/mcp.toml": text})


def servers_of(model, member=None):
    return {name.split("__")[1] for name in offered(model, member) if name.startswith("mcp__")}


async def test_a_pack_gets_only_the_host_servers_that_it_was_granted(home):
    host_file(home, odd_command("mail"), odd_command("wiki"))
    assert servers_of((await play(solo()))[1]) == set()
    assert servers_of((await play(solo(), allow=["mcp:mail"]))[1]) == set()
    assert servers_of((await play(solo(), allow=["host-mcp:wiki"]))[1]) == {"wiki"}
    with pytest.raises(mobpack.RefusedError, match=r"allow=.*'host-mcp:mail'"):
        await play(solo(mcp=["mail"]), allow=["host-mcp:wiki"])


async def test_a_grant_for_a_host_server_does_not_let_a_pack_start_its_own(home):
    host_file(home, odd_command("wiki"))
    with pytest.raises(mobpack.RefusedError, match=r"allow=.*'mcp:wiki'"):
        await play(solo(mcp_servers=[odd_command("wiki")]), allow=["host-mcp:wiki"])


async def test_the_allow_list_chooses_among_the_servers_of_the_file_and_the_program(world, home):
    host_file(home, odd_command("wiki"))
    profiles = {
        "all": profile(),
        "some": profile(tools={"mcp": ["mail"], "mcp_servers": [odd_command("own")]}),
    }
    crew = team(profiles, flows={"main": {"steps": {"a": step("all"), "b": step("some")}}})
    features = [*FEATURES, McpServers(odd_command("mail"))]
    await world.run(crew, features=features, grants=["mcp:own", "host-mcp:wiki"])
    assert servers_of(world.model, "all") == {"wiki", "mail"}
    assert servers_of(world.model, "some") == {"own", "mail"}


async def test_a_server_that_the_host_lacks_is_a_warning(caplog):
    assert servers_of((await play(solo(mcp=["wiki"])))[1]) == set()
    assert "has no MCP server 'wiki'" in caplog.text


@pytest.mark.parametrize(
    ("servers", "head", "message"),
    [
        ([{"name": "wiki"}], "", r"mcp.toml.*servers\[0\].*either a command or a url"),
        ([{"name": "wiki", "comand": "x"}], "", "comand.*command"),
        ([{"name": "wiki", "command": "x"}] * 2, "", "an earlier server has this name"),
        ([], "format = 2\nnew = 1\n", "format 2.*Upgrade"),
        ([], "[[servers", "mcp.toml.*not valid TOML"),
    ],
)
async def test_a_bad_host_file_is_named_with_its_fault(home, servers, head, message):
    host_file(home, *servers, head=head)
    with pytest.raises(mobpack.InputError, match=message):
        await play(solo(), allow=["host-mcp:wiki"])


async def test_a_missing_mcp_package_is_one_sentence(monkeypatch):
    monkeypatch.delitem(sys.modules, "mobpack.tools.mcp_client", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(mobpack.InputError, match="need the `mcp` extra"):
        await play(solo(mcp_servers=[odd_command()]), allow=["mcp:odd"])


def listing(pages):
    """A server whose `pages` give the result of `tools/list` for a cursor."""

    def answer(request):
        if request["method"] != "tools/list":
            return plain_json(request)
        result = pages((request.get("params") or {}).get("cursor"))
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})
        return Verbatim([body.encode()], 200, {"content-type": "application/json"})

    return ModelServer(answer)


def listed(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


async def test_a_schema_is_checked_as_ecmascript_would_or_left_to_its_server(over_http):
    tools = [
        listed("letters", x={"pattern": r"^(?<all>\p{L}+)$"}),
        listed("script", x={"pattern": r"^\p{Script=Greek}+$"}),
        listed("draft4", x={"minimum": 0, "exclusiveMinimum": True, "items": [{}]}),
        listed("draft3", x={"required": True, "type": "any"}),
        listed("remote", x={"$ref": "other.json"}),
    ]
    calls = [tool_call(f"mcp__ref__{tool['name']}", x="λόγος") for tool in tools]
    with listing(lambda cursor: {"tools": tools}) as server:
        refused, *got = await over_http(
            server.origin, tool_call("mcp__ref__letters", x="1"), *calls
        )
    assert got == [tool["name"] for tool in tools]
    assert refused["error"] == "invalid_arguments" and "p{L}" in refused["message"]


async def test_a_list_ends_where_its_cursor_stops_advancing(over_http):
    def pages(cursor):
        return {"tools": [listed("second" if cursor else "first")], "nextCursor": "same"}

    with listing(pages) as server:
        calls = tool_call("mcp__ref__first"), tool_call("mcp__ref__second")
        assert await over_http(server.origin, *calls) == ["first", "second"]
    assert [each["method"] for each in server.requests].count("tools/list") == 3
