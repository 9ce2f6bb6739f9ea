import pytest

from tests.files.teams import saving, write_team
from tests.model_server import ModelServer


@pytest.fixture
def model(monkeypatch):
    with ModelServer(saving) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def team(tmp_path):
    return write_team(tmp_path / "team")


@pytest.fixture
def doc(tmp_path):
    path = tmp_path / "my contract.txt"
    path.write_text("Secret clause")
    return path
