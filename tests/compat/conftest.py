from tests.server.conftest import cues, model, pack, server  # noqa: F401
