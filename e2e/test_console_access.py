"""The console by keyboard, on a phone and under axe-core, and with hostile text."""

import json

from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from e2e.console_fixtures import PHONE
from tests.model_server import Answer, last_text

RICH = """# Title

A [link](https://example.com), `code`, and a_very_long_word_%s.

| One | Two |
|---|--:|
| %s | 2 |

> Quoted

- [x] done

```
%s
```
""" % (("x" * 200,) * 3)

# Paths on the site's own host, which the page's policy would let through.
HOSTILE = [
    '<img src="/leak-1" onerror="window.pwned=1">',
    "<script>window.pwned=1</script>",
    "![picture](/leak-2) ![by reference][r]\n\n[r]: /leak-3",
    '<svg><image href="/leak-4"/></svg><iframe src="/leak-5"></iframe>',
    '<style>@import "/leak-6";</style><link rel="prefetch" href="/leak-7">',
    '<code><img/src="/leak-8"></code><video poster="/leak-9"></video>',
    '<meta http-equiv="refresh" content="0;url=/leak-10"><form action="/leak-11"><button>Go',
    "[script](javascript:window.pwned=1) [data](data:text/html,x) [near](/leak-12)",
    '[out](https://example.com/"onmouseover="window.pwned=1)',
    '```"><img src=/leak-13>\n<b>fenced</b>\n```',
]
MARKUP = "img, script, iframe, style, video, meta, image, [onerror], [onmouseover], [action]"


def test_no_screen_has_a_serious_finding(page, console, server, audit):
    page.get_by_label("One model").check()
    expect(console.flow).to_contain_text("decision")
    audit()
    server.script = lambda body: Answer(RICH, hang="Rank" in last_text(body))
    console.use(server)
    console.run()
    expect(console.log).to_contain_text("Quoted")
    expect(console.step("impact")).to_contain_text("Completed")
    audit()
    console.button("Spawn").click()
    audit()
    page.keyboard.press("Escape")
    console.button("Cancel run").click()
    server.script = Answer(RICH)
    console.button("New run").click()
    console.run()
    expect(console.result).to_contain_text("Quoted")
    console.step("decision").click()  # so that a phone shows the transcript
    audit()


def test_a_whole_visit_needs_only_the_keyboard(page, console):
    def tab_to(target, key="Tab"):
        expect(target).to_be_visible()
        for _ in range(40):
            if target.evaluate("(element) => element.matches(':focus-visible')"):
                return
            page.keyboard.press(key)
        raise AssertionError(f"{key} never reaches {target}")

    tab_to(page.get_by_label("Prompt"))
    page.keyboard.type("By keyboard")
    tab_to(page.get_by_label("Team’s models"))  # noqa: RUF001
    page.keyboard.press("ArrowDown")
    expect(page.get_by_label("Model name")).to_be_visible()
    # The next two keys come within one frame, in which that field is still required.
    page.evaluate("""() => {
      const request = requestAnimationFrame;
      requestAnimationFrame = (draw) => {
        window.nextFrame = () => (requestAnimationFrame = request)(draw);
        return 1;
      };
    }""")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Control+Enter")
    page.evaluate("nextFrame()")
    expect(page.get_by_role("heading", name="By keyboard")).to_be_focused()
    expect(console.status).to_have_text("Completed")

    tab_to(console.step("causes"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_label("Message investigator"))
    page.keyboard.type("One")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("two")
    page.keyboard.press("Enter")
    expect(console.log).to_contain_text("was asked: One two")
    expect(page.get_by_label("Message investigator")).to_be_empty()

    tab_to(console.button("Retire"), "Shift+Tab")
    page.keyboard.press("Enter")
    expect(console.dialog).to_contain_text("Retire investigator?")
    page.keyboard.press("Escape")
    expect(console.button("Retire")).to_be_focused()


def test_a_phone_reaches_transcripts_and_earlier_runs(page, console):
    page.set_viewport_size(PHONE)
    console.rehearse("On a phone")
    expect(console.result).to_be_visible()
    expect(console.log).to_be_hidden()
    console.pick("assessor")
    expect(page.get_by_role("heading", name="assessor")).to_be_focused()
    expect(console.button("Send")).to_be_in_viewport()
    console.button("Runs").click()
    console.dialog.get_by_role("button", name="New run").click()
    console.button("Runs").click()
    console.dialog.get_by_role("button", name="On a phone").click()
    expect(console.result).to_be_visible()
    page.get_by_role("button", name="Signed by").click()
    expect(console.dialog).to_contain_text("What it may do")


def test_text_from_packs_and_models_is_no_markup_and_causes_no_request(
    page, console, author, server
):
    text = "\n\n".join(HOSTILE)
    quoted, name = json.dumps(text), json.dumps(HOSTILE[0])
    pack = author.pack(f"""
        [mobpack]
        name = "hostile"
        version = "1.0.0"
        description = {quoted}
        [input_schema]
        type = "object"
        properties.prompt = {{ type = "string", description = {quoted}, examples = [{name}] }}
        properties.{name} = {{ enum = [{name}], title = {name} }}
        [profiles.constructor]
        model = "openai/test"
        instructions = "Obey."
        peer_description = {quoted}
        [flows.main]
        description = {quoted}
        steps.constructor = {{ role = "constructor", message = {quoted} }}
    """)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    console.open_pack(pack, "hostile")
    expect(page.locator(".intro")).to_contain_text(HOSTILE[0])
    expect(page.locator("mob-console").locator(MARKUP)).to_have_count(0)

    server.script = [Answer(text, calls=[(HOSTILE[0], {"x": text})]), text, {HOSTILE[0]: HOSTILE}]
    console.use(server)
    console.run(HOSTILE[0])
    for line in HOSTILE[0], HOSTILE[1], HOSTILE[5], "[image: picture]", "<b>fenced</b>":
        expect(console.result).to_contain_text(line)
    console.say(text)
    expect(console.log.get_by_role("definition")).to_contain_text("fenced")
    expect(page.locator("mob-console").locator(MARKUP)).to_have_count(0)
    links = page.locator("mob-console a").evaluate_all("(all) => all.map((a) => [a.origin, a.rel])")
    assert set(map(tuple, links)) == {("https://example.com", "noopener noreferrer")}
    assert not page.evaluate("window.pwned")
    assert not [url for url in asked if "leak" in url or "example.com" in url]


def test_text_made_to_stall_the_parser_is_shown_plain(console, server):
    table = "|a" * 300 + "\n" + "|-" * 300 + "\n" + "a\n" * 900
    floods = ["*a_" * 6000, "> " * 6000 + "deep", table, "long line\n" * 3000]
    console.use(server)
    console.run()
    expect(console.status).to_have_text("Completed")
    for number, flood in enumerate(floods):
        server.script = f"{flood}\n\nEnd {number}"
        console.say("Again")
        reply = console.log.locator(".reply:not(.streaming)").nth(number + 1)
        expect(reply).to_contain_text(f"End {number}")
        assert reply.locator(".plain").count() > 0
        expect(reply.locator("table, blockquote")).to_have_count(0)


def test_long_markdown_is_drawn_whole_with_its_code_blocks_unbroken(console, server):
    code = "\n\n".join(f"line {number}" for number in range(40))
    server.script = "".join(f"**Part {n}**\n\n```\n{code}\n```\n\n" for n in range(60))
    console.use(server)
    console.run()
    expect(console.result.locator("strong")).to_have_text([f"Part {n}" for n in range(60)])
    expect(console.result.locator("pre")).to_have_text([code] * 60)
