"""A served console whose server restarts, whose answers get lost, and which others use too."""

import json
import re
import threading

from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.console_fixtures import ROOM
from e2e.served_fixtures import operator  # noqa: F401
from e2e.sites import until
from e2e.test_console_embedded import REFUND, WITH_REFUNDS
from tests.model_server import Answer, Verbatim, chunk, last_text, sse
from tests.server.support import PACK, cli, write_pack

# ruff: noqa: F811


def test_the_page_outlasts_a_stop_and_a_kill_and_shows_the_new_facts(page, visit, operator, server):
    server.script = Answer("Half of the", hang=True)
    console = visit(operator.start(ROOM))
    console.run("Hello")
    expect(console.log).to_contain_text("Half of the")
    operator.stop()
    expect(page.get_by_text("Trying again")).to_be_visible()

    server.script = Answer("Second try", hang=True)
    operator.start(ROOM)
    expect(page.get_by_text("Trying again")).to_be_hidden()
    expect(console.status).to_have_text("Running")
    expect(console.log).not_to_contain_text("Half of the")
    until(page, lambda: len(server.requests) == 2)

    # The page is kept away until the third reply has begun, so it hears only the rest.
    is_back = threading.Event()

    def third_reply():
        yield from sse(chunk(content="The whole "))
        while not is_back.wait(0.05):
            yield from sse(chunk(content="~"))
        yield from sse(chunk("stop", content=" reply"), b"[DONE]")

    server.script = Verbatim(third_reply())
    page.route("**/rpc", lambda route: route.abort())
    operator.kill()
    operator.start(ROOM.replace("1.0.0", "2.0.0"))
    until(page, lambda: len(server.requests) == 3)
    page.unroute("**/rpc")
    expect(console.log.locator(".streaming")).to_contain_text("… ~")
    expect(console.log).not_to_contain_text("Second try")
    is_back.set()
    expect(console.status).to_have_text("Completed")
    expect(console.log.locator(".reply")).to_have_text([re.compile(r"^\s*The whole ~+ reply\s*$")])
    expect(console.alert).to_have_count(0)
    expect(page.locator(".version")).to_have_text("1.0.0")  # the run's own

    console.button("New run").click()
    expect(page.locator(".version")).to_have_text("2.0.0")
    page.get_by_label("Prompt").fill("Typed meanwhile")
    operator.stop()
    expect(page.get_by_text("Trying again")).to_be_visible()
    operator.start(ROOM.replace("1.0.0", "2.0.0"), "--model", "openai/newer")
    expect(page.get_by_role("region", name="Team")).to_contain_text("openai/newer")
    expect(page.get_by_label("Prompt")).to_have_value("Typed meanwhile")


def test_what_is_sent_again_after_a_lost_answer_is_done_once(page, visit, operator, server):
    operator.start(ROOM)
    guest = operator.server.rpc("grant/add", mob_id="room", principal="ana", scopes=["guest"])
    console = visit(operator.link(guest["token"]))
    to_lose = {"run/start": 1, "mob/send": 1}

    def lose_answers(route):
        method = route.request.post_data_json["method"]
        if not to_lose.get(method):
            return route.continue_()
        route.fetch()
        to_lose[method] -= 1
        return route.abort()

    page.route("**/rpc", lose_answers)
    console.run("One")
    expect(console.status).to_have_text("Completed")
    console.say("Two")
    box = page.get_by_role("textbox", name="Message ")
    expect(box).to_have_value("")
    console.say("Two")  # which is meant, since the first was answered
    expect(box).to_have_value("")

    to_lose["mob/send"] = 1_000
    console.say("Three")
    expect(console.log).to_contain_text("Re: Three")
    page.reload()
    to_lose.clear()
    expect(box).to_have_value("Three")
    box.press("Enter")
    expect(box).to_have_value("")
    console.say("Four")
    expect(console.log).to_contain_text("Re: Four")
    assert [last_text(body).rpartition("\n")[2] for body in server.requests] == [
        "One",
        "Two",
        "Two",
        "Three",
        "Four",
    ]
    assert len(operator.server.rpc("run/list")["runs"]) == 1


