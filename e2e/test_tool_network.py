"""What a tool's worker can reach from a page. The page's own fetch is the control."""

from e2e.sites import load_mob, using
from tests.confinement.helpers import web_server
from tests.model_server import Answer, ModelServer
from tests.tools.python.helpers import parsed, team

CODE = '''
    import js

    async def f(url: str):
        """Fetch."""
        return await (await js.fetch(url)).text()

    def others(url: str):
        """Try the other ways to make a request."""
        def request():
            made = js.XMLHttpRequest.new()
            made.open("GET", url, False)
            made.send()
        for act in (request, lambda: js.importScripts(url), lambda: js.EventSource.new(url)):
            try:
                act()
            except Exception:
                pass
        return "tried"
'''


def test_a_tool_reaches_only_its_declared_hosts(author, bare_template, page, enter):
    declaring = {"function": "tools/kit.py:f", "network": ["localhost"]}
    folder = team(author.folder / "reach", CODE, {"f": {}, "g": declaring, "others": {}})
    grants = "--allow", "python", "--allow", "net:localhost"
    site = author.site(author.pack(folder), "--template", bare_template, *grants)
    (site / "private.txt").write_text("hush")
    address = enter(author.serve(site))
    assert "127.0.0.1" in address
    server = enter(web_server())
    private = address.rstrip("/") + "/private.txt"
    declared = f"http://localhost:{server.server_port}/declared"
    other = f"http://127.0.0.1:{server.server_port}/other"
    calls = [("g", declared), ("g", other), ("g", private), ("f", declared), ("f", private)]
    turns = [Answer(calls=[(name, {"url": url})]) for name, url in [*calls, ("others", other)]]
    model = enter(ModelServer([*turns, "done"]))
    load_mob(page, address, using(model))

    assert page.evaluate("mob.run({ prompt: 'go' })")["status"] == "completed"

    messages = model.requests[-1]["messages"]
    reached, *refused, tried = [parsed(m["content"]) for m in messages if m["role"] == "tool"]
    assert (reached, tried) == ("hello", "tried")
    assert ["only the hosts in its `network`" in each["message"] for each in refused] == [True] * 4
    assert [line.split()[1] for line, _ in server.seen] == ["/declared"]
    reading = "(urls) => Promise.all(urls.map(async (url) => (await fetch(url)).text()))"
    assert page.evaluate(reading, [other, private]) == ["hello", "hush"]
    page.evaluate("mob.close()")
    page.wait_for_selector("iframe", state="detached")
