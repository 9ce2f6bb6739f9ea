import pytest

from tests.cli.commands import mobpack, mobpack_json, write_team
from tests.server.support import RpcError
from tests.traces import files_with


def finished(server, prompt, **more):
    run_id = server.rpc("run/start", prompt=prompt, **more)["run_id"]
    assert server.rpc("run/wait", run_id=run_id)["status"] == "completed"
    return run_id


def test_a_served_run_is_removed_by_the_command_or_through_the_server(server, home):
    by_command, by_rpc, pruned = [finished(server, f"MARKER-{n}") for n in range(3)]
    assert mobpack("rm", by_command).stdout == "Removed 1 run.\n"
    assert files_with(home, "MARKER-0") == []
    assert server.rpc("run/rm", run_ids=[by_rpc])["run_ids"] == [by_rpc]
    assert files_with(home, "MARKER-1") == []
    assert server.rpc("run/prune")["run_ids"] == []
    assert files_with(home, "MARKER-2")
    assert server.rpc("run/prune", older_than=0)["run_ids"] == [pruned]
    assert files_with(home, "MARKER") == []
    finished(server, "It still serves")


def test_a_title_outlasts_its_runs_end_and_goes_with_the_run(server, home):
    run_id = server.rpc("run/start", prompt="hang")["run_id"]
    server.rpc("run/rename", run_id=run_id, title=" MARKER\nfür März ")
    server.rpc("run/cancel", run_id=run_id)
    assert server.rpc("run/get", run_id=run_id)["title"] == "MARKER für März"
    assert [run["title"] for run in server.rpc("run/list")["runs"]] == ["MARKER für März"]
    with pytest.raises(RpcError, match="120 characters, not 121"):
        server.rpc("run/rename", run_id=run_id, title="x" * 121)
    server.rpc("run/rename", run_id=run_id, title="")
    assert server.rpc("run/get", run_id=run_id)["title"] == "hang"

    server.rpc("run/rename", run_id=run_id, title="MARKER")
    server.rpc("run/rm", run_ids=[run_id])
    with pytest.raises(RpcError, match="there is no run"):
        server.rpc("run/rename", run_id=run_id, title="MARKER")
    assert files_with(home, "MARKER") == []


def test_a_run_under_way_is_refused(server):
    run_id = server.rpc("run/start", prompt="hang")["run_id"]
    assert f"mobpack cancel {run_id}" in mobpack("rm", run_id, status=2).stderr
    assert mobpack_json("prune", "--older-than", "0s")["run_ids"] == []
    assert server.rpc("run/get", run_id=run_id)["status"] == "running"


def test_the_served_mob_is_destroyed_through_its_server(server, home):
    run_id = finished(server, "MARKER", mob="crew")
    assert "mobpack mob destroy crew" in mobpack("rm", run_id, status=2).stderr
    assert "Running, open" in mobpack("mob", "list").stdout
    assert mobpack("mob", "destroy", "crew").stdout == "Destroyed mob crew, with 1 run.\n"
    assert files_with(home, "MARKER") == []
    finished(server, "It still serves", mob="crew")


def test_a_server_removes_nothing_of_another_pack(server, tmp_path):
    other = write_team(tmp_path / "other")
    run_id = mobpack_json("run", other, "-p", "Hi")["run_id"]
    mobpack("run", other, "-p", "Hi", "--mob", "theirs")
    with pytest.raises(RpcError, match="there is no run"):
        server.rpc("run/rm", run_ids=[run_id])
    with pytest.raises(RpcError, match="there is no mob"):
        server.rpc("mob/destroy", mob_id="theirs")
    assert server.rpc("run/prune", older_than=0)["run_ids"] == []
    assert [mob["mob_id"] for mob in server.rpc("mob/list_stored")["mobs"]] == ["crew"]
    assert len(mobpack_json("runs")) == 2


def test_prune_trims_the_caches_and_refuses_a_bad_span(home):
    download = home / "cache" / "downloads" / "v1" / "pack"
    download.parent.mkdir(parents=True)
    download.write_bytes(b"x" * 2000)
    mobpack("prune")
    assert "a span like" in mobpack("prune", "--older-than", "-1", status=2).stderr
    assert download.exists()
    assert mobpack_json("prune", "--older-than", "0s")["freed_bytes"] >= 2000
    assert not download.exists()
