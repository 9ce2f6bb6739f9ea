"""What a model gets of an MCP result that has `structuredContent`."""

import json

import pytest

from mobpack_runtime.providers.scripted import tool_call
from tests.model_server import ModelServer
from tests.tools.helpers import play, solo
from tests.tools.mcp_servers import odd_command, plain_json
from tests.tools.test_mcp import over_http, world  # noqa: F401

ORDER = {"id": 9007199254740993, "city": "Zürich", "note": None}
COMPACT = '{"id":9007199254740993,"city":"Zürich","note":null}'
PRETTY = json.dumps(ORDER, indent=2, sort_keys=True)
# The texts of a result, its data, and what the model gets.
RESULTS = [
    (["Found 1 order."], ORDER, f"Found 1 order.\n{COMPACT}"),
    ([], ORDER, COMPACT),
    ([PRETTY], ORDER, PRETTY),
    (["Found 1 order.", PRETTY], ORDER, f"Found 1 order.\n{PRETTY}"),
    ([f"Found: {PRETTY}."], ORDER, f"Found: {PRETTY}."),
    (['{"id": 1}'], ORDER, f'{{"id": 1}}\n{COMPACT}'),
    (["Shipped."], {"result": "Shipped."}, "Shipped."),
    (["42"], {"result": 42}, "42"),
    ([PRETTY, PRETTY], {"result": [ORDER, ORDER]}, f"{PRETTY}\n{PRETTY}"),
    (["Counted."], {"result": 42}, 'Counted.\n{"result":42}'),
]


def calls(server):
    return [tool_call(f"mcp__{server}__a_b", texts=texts, data=data) for texts, data, _ in RESULTS]


@pytest.fixture(autouse=True)
def as_text(monkeypatch):
    """The helpers would parse a result that is JSON."""
    monkeypatch.setattr("tests.tools.helpers.results", contents)
    monkeypatch.setattr("tests.tools.test_mcp.results", contents)


def contents(request):
    return [m.blocks[0].content for m in request.messages if m.role == "tool"]


async def test_the_data_comes_once_over_stdio():
    got, _ = await play(solo(mcp_servers=[odd_command()]), *calls("odd"), allow=["mcp:odd"])
    assert got == [expected for *_, expected in RESULTS]


async def test_the_data_comes_once_over_http(over_http):  # noqa: F811
    with ModelServer(plain_json) as server:
        got = await over_http(server.origin, *calls("ref"))
    assert got == [expected for *_, expected in RESULTS]
