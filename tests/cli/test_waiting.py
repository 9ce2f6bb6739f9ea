"""What a terminal shows while a model's server is waited for."""

from tests.cli.commands import mobpack, write_team
from tests.model_server import ModelServer, error


def test_a_wait_is_announced_once_and_the_run_goes_on(tmp_path):
    with ModelServer(["One.", *[error(503, "busy")] * 2, "Two."]) as server:
        done = mobpack("run", write_team(tmp_path / "team"), "--prompt", "Go", env=server.env)
    assert done.stdout.strip() == "Two."
    assert done.stderr.count("error 503; trying again for up to 5 minutes") == 1
