import asyncio
import json
import random
import resource
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from itertools import pairwise

import pytest

import mobpack
from mobpack.platform.sqlite_store import SqliteStore
from mobpack_runtime.agent.transcripts import transcript
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.store.journal import Journal
from tests.cli.busy_mob import FLOW_MEMBER, SENDERS
from tests.outside_data import ROOT
from tests.scenarios.world import World, flow_team, step

BUSY_MOB = [sys.executable, "-m", "tests.cli.busy_mob"]


def notes(folder, kind):
    lines = (folder / "notes").read_text().splitlines()
    return [tuple(line.split()[1:]) for line in lines if line.startswith(kind)]


async def stored_transcripts(folder):
    """Read without driving, so that nothing is repaired first."""
    store = SqliteStore(folder / "store")
    log = await MobLog.open(Journal(store, print), time.time, "crew")
    transcripts = {}
    for name, member in log.state.members.items():
        numbers = await transcript(log.journal, f"{log.prefix}s/{member.spawn.session_id}")
        transcripts[name] = await log.messages.fetch(numbers or [])
    await store.close()
    return transcripts


def finish_and_check(folder):
    subprocess.run([*BUSY_MOB, folder, "finish"], cwd=ROOT, check=True)
    check_nothing_was_lost_or_repeated(folder)


def check_nothing_was_lost_or_repeated(folder):
    members = json.loads((folder / "members.json").read_text())
    texts = {name: [text for _, text in messages] for name, (_, messages) in members.items()}
    replies = {name: sum(role == "assistant" for role, _ in m) for name, (_, m) in members.items()}
    assert {name: tokens for name, (tokens, _) in members.items()} == replies
    heard = [text.split("\n")[-1] for text in texts["hub"] if "[Message from" in text]
    for name in SENDERS:
        jobs = [text for text in texts[name] if text.startswith("job")]
        acknowledged = {job for (job,) in notes(folder, "acknowledged") if name in job}
        assert acknowledged <= set(jobs)
        assert len(jobs) == len(set(jobs))
        assert [job for job in heard if name in job] == jobs
    assert max(Counter(notes(folder, "effect")).values()) == 1
    runs = {run.run_id: run.status for run in mobpack.runs(storage=folder / "store")}
    assert {run_id for (run_id,) in notes(folder, "started")} <= set(runs)
    assert set(runs.values()) == {"completed"}
    assert replies[FLOW_MEMBER] == 5 * len(runs)


@pytest.mark.parametrize(
    "kills", [10, pytest.param(200, marks=[pytest.mark.soak, pytest.mark.timeout(1800)])]
)
def test_a_busy_mob_survives_sigkill_at_random_points(tmp_path, kills):
    chance, recorded, checked = random.Random(kills), set(), 0

    def check_no_recorded_reply_was_asked_for_again():
        nonlocal checked
        asked = notes(tmp_path, "asked")
        assert not recorded.intersection(asked[checked:])
        checked = len(asked)
        for name, messages in asyncio.run(stored_transcripts(tmp_path)).items():
            recorded.update(
                (name, str(a.id)) for a, b in pairwise(messages) if b.role == "assistant"
            )

    for _ in range(kills):
        with subprocess.Popen(
            [*BUSY_MOB, tmp_path, "work"], cwd=ROOT, stdout=subprocess.PIPE
        ) as child:
            assert child.stdout.readline() == b"busy\n"
            time.sleep(chance.uniform(0.0, 0.12))
            child.kill()
        check_no_recorded_reply_was_asked_for_again()
    finish_and_check(tmp_path)
    check_no_recorded_reply_was_asked_for_again()
    assert len(notes(tmp_path, "acknowledged")) > kills


def test_a_disk_that_takes_no_more_gives_a_clear_error_and_a_store_that_opens(tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    failed = subprocess.run(
        [*BUSY_MOB, tmp_path, "work"],
        cwd=ROOT,
        preexec_fn=limit_file_size,
        capture_output=True,
        text=True,
    )
    assert failed.stderr.startswith("store_full: cannot write")
    assert "free some space" in failed.stderr
    assert "Traceback" not in failed.stderr
    finish_and_check(tmp_path)


async def test_a_runtime_carries_on_once_the_disk_has_room_again(tmp_path):
    store = SqliteStore(tmp_path / "store")
    world, crew = World(store), flow_team({f"s{n}": step() for n in range(40)})
    mob = await world.open(crew, "x" * 5000)
    run_id = await mob.start_run()
    store._db.execute("PRAGMA max_page_count = 30")
    with pytest.raises(mobpack.StoreError, match="disk"):
        await mob.wait_run(run_id)
    store._db.execute("PRAGMA max_page_count = 100000")
    assert len((await world.runtime.runs.wait(run_id)).outputs) == 40
    await world.stop()


def test_a_store_from_a_newer_version_is_refused_untouched(tmp_path):
    for name, change in (
        ("schema", "PRAGMA user_version = 2"),
        ("journal", "UPDATE documents SET value = CAST('3' AS BLOB) WHERE key = 'format'"),
    ):
        path = tmp_path / name
        mobpack.run(flow_team({"s": step()}), model="rehearsal", storage=path)
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute(change)
        before = path.read_bytes()
        with pytest.raises(mobpack.StoreError, match="upgrade mobpack"):
            mobpack.run(flow_team({"s": step()}), model="rehearsal", storage=path)
        assert path.read_bytes() == before


def test_a_damaged_store_is_named(tmp_path):
    (tmp_path / "store").write_bytes(b"not a database" * 100)
    with pytest.raises(mobpack.StoreError, match="store"):
        mobpack.runs(storage=tmp_path / "store")
