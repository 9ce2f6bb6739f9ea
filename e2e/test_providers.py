"""Each vendor's API from a page, directly and through the proxy, and a proxy that restarts."""

import json
import threading
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from e2e.sites import load_mob, until
from tests.model_server import Answer, ModelServer, Verbatim, sse
from tests.providers.helpers import MODELS, SIGNATURE, STREAMS, gemini_chunk

TEAM = """
[mobpack]
name = "forecast"
version = "1.0.0"

[profiles.forecaster]
model = "openai/test"
instructions = "Forecast."
"""
WITH_A_TOOL = """{
  providers: %s,
  tools: [{ name: "get_weather", description: "The weather", run: ({ city }) => `Fog in ${city}` }],
}"""
CORS = (
    "authorization, content-type, x-api-key, x-goog-api-key, anthropic-version, anthropic-beta, "
    "anthropic-dangerous-direct-browser-access"
)
KEYS = {name: f"key-of-{name}-0123456789" for name in ("anthropic", "gemini", "openai")}

ANSWER = "Take a coat."
_OUTPUT = {"type": "output_text", "text": ANSWER}
# By API: its path, the header with its key, and the events of a last reply.
APIS = {
    "anthropic": (
        "/v1/messages",
        ("x-api-key", KEYS["anthropic"]),
        [
            {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
            {
                "type": "content_block_start",
                "index": 0,
                "content_block": {"type": "text", "text": ""},
            },
            {
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "text_delta", "text": ANSWER},
            },
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {}},
            {"type": "message_stop"},
        ],
    ),
    "gemini": (
        f"/v1beta/models/{MODELS['gemini']}:streamGenerateContent?alt=sse",
        ("x-goog-api-key", KEYS["gemini"]),
        [gemini_chunk({"text": ANSWER}, finishReason="STOP")],
    ),
    "openai-responses": (
        "/v1/responses",
        ("authorization", f"Bearer {KEYS['openai']}"),
        [
            {"type": "response.output_text.delta", "delta": ANSWER},
            {
                "type": "response.completed",
                "response": {
                    "status": "completed",
                    "output": [{"type": "message", "role": "assistant", "content": [_OUTPUT]}],
                },
            },
        ],
    ),
}


@pytest.fixture(scope="module")
def site(author, bare_template):
    return author.site(author.pack(TEAM), "--template", bare_template)


@pytest.mark.parametrize("proxied", [False, True])
def test_each_api_carries_thinking_and_tool_calls(author, site, page, enter, proxied):
    server = enter(ModelServer(cors=None if proxied else CORS))
    urls = {"anthropic": server.origin, "gemini": server.origin, "openai": server.base_url}
    env = {f"{name.upper()}_API_KEY": key for name, key in KEYS.items()} | {
        "ANTHROPIC_BASE_URL": urls["anthropic"],
        "GOOGLE_GEMINI_BASE_URL": urls["gemini"],
        "OPENAI_BASE_URL": urls["openai"],
    }
    typed = {name: {"baseUrl": urls[name], "apiKey": key} for name, key in KEYS.items()}
    url = enter(author.serve(site, *["--proxy"] * proxied, env=env))
    load_mob(page, url, WITH_A_TOOL % json.dumps({} if proxied else typed))

    for api, (path, (header, key), last_reply) in APIS.items():
        server.script = [Verbatim(STREAMS[api]), Verbatim(sse(*last_reply))]
        model = f"{api}/{MODELS[api]}"
        report = page.evaluate("(model) => mob.run({ prompt: 'Weather?', model })", model)
        assert (report["error"], report["result"]) == (None, ANSWER), api
        assert server.paths[-2:] == [path, path]
        assert server.headers[-1][header] == key
        assert ("origin" in server.headers[-1]) != proxied
        sent_back = json.dumps(server.requests[-1], ensure_ascii=False)
        assert all(text in sent_back for text in ("Fog in Zürich", "Fog in 東京", SIGNATURE)), api


def test_a_run_waits_for_the_proxy_to_restart(author, site, page, enter):
    """The first stop comes before any call has been answered, and the second in mid-reply."""
    release = threading.Event()

    def never_answered(_):
        release.wait(60)
        return "Lost"

    script = [never_answered, Answer("Half", hang=True), "Whole"]
    server = enter(ModelServer(script, cors=None))
    running = enter(ExitStack())
    link = running.enter_context(author.serve(site, "--proxy", env=server.env))
    load_mob(page, link)
    page.evaluate("""async () => {
      window.heard = [];
      window.run = await mob.start({ prompt: "Hello" });
      (async () => {
        for await (const { kind } of run.events()) heard.push(kind.delta);
      })();
    }""")

    def restart():
        page.evaluate("heard.length = 0")
        running.close()
        page.wait_for_function("() => heard.some((text) => text?.includes('for up to 5 minutes'))")
        options = "--proxy", "--port", urlsplit(link).port
        assert running.enter_context(author.serve(site, *options, env=server.env)) == link

    until(page, lambda: server.requests)
    restart()
    release.set()
    page.wait_for_function("() => heard.includes('Half')")
    restart()
    assert page.evaluate("run.wait()")["result"] == "Whole"
