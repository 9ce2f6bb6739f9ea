"""MCP and the built-in tools in Chromium, against the official reference server."""

import html
import json

from e2e.sites import failure_of, load_mob, using
from tests.model_server import Answer, ModelServer
from tests.tools.mcp_servers import reference_over_http

TEAM = """
[mobpack]
name = "desk"
version = "1.0.0"

[profiles.agent]
model = "openai/test"
tools.builtins = true
tools.memory = true
"""


def test_a_page_calls_a_server_and_searches_its_pack(author, bare_template, page, enter):
    url = enter(reference_over_http())
    settings = TEAM + f'tools.mcp_servers = [{{ name = "ref", url = "{url}" }}]'
    policy = "\ufeffA café is refunded\r\nwithin 14 days."
    pack = author.pack(author.write({"mobpack.toml": settings, "assets/policy.md": policy}))
    calls = [
        ("mcp__ref__echo", {"message": "héllo"}),
        ("search_assets", {"query": "CAFE refunds"}),
        ("memory_save", {"name": "n", "text": "Prefers email."}),
        ("memory_search", {"query": "email"}),
        ("datetime", {}),
    ]
    model = enter(ModelServer([Answer(calls=calls), "Done."]))
    grants = ("--allow", "mcp:ref", "--allow", "net:127.0.0.1")
    site = author.site(pack, "--template", bare_template, *grants)
    load_mob(page, enter(author.serve(site)), using(model))

    assert page.evaluate("mob.run({ prompt: 'Go' })")["result"] == "Done."
    echo, *others = [m["content"] for m in model.requests[1]["messages"] if m["role"] == "tool"]
    found, _, notes, now = map(json.loads, others)
    assert echo == "Echo: héllo"
    assert found["hits"][0]["snippet"] == "A café is refunded\nwithin 14 days."
    assert notes == {"notes": {"n": "Prefers email."}} and now["unix"] > 0

    with_shell = list(author.pack(TEAM + "tools.shell = true").read_bytes())
    refusal = failure_of(page, f"mob.loadPack(new Uint8Array({with_shell}))")
    assert refusal["code"] == "unsupported" and "shell" in refusal["message"]


def test_the_policy_lets_the_page_reach_the_granted_hosts(author, bare_template):
    server = '{ name = "docs", url = "https://docs.example:8443/mcp" }'
    pack = author.pack(f"{TEAM}tools.mcp_servers = [{server}]")
    build = ("web", "build", pack, "-o", "refused", "--allow", "mcp:docs")
    assert "--allow net:docs.example" in author.mobpack(*build, status=3).stderr
    grants = [f"--allow={power}" for power in ("mcp:docs", "net:docs.example", "net:more.example")]
    site = author.site(pack, "--template", bare_template, *grants)
    page = html.unescape((site / "index.html").read_text())
    reachable = page.partition("connect-src")[2].partition(";")[0].split()
    assert [each for each in reachable if ".example" in each] == [
        "https://docs.example:8443",
        "https://more.example",
    ]


def test_a_build_names_all_that_a_page_cannot_have(author):
    settings = """tools.shell = true
tools.mcp_servers = [
  { name = "local", command = "server" },
  { name = "old", url = "https://docs.example/sse", transport = "sse" },
  { name = "keyed", url = "https://docs.example/mcp", headers = { Key = "${TOKEN}" } },
]
[requires]
capabilities = ["builtins", "process_spawn"]
"""
    folder = author.write({"mobpack.toml": TEAM + settings})
    said = author.mobpack("web", "build", folder, "-o", "none", "--allow", "shell", status=2).stderr
    for named in "shell", "server local", "server old", "secret:TOKEN", "process_spawn":
        assert named in said
    assert "builtins" not in said and not (author.folder / "none").exists()
