"""The router and the HTTP client, against a server on loopback."""

import asyncio
import socket
import subprocess
import sys
import threading
import traceback
from email.utils import formatdate

import pytest
from rich.pretty import pretty_repr

import mobpack
from mobpack.platform.endpoints import endpoints_from_environment
from mobpack.platform.http import HttpClient
from mobpack.platform.proxies import proxy_for
from mobpack_runtime.errors import InputError, ModelError
from mobpack_runtime.limits import models as limits
from mobpack_runtime.messages import Reasoning, Usage
from mobpack_runtime.model_router import Endpoint, ModelRouter
from mobpack_runtime.offline.replay import RecordingModel
from mobpack_runtime.providers.catalog import PROVIDERS, split_model
from mobpack_runtime.providers.failures import asked_wait
from mobpack_runtime.providers.gate import Gate
from mobpack_runtime.team.definition.types import ProviderParams
from tests.model_server import Answer, ModelServer, Verbatim, chunk, error, sse
from tests.providers.helpers import APIS, KEY, SAID, STREAMS, ask, ignore, router_for
from tests.virtual_time import next_pass

HALF = sse(chunk(content="Half a"))


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    monkeypatch.setattr(limits, "FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(limits, "OUTAGE_SECONDS", 0)  # test_waiting.py has those minutes


async def complete(script, request=None, on_delta=ignore, **settings):
    """The reply or the error, and the server."""
    with ModelServer(script) as server:
        async with router_for(server.base_url, **settings) as router:
            try:
                return await router.complete(request or ask(), on_delta), server
            except ModelError as failure:
                return failure, server


@pytest.mark.parametrize("api", APIS)
async def test_each_api_streams_over_one_reused_connection(api, monkeypatch):
    monkeypatch.setattr(limits, "LINGER_SECONDS", 30)  # a late end of the body would cost the reuse
    with ModelServer(Verbatim(STREAMS[api])) as server:
        async with router_for(f"{server.base_url}/?api-version=1") as router:
            for _ in range(3):
                assert (await router.complete(ask(model=f"{api}/m"), ignore)).message.text == SAID
    assert server.connections == 1
    assert (
        server.paths[0]
        == {
            "openai": "/v1/chat/completions?api-version=1",
            "openai-responses": "/v1/responses?api-version=1",
            "anthropic": "/v1/messages?api-version=1",
            "gemini": "/v1/v1beta/models/m:streamGenerateContent?alt=sse&api-version=1",
        }[api]
    )


BAD_200S = {
    "an error": (error(200, "it broke"), "it broke"),
    "nothing": (Verbatim(), "answered with nothing"),
    "only the end": (Verbatim(sse(b"[DONE]")), "stopped before"),
    "a web page": (Verbatim([b"<html>Sign in</html>"]), "no event stream: <html>Sign in"),
    "half": (Verbatim(HALF), "stopped before"),
    "half, then a drop": (Verbatim(HALF, then="drop"), "connection broke"),
}


@pytest.mark.parametrize("name", BAD_200S)
async def test_a_bad_200_is_retried_and_then_reported(name, monkeypatch):
    monkeypatch.setattr(limits, "RETRIES", 1)
    response, message = BAD_200S[name]
    failure, _ = await complete(response)
    assert isinstance(failure, ModelError)
    assert message in str(failure) and "tried 2 times" in str(failure)


async def test_a_retry_withdraws_what_was_shown():
    deltas = []
    script = [error(503, "busy"), Verbatim(HALF, then="drop"), "Whole."]
    reply, _ = await complete(script, on_delta=lambda *delta: deltas.append(delta))
    assert reply.message.text == "Whole."
    assert [kind for kind, _ in deltas] == ["restart", "text", "restart", "text"]
    assert [text for kind, text in deltas if kind == "text"] == ["Half a", "Whole."]


@pytest.mark.parametrize("then", ["hang", "drop"])
async def test_a_whole_reply_stands_however_the_connection_ends(then):
    reply, server = await complete(Verbatim(sse(chunk("stop", content="Hi"), b"[DONE]"), then=then))
    assert (reply.message.text, len(server.requests)) == ("Hi", 1)


async def test_usage_is_counted_or_else_estimated():
    assert (await complete(Answer("Hi", input_tokens=7, output_tokens=3)))[0].usage == Usage(7, 3)
    reply, _ = await complete(Verbatim(sse(chunk("stop", content="word " * 100))))
    assert reply.usage.input_tokens > 0 and reply.usage.output_tokens >= 100


@pytest.mark.parametrize(
    ("response", "code", "attempts"),
    [
        (error(400, "no such field"), "bad_request", 1),
        (error(401, "who?"), "unauthorized", 1),
        (error(408, "slow"), "provider_error", 5),
        (error(529, "overloaded"), "provider_error", 5),
        (error(429, "later"), "rate_limited", 9),
        (error(429, "later", {"retry-after": "3600"}), "rate_limited", 1),
        (error(429, "pay", code="insufficient_quota"), "out_of_credit", 1),
        (error(429, "Your prepayment credits are depleted."), "out_of_credit", 1),
        (error(429, "Your project has exceeded its monthly spending cap."), "out_of_credit", 1),
        (error(500, "no", {"x-should-retry": "false"}), "provider_error", 1),
        (error(400, "yes", {"x-should-retry": "true"}), "bad_request", 5),
        (error(307, "elsewhere", {"location": "/v2"}), "bad_request", 1),
        (error(400, "too much", code="context_length_exceeded"), "context_overflow", 1),
        (error(400, "prompt is too long: 9 tokens > 8 maximum"), "context_overflow", 1),
        (error(400, "The input token count (9) exceeds the maximum"), "context_overflow", 1),
        (error(500, "Context size has been exceeded."), "context_overflow", 1),
        (Verbatim([b"x" * 100_000] * 100, 400), "bad_request", 1),
    ],
)
async def test_errors_are_typed_and_retried_only_where_that_can_help(response, code, attempts):
    failure, server = await complete(response)
    assert (failure.code, len(server.requests)) == (code, attempts)
    assert str(failure).startswith("openai/test at 127.0.0.1:") and len(str(failure)) < 800


def test_retry_after_is_read_in_each_of_its_forms():
    assert asked_wait("250", "9", 0) == 0.25
    assert asked_wait(None, "1.5", 0) == 1.5
    assert asked_wait(None, formatdate(1_000_030, usegmt=True), 1_000_000) == 30
    assert [asked_wait(None, bad, 0) for bad in (None, "soon", "-1", "nan")] == [None] * 4


async def test_a_server_that_takes_no_schema_is_asked_in_words():
    script = [error(400, "response_format is unavailable"), "{}"]
    reply, server = await complete(script, ask(output_schema={"type": "object"}))
    assert reply.message.text == "{}"
    assert ["response_format" in body for body in server.requests] == [True, False]


async def test_calls_without_an_id_get_distinct_ones():
    calls = [{"index": n, "function": {"name": "f", "arguments": ""}} for n in range(2)]
    reply, _ = await complete(Verbatim(sse(chunk("tool_calls", tool_calls=calls))))
    first, second = reply.message.tool_calls
    assert first.id and second.id and first.id != second.id and first.arguments == "{}"


async def test_silent_reasoning_is_kept_for_the_api_but_not_shown():
    kinds = []
    request = ask(model="anthropic/m", params=ProviderParams(reasoning="silent"))
    reply, _ = await complete(Verbatim(STREAMS["anthropic"]), request, lambda k, _: kinds.append(k))
    assert set(kinds) == {"text"} and reply.message.native
    assert not any(isinstance(block, Reasoning) for block in reply.message.blocks)


@pytest.mark.parametrize(
    "response",
    [
        error(401, f"Incorrect key: {KEY}."),
        error(400, "x" * (limits.MAX_ERROR_CHARS - 22) + KEY),
        Verbatim(sse({"error": {"message": f"bad {KEY}"}})),
        Verbatim([f"<p>Bearer {KEY}</p>".encode()]),
        Answer(f"Your key is {KEY}", calls=[("f", {"key": KEY})]),
    ],
)
async def test_a_key_that_the_server_echoes_goes_nowhere(response):
    seen = []
    with ModelServer(response) as server:
        async with router_for(server.base_url) as router:
            model = RecordingModel(router)
            try:
                seen.append(repr(await model.complete(ask(), lambda _, text: seen.append(text))))
            except ModelError as failure:
                seen += traceback.format_exception(failure)
                assert failure.__context__ is None
    seen += (
        model.recording.to_json().decode(),
        repr(router.endpoints),
        pretty_repr(router.endpoints),
    )
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert KEY[:12] not in "".join(seen) and "[key hidden]" in "".join(seen)


async def test_a_placeholder_key_is_not_taken_out_of_replies():
    reply, _ = await complete("Run ollama serve", key="ollama")
    assert reply.message.text == "Run ollama serve"


async def test_a_closed_port_is_named_without_the_urls_password():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unheard.getsockname()[1]}"
        async with router_for(f"http://me:hunter2@{host}/v1", key=None) as router:
            with pytest.raises(ModelError, match=f"at {host}: no connection") as caught:
                await router.complete(ask(), ignore)
    assert "hunter2" not in str(caught.value)


