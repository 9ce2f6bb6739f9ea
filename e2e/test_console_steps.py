"""Code steps, maps and questions in the console."""

import json

import pytest
from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.console_fixtures import TOKEN
from e2e.sites import plain_host
from tests.model_server import error, last_text

TOOLS = '''
def numbers(count: int) -> list[int]:
    """Count up."""
    return list(range(count))
'''

NO_MODEL = """
[mobpack]
name = "counter"
version = "1.0.0"

[tools.numbers]
function = "tools.py:numbers"
approval = true

[flows.main]
result = "list"

[flows.main.steps.size]
ask = "How **many**? <img src=x>"

[flows.main.steps.size.schema]
type = "object"
required = ["count", "code"]
properties.count = { type = "integer" }
properties.code = { type = "string", pattern = "^[a-z]+$" }

[flows.main.steps.sure]
ask = "Are you sure?"
depends_on = ["size"]
schema = { type = "boolean" }

[flows.main.steps.list]
tool = "numbers"
depends_on = ["size", "sure"]
arguments = { count = "{{ steps.size.count }}" }
"""

MAP = """
[mobpack]
name = "map"
version = "1.0.0"

[input_schema]
type = "object"
properties.lines = { type = "array", items = { type = "string" } }

[profiles.reader]
model = "openai/test"
instructions = "Read."

[flows.main.steps.read]
role = "reader"
for_each = "params.lines"
concurrency = 256
message = "{{ item }}"
"""

# Every item but the last is answered at once.
HOLD_THE_LAST = """async () => {
  window.last = Promise.withResolvers();
  const model = ({ messages }) => (messages[0].blocks[0].text === "last" ? last.promise : "ok");
  await (await document.querySelector("mob-console").mob).configure({ model });
}"""
IN_CONSOLE = "document.querySelector('mob-console').shadowRoot"


@pytest.fixture(scope="module")
def counter(author):
    return author.write({"mobpack.toml": NO_MODEL, "tools.py": TOOLS})


@pytest.mark.parametrize("place", ["site", "served"])
def test_a_pack_without_a_model_asks_its_questions_and_for_approval(
    place, page, visit, enter, author, serve, counter, audit
):
    if place == "site":
        console = visit(enter(plain_host(author.site(author.pack(counter), "--allow", "python"))))
    else:
        console = visit(f"{serve(counter)}#token={TOKEN}")
    expect(console.flow).to_contain_text("numbers()")
    expect(page.locator("[type=password], [type=radio]")).to_have_count(0)
    expect(page.get_by_role("textbox")).to_have_count(0)  # no step reads a prompt
    console.start.click()
    form = page.get_by_role("form", name="Question from size")
    expect(form).to_contain_text("How many? <img src=x>")
    expect(console.status).to_have_text("Needs an answer")
    expect(console.step("size")).to_contain_text("Needs an answer")
    form.get_by_label("Count").fill("3")
    form.get_by_label("Code").fill("NO")
    console.button("Send answer").click()
    expect(form.get_by_role("alert")).to_contain_text("does not match")
    if place == "served":
        audit()

    page.reload()
    expect(form.get_by_label("Count")).to_have_value("3")
    form.get_by_label("Code").fill("ok")
    console.button("Send answer").click()
    page.get_by_role("combobox", name="Answer").select_option(label="No")
    console.button("Send answer").click()
    approval = page.get_by_role("form", name="Approval for numbers")
    expect(approval).to_contain_text("Step list asks to run numbers")
    expect(console.step("list")).to_contain_text("Needs approval")
    console.button("Approve").click()
    expect(console.result.get_by_role("listitem")).to_have_text(["0", "1", "2"])
    outputs = json.loads(console.download("Download report")[1])["outputs"]
    assert outputs == {"size": {"count": 3, "code": "ok"}, "sure": False, "list": [0, 1, 2]}
    assert "count" not in page.evaluate("JSON.stringify({ ...sessionStorage })")


def test_a_map_names_its_failed_items_and_a_retry_does_only_those(
    page, visit, author, serve, server, audit
):
    server.script = lambda body: error(400, "<b>No</b>") if last_text(body) == "bad" else "ok"
    console = visit(f"{serve(author.write({'mobpack.toml': MAP}))}#token={TOKEN}")
    page.get_by_label("Lines").fill("a\nbad\nc\nbad\ne")
    console.button("Run").click()
    expect(console.status).to_have_text("Failed")
    expect(console.step("read")).to_contain_text("3 of 5")
    failed = page.get_by_role("list", name="Failed items of read").get_by_role("listitem")
    expect(failed).to_contain_text(["Item 1:", "Item 3:"])
    expect(failed.first).to_contain_text("<b>No</b>")
    audit()

    server.requests.clear()
    server.script = "mended"
    console.button("Retry").click()
    console.dialog.get_by_role("button", name="Retry").click()
    expect(console.step("read")).to_contain_text("5 of 5")
    expect(failed).to_have_count(0)
    expect(console.result.get_by_role("listitem")).to_have_text(["ok", "mended"] * 2 + ["ok"])
    assert len(server.requests) == 2


def test_a_large_map_is_drawn_with_few_elements(page, console, author):
    console.open_pack(author.pack(MAP), "map")
    page.evaluate(HOLD_THE_LAST)
    page.get_by_label("Lines").fill("x\n" * 599 + "last")
    console.button("Run").click()
    progress = f"{IN_CONSOLE}.querySelector('.maps')?.textContent.includes('599 of 600')"
    page.wait_for_function(f"() => {progress}", polling=250)
    expect(console.member("read-59")).to_be_visible()
    expect(console.members).to_contain_text("Show more")
    page.evaluate("last.resolve('the end')")
    expect(console.status).to_have_text("Completed")
    assert page.evaluate(f"{IN_CONSOLE}.querySelectorAll('*').length") < 3000


@pytest.mark.parametrize("width", [390, 1280])
def test_a_line_that_passes_beside_the_steps_is_drawn_whole(page, console, author, width):
    team = '[mobpack]\nname = "ladder"\nversion = "1.0.0"\n'
    for at, step in enumerate("abcd"):
        team += f'[flows.main.steps.{step}]\nask = "Go?"\ndepends_on = {list("abcd"[:at])}\n'
    console.open_pack(author.pack(team), "ladder")
    page.set_viewport_size({"width": width, "height": 900})
    picture = page.locator(".canvas > svg")
    expect(picture.locator("path")).to_have_count(6)
    assert (
        picture.evaluate("""(svg) => {
      const { x, y, width, height } = svg.getBBox();
      const right = svg.width.baseVal.value - x - width;
      const below = svg.height.baseVal.value - y - height;
      return Math.min(x, y, right, below);
    }""")
        > 1
    )
