"""Two guests and their operator, each in a browser of their own."""

import re

from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.console_fixtures import TOKEN
from e2e.consoles import Console
from tests.model_server import Answer, last_text
from tests.server.support import cli

REFUND = """
def refund(order: int, note: str) -> str:
    "Refund an order."
    return "refunded"
"""
SHOP = """
[mobpack]
name = "shop"
version = "1.0.0"

[input_schema]
type = "object"
required = ["prompt"]
properties.prompt = { type = "string", title = "Prompt" }
properties.receipt = { type = "string", format = "file", title = "Receipt" }

[profiles.clerk]
model = "openai/test"
instructions = "Settle claims."
tools = { files = true, ask = true, python = ["refund"] }

[tools.refund]
function = "refunds.py:refund"
approval = true
"""
CLAIM = [
    Answer(calls=[("ask_user", {"question": "Which order?"})]),
    Answer(calls=[("refund", {"order": 7, "note": "[a](b) <i>c</i>\u202e\r"})]),
    Answer(calls=[("write_file", {"path": "out/note.txt", "content": "Refunded"})]),
    "Settled.",
]


def test_each_guest_does_a_whole_job_and_sees_nothing_of_the_others(
    browser, enter, author, serve, server
):
    url = serve(author.write({"mobpack.toml": SHOP, "refunds.py": REFUND}))
    errors = []

    def visit(link):
        page = enter(browser.new_context()).new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.goto(link)
        return Console(page)

    def operate(*words):
        return cli("mob", words[0], "shop", *words[1:])

    def guest(name, *options):
        said = operate("grant", name, "--scope", "guest", *options).stderr
        return visit(said.partition("Link: ")[2].split()[0])

    ana = guest("ana")
    ben = guest("ben", "--limit", "max_tokens=10")
    server.script = list(CLAIM)
    receipt = {"name": "receipt.txt", "mimeType": "text/plain", "buffer": b"Order 7"}
    ana.page.get_by_role("group", name="Receipt").locator("input").set_input_files(receipt)
    ana.run("My kettle leaks")
    ana.page.get_by_role("textbox", name="Answer").fill("7")
    ana.button("Send answer").click()
    approval = ana.page.get_by_role("form", name="Approval for refund")
    expect(approval).to_contain_text("waits for whoever runs the server")
    expect(approval.get_by_role("button", name="Approve")).to_have_count(0)
    expect(approval.get_by_role("term")).to_have_text(["order", "note"])
    expect(approval.get_by_role("definition")).to_have_text(["7", r"[a](b) <i>c</i>\u{202e}\u{d}"])
    expect(ana.page).to_have_title(re.compile(r"^\(1\) Waits for the operator"))

    owner = visit(f"{url}#token={TOKEN}")
    owner.runs.get_by_role("button", name="My kettle leaks").click()
    expect(owner.page.get_by_text("Started by ana")).to_be_visible()
    owner.button("Approve").click()
    expect(ana.status).to_have_text("Completed")
    assert ana.download("Download note.txt") == ("note.txt", "Refunded")
    server.script = lambda body: f"Re: {last_text(body)}"
    ana.say("Thank you")
    expect(ana.log).to_contain_text("Re: Thank you")
    opening = re.compile(r"^\s*My kettle leaks\s*Sent with receipt.txt\s*$")
    expect(ana.log.locator(".heard").first).to_have_text(opening)
    expect(ana.log).not_to_contain_text("read_file")

    ben.page.goto(ana.page.url)
    ben.page.reload()
    expect(ben.runs).to_contain_text("will be listed here")
    expect(ben.page.locator("mob-console")).not_to_contain_text("kettle")
    expect(ben.button("Served mob")).to_have_count(0)
    server.script = [Answer(calls=[("list_files", {})]), "Nothing here."]
    ben.run("What is there?")
    expect(ben.status).to_have_text("Failed")
    ben.button("Retry").click()
    expect(ben.dialog).to_be_visible()
    expect(ben.dialog.get_by_role("spinbutton")).to_have_count(0)
    operate("limit", "ben", "--limit", "max_tokens=1000")
    ben.dialog.get_by_role("button", name="Retry").click()
    expect(ben.log).to_contain_text("Nothing here.")
    assert "receipt" not in str(server.requests[-1]["messages"])

    ana.button("Delete run").click()
    ana.dialog.get_by_role("button", name="Delete").click()
    expect(ana.runs).to_contain_text("will be listed here")
    assert "75 of 2,000,000" in operate("usage").stdout
    operate("revoke", "ben")
    expect(ben.page.get_by_label("Token")).to_be_visible()
    assert errors == []