async def test_cancelling_closes_the_stream_and_frees_its_place():
    closed, started = threading.Event(), asyncio.Event()

    def endless():
        try:
            while True:
                yield from HALF
        finally:
            closed.set()

    with ModelServer([lambda _: Verbatim(endless(), pause=0.01), "Next."]) as server:
        async with router_for(server.base_url, concurrency=1) as router:
            call = asyncio.create_task(router.complete(ask(), lambda *_: started.set()))
            await started.wait()
            call.cancel()
            assert (await router.complete(ask(), ignore)).message.text == "Next."
            assert await asyncio.to_thread(closed.wait, 10) and call.cancelled()


async def test_the_gate_loses_no_place_to_cancelled_waiters():
    gate = Gate(1)
    await gate.enter()
    waiters = [asyncio.create_task(gate.enter()) for _ in range(3)]
    await next_pass()
    waiters[1].cancel()
    gate.leave()
    waiters[0].cancel()  # just after it was given the place
    await asyncio.wait_for(waiters[2], 5)


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("gpt-5.5", "OPENAI_API_KEY"),
        ("openai-responses/gpt-5.5", "OPENAI_API_KEY"),
        ("claude-opus-5", "ANTHROPIC_API_KEY"),
        ("gemini-3.5-flash", "GEMINI_API_KEY"),
    ],
)
def test_a_missing_key_names_its_variable_and_the_rehearsal(model, variable):
    with pytest.raises(InputError, match=f"(?s){variable}.*model='rehearsal'"):
        ModelRouter(HttpClient(), {}).check(model)