def refunding(body):
    is_asked = body["messages"][-1]["role"] == "user" and "Refund" in last_text(body)
    return Answer(calls=[("refund", {"order": 7})]) if is_asked else "Settled"


def test_others_work_appears_and_looking_changes_nothing(page, visit, operator, server, audit):
    server.script = refunding
    team = write_pack(operator.folder, WITH_REFUNDS)
    (team / "refunds.py").write_text(REFUND)
    console = visit(operator.start(WITH_REFUNDS))
    rpc = operator.server.rpc
    expect(console.runs).to_contain_text("will be listed here")
    rpc("run/start", prompt="Refund by the API")
    expect(console.runs.get_by_role("button", name="by the API")).to_contain_text("Needs approval")
    operator.server.spawn("ana", "room", profile="chair", initial_message="Refund this")
    expect(page.get_by_role("button", name="Served mob")).to_contain_text("Needs approval")
    expect(page).to_have_title(re.compile(r"^\(2\) Needs approval"))
    audit()

    options = "--allow", "python", "--json"
    started = cli(
        "run", team, "--prompt", "Refund in a terminal", *options, env=server.env, status=4
    )
    parked = json.loads(started.stdout)
    cursor = rpc("mob/status", mob_id=parked["mob_id"])["cursor"]
    console.runs.get_by_role("button", name="in a terminal").click()
    expect(page.get_by_role("form", name="Approval for refund")).to_be_visible()
    expect(console.log).to_contain_text("refund")
    assert rpc("run/get", run_id=parked["run_id"])["status"] == "parked"
    assert rpc("mob/status", mob_id=parked["mob_id"])["cursor"] == cursor

    denial = "--deny", parked["approvals"][0]["call_id"]
    cli("resume", parked["run_id"], *denial, *options, env=server.env)
    expect(console.result).to_contain_text("Settled")


def test_a_grant_sees_true_states_and_only_its_own_controls(page, visit, operator, server):
    text = PACK.replace('"File."', '"File."\ntools.python = ["refund"]').replace(
        "Write up", "Refund"
    )
    text += '[tools.refund]\nfunction = "refunds.py:refund"\napproval = true\n'
    server.script = refunding
    team = write_pack(operator.folder, text)
    (team / "refunds.py").write_text(REFUND)
    cli("run", team, "--prompt", "Left parked", "--allow", "python", env=server.env, status=4)
    operator.start(text)
    server.script = "Fine"
    done = operator.server.rpc("run/start", prompt="Finished")
    operator.server.rpc("run/wait", run_id=done["run_id"])
    server.script = Answer("Working on it", hang=True)
    operator.server.rpc("run/start", prompt="Under way")
    controls = re.compile(
        "Approve|Deny|Cancel|Delete|Rename|Spawn|Retire|Respawn|Stop|Send|Resume|New run|Edit"
    )

    for scopes in ["read_history", "subscribe_events"], ["read_history"], ["subscribe_events"], []:
        console = visit(operator.link(operator.server.grant(f"reader {scopes}", "list", *scopes)))
        for title, state, member in [
            ("Left parked", "Waits for the operator", "clerk"),
            ("Under way", "Running", "worker"),
            ("Finished", "Completed", "worker"),
        ]:
            console.runs.get_by_role("button", name=title).click()
            expect(page.locator(".title")).to_have_text(title)
            expect(console.status).to_have_text(state)
            expect(console.member(member)).to_be_visible()
            if title == "Under way":
                expect(console.member(member)).to_contain_text("Working")
                expect(console.flow).to_have_count(1 if scopes else 0)
                expect(console.step("look").filter(has_text="Not started")).to_have_count(0)
            if title == "Left parked":
                expect(console.member(member)).not_to_contain_text("Idle")
            if title == "Finished" and scopes:
                console.pick("worker")
                expect(console.log).to_contain_text("Fine")
            expect(page.get_by_role("button", name=controls)).to_have_count(0)
            expect(console.alert).to_have_count(0)
        expect(console.result).to_have_count(int("read_history" in scopes))
