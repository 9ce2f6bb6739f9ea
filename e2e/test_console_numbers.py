"""Integers beyond 2^53, such as ids, keep every digit on their way through a page."""

import json

import pytest
from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.console_fixtures import TOKEN
from e2e.sites import load_mob
from tests.model_server import last_text

ID = 1234567890123456789

ORDERS = f"""
[mobpack]
name = "orders"
version = "1.0.0"

[input_schema]
type = "object"
properties.order = {{ type = "integer", minimum = 1 }}
properties.amount = {{ type = "number" }}
properties.filter = {{ type = "object" }}
properties.anything = {{}}
properties.release = {{}}
properties.version = {{ type = "string" }}
properties.shop = {{ enum = [{ID + 1}, {ID + 2}] }}
properties.account = {{ type = "integer", default = {ID + 3} }}

[profiles.clerk]
model = "openai/test"
instructions = "Echo."

[flows.main.steps.look]
role = "clerk"
message = "{{{{ params }}}}"
schema = {{ type = "object" }}
"""


@pytest.fixture(scope="module")
def orders_pack(author):
    return author.pack(ORDERS)


@pytest.mark.parametrize("where", ["site", "gateway"])
def test_an_id_is_the_same_in_the_form_the_transcript_and_the_result(
    where, page, visit, starter_url, orders_pack, serve, author, server
):
    server.script = {"order": ID, "lines": [-ID, 10**30 + 1, 0.5]}
    if where == "site":
        console = visit(starter_url)
        console.open_pack(orders_pack, "orders")
        console.use(server)
    else:
        console = visit(f"{serve(author.write({'mobpack.toml': ORDERS}))}#token={TOKEN}")
    page.get_by_label("Order").fill(str(ID))
    page.get_by_label("Amount").fill(f"-{ID}.0")
    page.get_by_label("Filter").fill(f'{{"ids": [{ID}, {10**30 + 1}], "note": "{ID}"}}')
    page.get_by_label("Anything").fill(str(ID))
    page.get_by_label("Release").fill("3.10")
    page.get_by_label("Version").fill("3.10")
    page.get_by_label("Shop").select_option(index=2)
    console.button("Run").click()
    expect(console.status).to_have_text("Completed")

    assert json.JSONDecoder().raw_decode(last_text(server.requests[0]))[0] == {
        "order": ID,
        "amount": -ID,
        "filter": {"ids": [ID, 10**30 + 1], "note": str(ID)},
        "anything": ID,
        "release": "3.10",
        "version": "3.10",
        "shop": ID + 2,
        "account": ID + 3,
    }
    shown = [str(ID), str(-ID), str(10**30 + 1), "0.5"]
    expect(console.result.locator("code")).to_have_text(shown)
    expect(console.log.locator(".reply code")).to_have_text(shown)
    assert json.loads(console.download("Download")[1]) == server.script
    assert json.loads(console.download("Download report")[1])["result"] == server.script


def test_the_library_takes_and_gives_a_bigint_beyond_the_safe_integers(bare_url, orders_pack, page):
    options = """{
      pack: new Uint8Array(PACK),
      tools: [{ name: "next", description: "The next id",
                run: ({ id }) => ({ next: (window.given = id) + 1n }) }],
      model: ({ messages }) => messages.at(-1).role === "tool"
        ? messages.at(-1).blocks[0].content
        : { toolCalls: [{ name: "next", arguments: { id: 1234567890123456789n } }] },
    }"""
    load_mob(page, bare_url, options.replace("PACK", str(list(orders_pack.read_bytes()))))
    seen = page.evaluate("""async () => {
      const edges = [2n ** 53n - 1n, 2n ** 53n + 1n, -(2n ** 53n), 7n, 1e300, "9007199254740993"];
      const run = await mob.start({ params: { anything: edges } });
      const events = await Array.fromAsync(run.events());
      const started = events.find(({ kind }) => kind.type === "flow_started").kind;
      const { result } = await run.wait();
      const values = [given, result.next, ...started.params.anything];
      return values.map((value) => `${typeof value} ${value}`);
    }""")

    assert seen == [
        f"bigint {ID}",
        f"bigint {ID + 1}",
        "number 9007199254740991",
        "bigint 9007199254740993",
        "bigint -9007199254740992",
        "number 7",
        "number 1e+300",
        "string 9007199254740993",
    ]