async def test_endpoints_can_be_replaced_and_a_custom_url_needs_no_key():
    with ModelServer("Hi") as first, ModelServer("Hello") as second:
        async with router_for(first.base_url) as router:
            await router.complete(ask(), ignore)
            router.endpoints = {"openai": Endpoint(second.base_url)}
            assert (await router.complete(ask(), ignore)).message.text == "Hello"
    assert "authorization" not in second.headers[0]


@pytest.mark.parametrize(
    ("endpoint", "message"),
    [
        (Endpoint("localhost:8080"), "OPENAI_BASE_URL"),
        (Endpoint("http://localhost:port"), "OPENAI_BASE_URL"),
        (Endpoint("http://localhost", "sk-one\nsk-two"), "OPENAI_API_KEY holds a character"),
    ],
)
def test_a_malformed_setting_is_named(endpoint, message):
    with pytest.raises(InputError, match=message):
        ModelRouter(HttpClient(), {"openai": endpoint}).check("openai/m")


def test_model_ids():
    assert split_model("openai/meta-llama/Llama-4") == ("openai", "meta-llama/Llama-4")
    for bad in "llama3", "openai/", "self_hosted/x", "":
        with pytest.raises(InputError, match="PROVIDER/NAME"):
            split_model(bad)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":9000", "http://127.0.0.1:9000"),
        ("[::1]", "http://[::1]:11434"),
        ("https://models.example", "https://models.example"),
    ],
)
def test_the_environment_is_read_as_people_write_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    monkeypatch.setenv("OPENAI_API_KEY", "")
    monkeypatch.setenv("GOOGLE_API_KEY", f'"{KEY}"\r')
    assert endpoints_from_environment() == {"ollama": Endpoint(url), "gemini": Endpoint(None, KEY)}
    monkeypatch.setenv("MOBPACK_MODEL_CONCURRENCY", "many")
    with pytest.raises(InputError, match="MOBPACK_MODEL_CONCURRENCY"):
        endpoints_from_environment()


async def test_a_proxy_is_used_except_for_loopback_and_no_proxy(monkeypatch):
    with ModelServer("proxied") as proxy, ModelServer("direct") as server:
        monkeypatch.setenv("http_proxy", proxy.origin)
        monkeypatch.setenv("no_proxy", "inside.invalid")
        assert proxy_for("http://models.invalid/v1") == proxy.origin
        assert proxy_for("http://api.inside.invalid/v1") is None
        for url, text in (server.base_url, "direct"), ("http://models.invalid/v1", "proxied"):
            async with router_for(url) as router:
                assert (await router.complete(ask(), ignore)).message.text == text
    assert proxy.paths == ["http://models.invalid/v1/chat/completions"]


def test_nothing_heavy_is_imported_before_the_first_call():
    program = (
        "import sys, mobpack.platform.http, mobpack.platform.telemetry;"
        "import mobpack_runtime.model_router as r;"
        "r.ModelRouter(mobpack.platform.http.HttpClient(), {}).check('rehearsal');"
        "mobpack.platform.telemetry.tracer_from_environment(); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    ours = {"mobpack_runtime.providers.client", "mobpack_runtime.offline.rehearsal"}
    ours |= {provider.codec for provider in PROVIDERS.values()}
    assert not {*loaded} & {"aiohttp", "jsonschema", "opentelemetry", *ours}


@pytest.mark.parametrize("api", APIS)
async def test_a_setting_that_an_api_lacks_is_found_without_a_call(api):
    family = api.partition("-")[0].replace("openai", "open_ai")
    unsupported = ProviderParams(provider_tag={"provider": family, "web_search": {}})
    with ModelServer([]) as server:
        async with router_for(server.base_url) as router:
            router.check(f"{api}/m", ProviderParams(provider_tag={"provider": family}))
            router.check("rehearsal", unsupported)
            with pytest.raises(InputError, match="web_search is not supported"):
                RecordingModel(router).check(f"{api}/m", unsupported)
    assert not server.requests


async def test_a_run_with_a_setting_that_its_api_lacks_does_not_start():
    params = {"provider_tag": {"provider": "open_ai", "web_search": {}}}
    team = {"id": "t", "profiles": {"w": {"model": "gpt-test", "provider_params": params}}}
    started = []
    with ModelServer([]) as server:
        async with router_for(server.base_url) as router:
            with pytest.raises(InputError, match="web_search is not supported"):
                await mobpack.run_async(team, "Hi", client=router, on_start=started.append)
    assert not started and not server.requests
