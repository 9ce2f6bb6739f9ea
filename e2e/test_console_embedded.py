"""<mob-console> in other pages: a gateway's, a dashboard, and a bare one."""

import json
import threading

import pytest
from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.console_fixtures import ROOM, TOKEN
from e2e.sites import plain_host, until
from tests.cli.commands import background, mobpack
from tests.hosts.brokers import broker
from tests.model_server import Answer, ModelServer, last_text
from tests.outside_data import ROOT

PAGE = """<!doctype html><link rel="icon" href="data:,">
<script type="module" src="mob-console.js"></script><mob-console></mob-console>"""

WITH_REFUNDS = (
    ROOM.replace('"You chair."', '"You chair."\ntools.python = ["refund"]')
    + """
[tools.refund]
function = "refunds.py:refund"
approval = true
"""
)
REFUND = '''
def refund(order: int) -> str:
    """Refund an order."""
    return f"refunded {order}"
'''


@pytest.fixture
def gateway(author, serve):
    return serve(author.write({"mobpack.toml": WITH_REFUNDS, "refunds.py": REFUND}))


def test_behind_a_gateway_there_is_no_python_key_or_pack_to_open(page, visit, gateway):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    console = visit(f"{gateway}#token={TOKEN}")
    facts = page.get_by_role("region", name="Signature and powers")
    for text in "No trusted signature", "Run its own Python code":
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
    held = []

    def hold_listings(route):
        is_listing = route.request.post_data_json["method"] == "run/list"
        return held.append(route) if is_listing else route.continue_()

    page.route("**/rpc", hold_listings)
    console.button("Connect").click()
    expect(console.start).to_be_visible()
    until(page, lambda: held)
    page.goto(f"{gateway}#token=stale")  # the same document
    expect(console.alert).to_contain_text("did not accept")
    with page.expect_event("requestfinished"):
        held[0].continue_()  # the good token's answer comes late
    page.evaluate("new Promise((done) => requestIdleCallback(() => done()))")
    expect(console.alert).to_contain_text("did not accept")
    assert page.url == gateway


def test_each_approval_is_decided_alone(page, visit, gateway, server, audit):
    calls = [("refund", {"order": 9007199254740993}), ("refund", {"order": 2})]
    server.script = [Answer(calls=calls), "Settled"]
    console = visit(f"{gateway}#token={TOKEN}")
    console.run("Refund both")
    asks = page.get_by_role("form", name="Approval for refund")
    expect(asks.get_by_role("definition")).to_have_text(["9007199254740993", "2"])
    expect(console.status).to_have_text("Needs approval")
    expect(console.member("chair")).to_contain_text("Needs approval")
    audit()
    asks.last.get_by_role("button", name="Approve").dblclick()
    expect(asks).to_have_count(1)
    page.reload()
    asks.get_by_label("Reason").fill("Too large")
    asks.get_by_role("button", name="Deny").click()
    expect(console.result).to_contain_text("Settled")
    denied, approved = (message["content"] for message in server.requests[1]["messages"][-2:])
    assert "Too large" in denied and "refunded" not in denied
    assert "refunded 2" in approved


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


def test_a_member_of_the_served_mob_shows_its_host_and_answers_from_there(
    page, visit, gateway, enter, tmp_path
):
    there, descriptor = enter(ModelServer("From afar")), tmp_path / "host.json"
    options = "--descriptor-out", descriptor, "--trust-policy", "permissive", "--allow", "python"
    env = there.env | {"MOBPACK_HOME": str(tmp_path / "host")}
    with background("host", "--nats", enter(broker(tmp_path)), *options, env=env) as host:
        try:
            assert "is ready" in host.stderr.readline()
            host_id = mobpack("hosts", "bind", descriptor).stdout.strip()
            console = visit(f"{gateway}#token={TOKEN}")
            page.get_by_role("button", name="Served mob").click()
            mobpack("mob", "spawn", "room", "far", "--profile", "scribe", "--placement", host_id)
            expect(console.member("far")).to_contain_text(f"on {host_id}")
            console.pick("far")
            console.say("Where are you?")
            expect(console.log).to_contain_text("Where are you? From afar")
        finally:
            host.kill()


def test_the_element_alone_starts_the_sites_team(page, visit, starter_url):
    page.route("**/plain.html", lambda route: route.fulfill(body=PAGE, content_type="text/html"))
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
    console.start.click()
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
