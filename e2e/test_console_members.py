"""Members that are stopped, retired and spawned from the console."""

from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.console_fixtures import ROOM
from e2e.served_fixtures import operator  # noqa: F401
from tests.model_server import Answer, last_text
from tests.server.support import PACK

# ruff: noqa: F811


def chairing(body):
    said = last_text(body)
    if body["messages"][-1]["role"] == "tool":
        return "It takes ~5 to ~10 minutes, ~~not hours~~."
    if said.endswith("Ask the guest"):
        return Answer(calls=[("send_message", {"peer_id": "guest", "body": "Any news?"})])
    if said.endswith("Look around"):
        return Answer(calls=[("peers", {})])
    return "No news" if said.endswith("Any news?") else "Ready"


def test_a_member_is_spawned_written_to_retired_and_replaced(page, visit, operator, server):
    def spawn(name):
        console.button("Spawn").click()
        console.dialog.get_by_label("Role").select_option("scribe")
        console.dialog.get_by_label("Name").fill(name)
        console.dialog.get_by_role("button", name="Spawn").click()
        expect(page.locator(".transcript .who h2")).to_have_text(name)

    server.script = chairing
    console = visit(operator.start(ROOM))
    console.run("Hello")
    expect(console.status).to_have_text("Completed")
    spawn("guest")
    replies = console.log.locator(".reply")
    expect(replies).to_have_text(["Ready"])
    console.pick("chair")
    console.say("Ask the guest")
    expect(replies.last).to_have_text("It takes ~5 to ~10 minutes, not hours.")
    expect(replies.last.locator("del")).to_have_text(["not hours"])
    console.pick("guest")
    expect(replies).to_have_text(["Ready", "No news"])

    console.say("Look around")
    expect(replies).to_have_count(3)
    whole = console.log.inner_text()
    console.button("Retire").click()
    console.dialog.get_by_role("button", name="Retire").click()
    expect(console.member("guest")).to_contain_text("Retired")
    page.reload()
    console.pick("guest")
    expect(console.log.locator(".call")).to_contain_text("peers")
    expect(console.log).to_have_text(whole, use_inner_text=True)

    spawn("guest")
    expect(replies).to_have_text(["Ready"])
    expect(console.log.locator(".call")).to_have_count(0)


def test_stopping_a_member_that_a_run_needs_is_explained_and_retried(page, visit, operator, server):
    for team, effect in (PACK, "working on the step look"), (ROOM, "answering this run"):
        server.script = Answer("Thinking", hang=True)
        page.goto("about:blank")
        console = visit(operator.start(team))
        console.run("Hello")
        expect(console.log).to_contain_text("Thinking")
        console.button("Stop this turn").click()
        expect(console.dialog).to_contain_text(effect)
        expect(console.status).to_have_text("Running")
        console.dialog.get_by_role("button", name="Stop").click()
        expect(console.status).to_have_text("Failed")
        expect(console.alert).to_contain_text("was stopped")
        server.script = "Done"
        console.button("Retry").click()
        console.dialog.get_by_role("button", name="Retry").click()
        expect(console.status).to_have_text("Completed")
