"""Mobs share a pack's files and a cap on processes, and notice neither."""

import asyncio
import os
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest

import mobpack
from mobpack.packs.opening import open_pack
from mobpack.platform.caches import trim_caches
from mobpack_runtime.providers.scripted import ScriptedModel, tool_call
from mobpack_runtime.store.memory import MemoryStore
from mobpack_runtime.team import load_team
from tests.scenarios.world import results as results_in
from tests.server.support import soon
from tests.tools.python.helpers import team

SIZE = 3 << 20
CODE = '''
    import os, shutil, sqlite3, subprocess, time
    from pathlib import Path

    def f(code: str):
        """Evaluate."""
        return eval(code)
'''
LOOK = "[Path('assets/big').read_bytes().count(b'b'), Path('assets/small').read_text()]"


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@asynccontextmanager
async def mobs(folder, grant="python"):
    """Gives a function that evaluates code in a tool of the named mob."""
    files = {"assets/big": b"b" * SIZE, "assets/small": "small"}
    pack = await open_pack(team(folder / "team", CODE, files=files))
    loaded = await load_team(pack)
    answers = {}

    def script(request):
        last = request.messages[-1]
        if last.role == "user":
            return tool_call("f", code=last.text)
        answers[request.member] = results_in(request)[-1]
        return "done"

    async def evaluate(name, code, member=None):
        mob = await runtime.open_mob(loaded, name)
        member = member or name
        await mob.ensure_member(member, "lead")
        await mob.wait_work(await mob.send(member, code, origin="internal"))
        return answers[member]

    model = ScriptedModel(script)
    host = mobpack.Host(storage=MemoryStore(), default_llm_client=model, allow=[grant])
    async with mobpack.open_runtime(host) as runtime:
        yield evaluate
    pack.close()


def bytes_in(folder):
    return sum({path.stat().st_ino: path.stat().st_size for path in folder.rglob("*")}.values())


def tool_processes():
    return [each for each in psutil.Process().children() if each.status() != psutil.STATUS_ZOMBIE]


async def test_many_mobs_have_one_copy_of_a_pack(tmp_path, temporary):
    async with mobs(tmp_path) as evaluate:
        looks = await asyncio.gather(*(evaluate(f"m{n}", LOOK) for n in range(4)))
        assert looks == [[SIZE, "small"]] * 4
        assert SIZE < bytes_in(temporary) < 1.1 * SIZE
        trim_caches(older_than_seconds=0)
        assert await evaluate("m0", LOOK) == [SIZE, "small"]
    assert list(temporary.iterdir()) == []


WRITES = [
    "Path('assets/big').write_text('bb')",
    "open('assets/big', 'r+b').truncate(2)",
    "os.truncate('assets/big', 2)",
    "os.chmod('assets/big', 0o600), os.truncate('assets/big', 2)",
    "os.rename('assets/big', 'x'), Path('x').write_text('bb'), os.rename('x', 'assets/big')",
    "os.symlink('assets/big', 'x'), Path('x').write_text('bb')",
    "shutil.copy('assets/big', 'x'), os.truncate('x', 2), os.rename('x', 'assets/big')",
    "subprocess.run('printf bb > assets/big', shell=True, check=True)",
]


async def test_what_one_mob_writes_no_other_sees(tmp_path, temporary):
    async with mobs(tmp_path, "python:unconfined") as evaluate:
        await evaluate("bystander", LOOK)
        for number, write in enumerate(WRITES):
            small = "Path('assets/small').write_text('mine'), Path('new').touch()"
            assert await evaluate(f"m{number}", f"({write}, {small}) and 1") == 1, write
            assert await evaluate(f"m{number}", LOOK) == [2, "mine"], write
            assert await evaluate("bystander", LOOK) == [SIZE, "small"], write
        assert await evaluate("later", f"[*{LOOK}, os.path.exists('new')]") == [
            SIZE,
            "small",
            False,
        ]


async def test_a_confined_tool_cannot_change_a_shared_file(tmp_path):
    async with mobs(tmp_path) as evaluate:
        for write in WRITES:
            await evaluate("writer", f"({write}), 1")
            await evaluate("writer", "Path('x').unlink(missing_ok=True)")
        assert await evaluate("writer", LOOK) == [SIZE, "small"]
        assert await evaluate("bystander", LOOK) == [SIZE, "small"]


async def test_code_that_python_cannot_watch_spoils_no_other_mob(tmp_path):
    writes = [
        "__import__('ctypes').CDLL(None).truncate(b'assets/big', 2)",
        "sqlite3.connect('assets/big') and os.stat('assets/big').st_nlink",
        "sqlite3.connect('file:assets/big?mode=ro', uri=True) and os.stat('assets/big').st_nlink",
    ]
    async with mobs(tmp_path, "python:unconfined") as evaluate:
        await evaluate("bystander", LOOK)
        _, links_if_writable, links_if_not = [
            await evaluate(f"m{number}", write) for number, write in enumerate(writes)
        ]
        assert links_if_writable == 1 < links_if_not
        assert await evaluate("bystander", LOOK) == [SIZE, "small"]


async def test_a_shared_file_that_was_changed_from_outside_is_not_handed_on(tmp_path, temporary):
    async with mobs(tmp_path) as evaluate:
        shared = Path(await evaluate("first", "os.path.abspath('assets/big')"))
        shared.chmod(0o600)
        os.truncate(shared, 2)
        assert await evaluate("second", LOOK) == [SIZE, "small"]


async def test_idle_processes_give_way_to_other_mobs(tmp_path, monkeypatch):
    monkeypatch.setattr("mobpack.tools.python.processes.Processes.max_runners_overall", 2)
    left_by_other_tests = set(tool_processes())
    async with mobs(tmp_path) as evaluate:
        assert await asyncio.gather(*(evaluate(f"m{n}", f"{n}") for n in range(6))) == [*range(6)]

        async def is_within_the_cap():
            return len(set(tool_processes()) - left_by_other_tests) <= 2

        await soon(is_within_the_cap)


async def test_a_mob_with_a_long_queue_starves_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr("mobpack.tools.python.processes.Processes.max_runners_overall", 1)
    async with mobs(tmp_path) as evaluate:
        has_had_its_turn = False

        async def keep_busy(member):
            while not has_had_its_turn:
                await evaluate("busy", "time.sleep(0.01)", member)

        await evaluate("busy", "0")
        busy = asyncio.gather(*(keep_busy(f"w{n}") for n in range(4)))
        assert await evaluate("other", "1 + 1") == 2
        has_had_its_turn = True
        await busy
