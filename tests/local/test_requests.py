"""What is sent to the engine, and what is made of its errors, with a stand-in for it."""

import pytest

from mobpack import ModelError
from mobpack.local.engine import chat_client
from mobpack.platform.http import HttpClient
from mobpack_runtime.messages import Message, Text
from mobpack_runtime.providers.llama_cpp import for_local_model
from mobpack_runtime.providers.model import ModelRequest
from mobpack_runtime.team.definition.types import ProviderParams
from tests.model_server import ModelServer, Verbatim


async def call(server, params=None):
    request = ModelRequest(model="local", messages=[Message("user", (Text("Hi"),))], params=params)
    http = HttpClient()
    client = chat_client(http, server.base_url.removesuffix("/v1"), "a-key")
    try:
        await client.complete(for_local_model(request), lambda *_: None)
    finally:
        await http.close()


@pytest.mark.parametrize(
    ("params", "sent"),
    [
        ({}, {"enable_thinking": False}),
        ({"reasoning": "emit"}, {"enable_thinking": True}),
        ({"provider_tag": {"provider": "anthropic", "effort": "high"}}, {"enable_thinking": False}),
        (
            {"provider_tag": {"provider": "open_ai", "chat_template_kwargs": {"tone": "dry"}}},
            {"enable_thinking": False, "tone": "dry"},
        ),
    ],
)
async def test_a_model_thinks_only_if_its_profile_asks(params, sent):
    with ModelServer("Fine.") as server:
        await call(server, ProviderParams(**params))
    assert server.requests[0]["chat_template_kwargs"] == sent


@pytest.mark.parametrize(("asked", "sent"), [(None, 4_096), (9_000, 9_000)])
async def test_a_reply_always_has_a_limit(asked, sent):
    with ModelServer("Fine.") as server:
        await call(server, ProviderParams(max_output_tokens=asked))
    body = server.requests[0]
    assert body.get("max_completion_tokens", body.get("max_tokens")) == sent


async def test_an_error_of_the_engine_is_not_waited_out():
    refusal = Verbatim([b'{"error": {"message": "bad template"}}'], status=500)
    with ModelServer(refusal) as server, pytest.raises(ModelError, match="bad template"):
        await call(server)
    assert len(server.requests) == 1


async def test_no_connection_is_used_again_since_the_engine_closes_it_after_a_stream():
    with ModelServer("Fine.") as server:
        await call(server)
    assert server.headers[0].get("connection") == "close"
