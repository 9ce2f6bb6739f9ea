"""<mob-console> in other pages: a dashboard, and one that reaches the RPC table over HTTP."""

import asyncio
import json
import threading
from concurrent.futures import Future
from contextlib import contextmanager

import pytest
from aiohttp import web
from msgspec import structs
from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.console_fixtures import ROOM
from e2e.sites import plain_host
from mobpack.http import HttpClient
from mobpack.opening import open_pack
from mobpack.trust import trust_policy
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.providers.router import Endpoint, ModelRouter
from mobpack_runtime.rpc import Connection
from mobpack_runtime.runtime import Runtime
from mobpack_runtime.store.memory import MemoryStore
from mobpack_runtime.team import load_team
from tests.model_server import Answer, last_text
from tests.outside_data import ROOT

TOKEN = "a+token/of=some-kind"
PAGE = """<!doctype html><html lang="en"><title>Host</title><link rel="icon" href="data:,">
<meta name="viewport" content="width=device-width"><body style="margin: 0">
<script type="module" src="mob-console.js"></script><mob-console {}></mob-console>"""


@contextmanager
def table_over_http(site, folder, model_server, tools):
    """The real table, on CPython, as `endpoint` expects it. Gives its URL."""
    started = Future()

    async def serve():
        team = await load_team(await open_pack(folder, trust_policy()))
        team = structs.replace(team, powers=("shell", "net:logs.example.com"))
        http, stop = HttpClient(), asyncio.Event()
        model = ModelRouter(http, {"openai": Endpoint(model_server.base_url)})
        runtime = Runtime(store=MemoryStore(), model=model, tools=tools, grants=team.powers)
        connection = Connection(runtime, team)

        async def rpc(request):
            if request.headers.get("Authorization") != f"Bearer {TOKEN}":
                raise web.HTTPUnauthorized
            return web.Response(body=await connection.handle(await request.read()))

        async def index(_):
            return web.Response(text=PAGE.format('endpoint="rpc"'), content_type="text/html")

        app = web.Application()
        app.add_routes([web.get("/", index), web.post("/rpc", rpc), web.static("/", site)])
        runner = web.AppRunner(app, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        started.set_result((runner.addresses[0][1], asyncio.get_running_loop(), stop))
        await stop.wait()
        await runtime.close()
        await runner.cleanup()
        await http.close()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    port, loop, stop = started.result(30)
    yield f"http://127.0.0.1:{port}/"
    loop.call_soon_threadsafe(stop.set)
    thread.join()


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def gateway(enter, author, starter_site, server, refunds):
    async def refund(arguments, call):
        refunds.append(arguments)
        return "refunded"

    tool = Tool("refund", "Refund an order.", {"type": "object"}, refund, approval=True)
    return enter(
        table_over_http(starter_site, author.write({"mobpack.toml": ROOM}), server, [tool])
    )


def test_behind_a_gateway_there_is_no_python_key_or_pack_to_open(page, visit, gateway):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    console = visit(f"{gateway}#token={TOKEN}")
    facts = page.get_by_role("region", name="Signature and powers")
    for text in "No trusted signature", "Run shell commands", "Connect to logs.example.com":
        expect(facts).to_contain_text(text)
    assert page.url == gateway
    expect(page.locator("[type=password], [type=file], [type=radio]")).to_have_count(0)
    console.run("Hello")
    expect(console.result).to_contain_text("Hello")
    page.reload()
    expect(console.log.locator(".reply")).to_contain_text("Hello")
    assert not [url for url in asked if url.endswith((".wasm", "mobpack.js"))]
    assert TOKEN not in page.evaluate("JSON.stringify({ ...localStorage })")


def test_a_visitor_without_the_token_is_asked_for_it(page, visit, gateway, audit):
    console = visit(gateway)
    page.get_by_label("Access token").fill("wröng")
    console.button("Connect").click()
    expect(console.alert).to_contain_text("did not accept")
    audit()
    page.get_by_label("Access token").fill(f" {TOKEN} ")
    console.button("Connect").click()
    expect(console.button("Run")).to_be_visible()
    page.goto(f"{gateway}#token=stale")  # the same document
    expect(console.alert).to_contain_text("did not accept")
    assert page.url == gateway


def test_each_approval_is_decided_alone(page, visit, gateway, server, refunds, audit):
    calls = [("refund", {"order": 9007199254740993}), ("refund", {"order": 2})]
    server.script = [Answer(calls=calls), "Settled"]
    console = visit(f"{gateway}#token={TOKEN}")
    console.run("Refund both")
    asks = page.get_by_role("form", name="Approval for refund")
    expect(asks).to_contain_text(["9007199254740993", '"order": 2'])
    expect(console.status).to_have_text("Needs approval")
    expect(console.member("chair")).to_contain_text("Needs approval")
    audit()
    asks.last.get_by_role("button", name="Approve").dblclick()
    expect(asks).to_have_count(1)
    page.reload()
    asks.get_by_label("Reason").fill("Too large")
    asks.get_by_role("button", name="Deny").click()
    expect(console.result).to_contain_text("Settled")
    assert refunds == [{"order": 2}]
    assert "Too large" in json.dumps(server.requests[1])


def test_a_lost_connection_is_made_again_and_nothing_is_missed(page, visit, gateway, server):
    release = threading.Event()
    server.script = lambda _: release.wait(60) and "Said meanwhile"
    console = visit(f"{gateway}#token={TOKEN}")
    console.run("Hello")
    expect(console.member("chair")).to_contain_text("Working")
    page.route("**/rpc", lambda route: route.abort())
    release.set()
    expect(page.get_by_text("Cannot reach the gateway")).to_be_visible()
    page.unroute("**/rpc")
    expect(console.result).to_contain_text("Said meanwhile")
    expect(console.log.locator(".reply")).to_have_text(["Said meanwhile"])
    expect(page.get_by_text("Cannot reach the gateway")).to_be_hidden()


def test_a_member_on_another_machine_shows_its_host(page, visit, gateway):
    def placed(route):
        if route.request.post_data_json["method"] != "mob/members":
            return route.continue_()
        answer = route.fetch().json()
        answer["result"]["members"][1]["host"] = "gpu-box"
        return route.fulfill(json=answer)

    page.route("**/rpc", placed)
    console = visit(f"{gateway}#token={TOKEN}")
    console.run("Hello")
    expect(console.member("scribe")).to_contain_text("on gpu-box")
    page.unroute_all(behavior="ignoreErrors")


def test_the_element_alone_starts_the_sites_team(page, visit, starter_url):
    plain = PAGE.format("")
    page.route("**/plain.html", lambda route: route.fulfill(body=plain, content_type="text/html"))
    console = visit(f"{starter_url}plain.html")
    console.rehearse()
    expect(console.result).to_contain_text("no model ran")


def test_with_fixed_model_the_host_pages_model_answers(page, visit, bare_url):
    console = visit(bare_url)
    page.evaluate("""async () => {
      const [{ loadMob }] = await Promise.all([import("./mobpack.js"), import("./mob-console.js")]);
      const element = document.body.appendChild(document.createElement("mob-console"));
      element.toggleAttribute("fixed-model");
      element.mob = loadMob({ model: ({ role }) => `From the page, as ${role}` });
    }""")
    expect(console.button("Run")).to_be_visible()
    expect(page.get_by_text("Run it with")).to_be_hidden()
    console.run()
    expect(console.result).to_contain_text("From the page, as lead")


def test_the_copilot_reads_and_marks_its_dashboard(page, visit, enter, author, server, audit):
    example = ROOT / "examples" / "dashboard-copilot"
    site = author.site(example / "team", "--template", example / "page")
    look = Answer(calls=[("read_dashboard", {})])
    checkout = {"service": "checkout"}
    mark = Answer(calls=[("highlight_service", checkout), ("read_history", checkout)])
    server.script = [look, mark, "**Checkout** got worse.", look, "All is calm there."]
    console = visit(enter(plain_host(site)))
    console.use(server)
    page.get_by_label("Question").fill("Which service got worse?")
    console.button("Run").click()
    expect(console.log).to_contain_text("Checkout got worse.")
    expect(page.locator("tr.marked")).to_contain_text("checkout")
    seen = json.loads(last_text(server.requests[1]))
    assert seen["region"] == "eu-west" and seen["services"][2]["errorPercent"] == 3.1
    assert json.loads(last_text(server.requests[2]))[-2:] == [3, 3.1]
    audit()

    page.get_by_label("Region").select_option("us-east")
    console.say("And here?")
    expect(console.log).to_contain_text("All is calm there.")
    assert json.loads(last_text(server.requests[4]))["region"] == "us-east"
