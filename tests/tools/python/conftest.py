import pytest

from tests.tools.python.helpers import package_index


@pytest.fixture
def index(monkeypatch):
    with package_index() as index:
        for name, value in index.env.items():
            monkeypatch.setenv(name, value)
        yield index
