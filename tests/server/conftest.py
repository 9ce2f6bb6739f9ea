import pytest

from tests.model_server import ModelServer
from tests.server.support import Cues, Served, write_pack


@pytest.fixture
def cues():
    return Cues()


@pytest.fixture
def model(cues, monkeypatch):
    """Every program that the test starts finds this model through the usual variables."""
    with ModelServer(cues) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
        cues.release.set()


@pytest.fixture
def pack(tmp_path):
    return write_pack(tmp_path / "crew")


@pytest.fixture
def server(pack, model):
    with Served(pack, "--drain", "0") as served:
        yield served
