"""`run --mob NAME`."""

from tests.cli.commands import mobpack, write_team
from tests.model_server import Answer, ModelServer
from tests.services.helpers import every

MYSELF = {
    "target_kind": "session",
    "type": "current_session",
    "action": {"type": "prompt", "prompt": "wake up"},
}


def edit(folder, old, new):
    file = folder / "mobpack.toml"
    file.write_text(file.read_text().replace(old, new))


def test_members_take_their_profiles_new_model_and_still_remember(tmp_path):
    folder = write_team(tmp_path / "team")
    with ModelServer("ok") as server:
        mobpack("run", folder, "-p", "Monday", "--mob", "desk", env=server.env)
        edit(folder, "openai/test", "openai/newer")
        mobpack("run", folder, "-p", "Tuesday", "--mob", "desk", env=server.env)
    assert [request["model"] for request in server.requests] == ["test", "test", "newer", "newer"]
    assert "Monday" in str(server.requests[-1]["messages"])


def test_a_schedule_that_is_left_behind_is_mentioned(tmp_path):
    folder = write_team(tmp_path / "team")
    edit(folder, '"Write."', '"Write."\ntools.schedule = true')
    plan = Answer(calls=[("meerkat_schedule_create", {"trigger": every(3600), "target": MYSELF})])
    with ModelServer([plan, "one", "two", "one", "two"]) as server:
        planned = mobpack("run", folder, "-p", "Go", "-q", "--mob", "desk", env=server.env)
        other = mobpack("run", folder, "-p", "Go", "-q", "--mob", "other", env=server.env)
    assert planned.stdout == "two\n"
    assert "fires only while the mob is served or open" in planned.stderr
    assert "mobpack serve PACK --mob desk" in planned.stderr
    assert other.stderr == ""
