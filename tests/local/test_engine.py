"""llama.cpp from its wheel, with SmolLM2."""

import asyncio
import json
from http.client import HTTPConnection

import psutil
import pytest

import mobpack
from mobpack.api.mobs import open_providers
from mobpack_runtime.messages import Image, Message, Text
from mobpack_runtime.providers.model import ModelRequest, ToolSpec
from mobpack_runtime.team.definition.types import ProviderParams
from tests.cli.commands import background, mobpack_json
from tests.local.support import children_running, is_alive, write_team
from tests.local_model import weights_with_tools
from tests.polling import wait_until

pytestmark = pytest.mark.outside_data

ENGINE = "mobpack.local.engine_process"
QUESTION = "What is the capital of France?"
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}},
    "required": ["city"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def gguf():
    """Made before the test's own hub takes the place of the one that has SmolLM2."""
    return weights_with_tools()


@pytest.fixture
def weights(gguf, monkeypatch):
    monkeypatch.setenv("MOBPACK_LOCAL_MODEL", str(gguf))
    return gguf


@pytest.fixture
async def models(weights):
    async with open_providers() as models:
        yield models
    assert children_running(ENGINE) == []


def ask(models, text, on_delta=lambda *_: None, *, model="local", blocks=(), **fields):
    request = ModelRequest(
        model=model,
        messages=[Message("user", (Text(text), *blocks))],
        params=ProviderParams(temperature=0, max_output_tokens=64),
        **fields,
    )
    return models.complete(request, on_delta)


async def test_one_engine_streams_calls_tools_and_enforces_a_schema(models, weights):
    deltas = []
    tool = ToolSpec("get_weather", "The weather in a city.", CITY)
    plain, called, shaped = await asyncio.gather(
        ask(models, QUESTION, lambda _, text: deltas.append(text)),
        ask(models, "Call get_weather for Paris.", tools=[tool]),
        ask(models, QUESTION, output_schema=CITY, model=f"local/{weights}"),
    )
    assert "Paris" in plain.message.text
    assert len(deltas) > 1
    assert "".join(deltas) == plain.message.text
    assert plain.usage.output_tokens > 1
    [call] = called.message.tool_calls
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Paris"})
    assert json.loads(shaped.message.text) == {"city": "Paris"}
    assert len(children_running(ENGINE)) == 1


async def test_the_engine_answers_no_other_program(models):
    await ask(models, QUESTION)
    [engine] = children_running(ENGINE)
    [address] = [c.laddr for c in engine.net_connections() if c.status == psutil.CONN_LISTEN]
    assert address.ip == "127.0.0.1"
    for path in "/v1/chat/completions", "/completion", "/v1/messages", "/tokenize":
        connection = HTTPConnection(*address)
        connection.request("POST", path, "{}", {"authorization": "Bearer a-guess"})
        assert connection.getresponse().status == 401
        connection.close()


async def test_what_the_model_cannot_take_fails_at_once(models):
    with pytest.raises(mobpack.ModelError, match="reads only text"):
        await ask(models, "Look.", blocks=[Image("image/png", "AAAA")])
    with pytest.raises(mobpack.ModelError) as raised:
        await ask(models, "word " * 2_000)
    assert raised.value.code == "context_overflow"


async def test_a_crash_fails_its_call_and_the_next_starts_another_engine(models):
    def crash(kind, _):
        if kind == "text" and not engines:
            engines.extend(children_running(ENGINE))
            engines[0].kill()

    engines = []
    with pytest.raises(mobpack.ModelError, match=r"llama\.cpp stopped"):
        await ask(models, "Write a long story.", crash)
    assert "Paris" in (await ask(models, QUESTION)).message.text


async def test_a_file_that_is_cut_short_is_named_with_the_cause(models, weights, tmp_path):
    with weights.open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(5_000_000))
    with pytest.raises(mobpack.ModelError, match=r"cannot load .*cut\.gguf: .*corrupted"):
        await ask(models, QUESTION, model=f"local/{tmp_path}/cut.gguf")


def test_the_engine_ends_when_mobpack_is_killed(weights, tmp_path):
    team = write_team(tmp_path / "team")
    with background("run", team, "-p", "Write a very long story.") as run:
        try:
            assert any("step first completed" in line for line in run.stderr)
            [engine] = children_running(ENGINE, run.pid)
        finally:
            run.kill()
    wait_until(lambda: not is_alive(engine))


def test_a_stored_run_finds_its_file_from_another_folder(weights, tmp_path):
    team = write_team(tmp_path / "team", "openai/test")
    words = ("run", team, "-p", QUESTION, "--model", f"local/{weights.name}", "--detach")
    run_id = mobpack_json(*words, cwd=weights.parent)["run_id"]
    assert "Paris" in mobpack_json("resume", run_id, cwd=tmp_path)["result"]


def test_a_model_from_the_hub_answers(weights, hub, tmp_path):
    hub.files["maker/repo/smol.gguf"] = weights.read_bytes()
    team = write_team(tmp_path / "team")
    assert "Paris" in mobpack.run(team, QUESTION, model="local/hf:maker/repo/smol.gguf").result
    assert children_running(ENGINE) == []
