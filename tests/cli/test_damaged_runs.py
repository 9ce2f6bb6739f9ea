"""One damaged row costs one run, and no more."""

import sqlite3
from contextlib import closing

import pytest

import mobpack as api
from mobpack.api.mobs import default_store_path
from mobpack_runtime.state.summaries import RUN_PREFIX
from tests.cli.commands import mobpack, mobpack_json, write_team

GARBAGE = b"\xc1 not what was written"


def damage_summary(store, run):
    key = RUN_PREFIX + run.run_id
    return store.execute("UPDATE documents SET value = ? WHERE key = ?", (GARBAGE, key))


def damage_event(store, run):
    stream = "SELECT id FROM streams WHERE name = ?"
    row = f"SELECT max(id) FROM rows WHERE stream = ({stream})"
    name = f"mob/{run.mob_id}/events"
    return store.execute(f"UPDATE rows SET data = ? WHERE id = ({row})", (GARBAGE, name))


@pytest.mark.parametrize("damage", [damage_summary, damage_event])
def test_the_other_runs_are_listed_and_the_damaged_one_is_named(tmp_path, damage):
    folder = write_team(tmp_path / "team")
    damaged = api.run(folder, "Go", model="rehearsal", detach=True)
    sound = api.run(folder, "Go", model="rehearsal", detach=True)
    with closing(sqlite3.connect(default_store_path())) as store, store:
        assert damage(store, damaged).rowcount == 1

    listed = mobpack("runs")
    assert sound.run_id in listed.stdout
    assert f"warning: run {damaged.run_id} cannot be read" in listed.stderr
    statuses = {run["run_id"]: run["status"] for run in mobpack_json("runs")}
    assert statuses == {damaged.run_id: "damaged", sound.run_id: "interrupted"}
    for command in "logs", "resume", "retry", "cancel":
        said = mobpack(command, damaged.run_id, status=1).stderr
        assert "damaged" in said
        assert damaged.run_id in said or damaged.mob_id in said
    assert mobpack_json("resume", sound.run_id)["status"] == "completed"
