"""A server that a test can stop and start again at the same address."""

from contextlib import ExitStack

import pytest

from tests.outside_data import TEST_CACHE
from tests.server.support import TOKEN, Served, write_pack


class Operator:
    def __init__(self, folder, env):
        self.folder = folder
        self.env = env
        self.server = None
        self._running = ExitStack()

    def start(self, text, *options):
        """Returns the owner's link."""
        self.stop()
        port = str(self.server.port if self.server else 0)
        options = "--port", port, "--drain", "0", "--allow", "python", *options
        served = Served(write_pack(self.folder, text), *options, env=self.env)
        self.server = self._running.enter_context(served)
        return self.link(TOKEN)

    def link(self, token):
        return f"{self.server.url}/#token={token}"

    def stop(self):
        self._running.close()

    def kill(self):
        self.server.process.kill()
        self.server.process.wait()


@pytest.fixture
def operator(server, home, tmp_path):
    (TEST_CACHE / "web").mkdir(parents=True, exist_ok=True)
    (home / "cache").mkdir(exist_ok=True)
    (home / "cache" / "web").symlink_to(TEST_CACHE / "web")
    operator = Operator(tmp_path / "team", server.env)
    yield operator
    operator.stop()
