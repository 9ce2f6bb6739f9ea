"""A provider's key stays out of all that a server keeps or tells."""

import json
from itertools import takewhile

import pytest

from tests.model_server import Verbatim, chunk, sse
from tests.server.support import sse_events

KEY = "sk-test-0123456789abcdef"
_ERROR = b"".join(sse(chunk(content="Hm"), {"error": {"code": 401, "message": f"Bad key {KEY}"}}))
ECHOES = {
    "an error in pieces": Verbatim([bytes([byte]) for byte in _ERROR], headers={"x-key": KEY}),
    "an escaped error": Verbatim(
        [b'{"error":{"code":401,"key":"%s"}}' % KEY.replace("-", "\\u002d").encode()]
    ),
    "a reply": f"<think>It is {KEY}</think>Bad key {KEY}",
}


@pytest.mark.parametrize("echo", ECHOES)
def test_an_echo_reaches_no_client_report_or_file(server, model, home, echo):
    assert model.env["OPENAI_API_KEY"] == KEY
    model.script = ECHOES[echo]
    server.spawn("w")
    with server.http.stream("GET", "/v1/mobs/crew/stream") as live:
        work = server.ask("w", "Hello")
        events = list(takewhile(lambda e: e["kind"]["type"] != "work_finished", sse_events(live)))
    run_id = server.http.post("/v1/runs", json={"prompt": "Why?"}).json()["run_id"]
    report = server.http.post(f"/v1/runs/{run_id}/wait").text
    streamed = "".join(event["kind"].get("delta", "") for event in events)
    files = [path.read_bytes().decode("latin-1") for path in home.rglob("*") if path.is_file()]

    assert "[key hidden]" in report and files
    for text in json.dumps([work, events]), streamed, report, *files:
        assert "0123456789abcdef" not in text
