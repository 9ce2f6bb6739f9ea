from contextlib import closing

import pytest

from tests.local.hub import Hub


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """No test here can reach the real hub, or read the user's token."""
    with closing(Hub()) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setenv("MOBPACK_LOCAL_THREADS", "1")  # more crawl on a busy machine
        monkeypatch.setenv("MOBPACK_LOCAL_CONTEXT", "1024")
        yield hub
