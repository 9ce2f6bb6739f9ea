"""What each release stored can be removed, with no pack and no trust."""

import shutil
from datetime import timedelta

import pytest

import mobpack
from tests.released.freeze import FOLDER, unpacked
from tests.traces import files_with


@pytest.mark.parametrize("archive", sorted(FOLDER.rglob("*.tar.gz")), ids=lambda a: a.parent.name)
def test_everything_is_removed(archive, tmp_path, monkeypatch, home):
    unpacked(archive, tmp_path)
    monkeypatch.setenv("MOBPACK_HOME", str(tmp_path / "home"))
    shutil.rmtree(tmp_path / "home" / "config", ignore_errors=True)
    runs = mobpack.runs()
    unfinished = {run.run_id for run in runs if run.ended_at is None}

    mobpack.prune(timedelta(0))
    assert unfinished <= {run.run_id for run in mobpack.runs()}
    for run_id in unfinished:
        mobpack.cancel(run_id)
    for mob in mobpack.mob_list():
        mobpack.mob_destroy(mob.mob_id)
    mobpack.rm(*[run.run_id for run in mobpack.runs()])

    data = tmp_path / "home" / "data"
    assert files_with(data, "mob/", *[run.title for run in runs]) == []
    assert list(data.glob("*-packs/v1/*")) == []
