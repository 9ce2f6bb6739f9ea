import pytest

from mobpack.packs.building import build
from mobpack.packs.keys import keygen
from mobpack.packs.trust import add_key
from tests.packs.helpers import make_team


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ana():
    """A key that the user trusts."""
    keygen("ana.key")
    add_key("ana.key.pub")
    return "ana.key"


@pytest.fixture
def bo():
    """A key that the user does not know."""
    keygen("bo.key")
    return "bo.key"


@pytest.fixture
def signed(ana):
    return build(make_team(), "team.mobpack", sign=ana).path
