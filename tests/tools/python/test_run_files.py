"""A tool's working directory: the run's `in/` and `out/`, and nothing of another run."""

import asyncio
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

import mobpack
from mobpack.packs.opening import open_pack
from mobpack_runtime.files.sources import NewFile, joined
from mobpack_runtime.providers.scripted import ScriptedModel, reply, tool_call
from mobpack_runtime.store.memory import MemoryStore
from mobpack_runtime.team import load_team
from tests.scenarios.world import results as results_in
from tests.tools.python.helpers import team

CODE = '''
    import os, shutil, subprocess, sys, time
    from pathlib import Path

    def f(code: str):
        """Run it, and give its last line's value."""
        *statements, last = code.split("\\n")
        names = dict(globals())
        exec("\\n".join(statements), names)
        return eval(last, names)

    def g(code: str):
        """The same, and safe to repeat."""
        return f(code)

    def put(path, text, mode="w"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with open(path, mode) as file:
            file.write(text)

    def look(folder="out"):
        return {p.as_posix(): p.read_text() for p in Path(folder).rglob("*") if p.is_file()}

    def meet(folder, name, count):
        """Wait until that many calls are under way."""
        Path(folder, name).touch()
        while len(os.listdir(folder)) < count:
            time.sleep(0.002)
'''
GRANTS = ["python", "python:unconfined"]


def run(code, tool="f"):
    return tool_call(tool, code=code)


@asynccontextmanager
async def one_mob(folder, *allow, storage=None):
    """Gives a function that makes a run of calls in one named mob, and gives results and files."""
    pack = await open_pack(team(folder / "team", CODE, {"f": {}, "g": {"idempotent": True}}))
    loaded = await load_team(pack)
    lines = []
    model = ScriptedModel(lambda request: lines.pop(0))
    storage = storage or folder / "store.db"
    host = mobpack.Host(storage=storage, default_llm_client=model, allow=allow or ["python"])

    async def make_run(*turns, **inputs):
        lines[:] = [reply(*turn) if isinstance(turn, list) else turn for turn in turns] + ["done"]
        files = {"doc": [NewFile.of(name, content) for name, content in inputs.items()]}
        mob = await runtime.open_mob(loaded, "desk")
        report = await mob.run("go", files=files if inputs else None)
        assert report.status == "completed", report.error
        kept = await runtime.runs.open_files(report.run_id)
        outputs = {file.name: await joined(kept.read(file.name)) for file in report.files}
        count = sum(len(turn) if isinstance(turn, list) else 1 for turn in turns)
        return results_in(model.requests[-1])[-count:], outputs

    async with mobpack.open_runtime(host) as runtime:
        yield make_run
    pack.close()


@pytest.mark.parametrize("grant", GRANTS)
async def test_what_a_call_writes_changes_or_deletes_is_the_run_s(tmp_path, grant):
    async with one_mob(tmp_path, grant) as make_run:
        results, outputs = await make_run(
            run("put('out/a/é.txt', look('in')['in/doc']), put('out/b', '1'), put('out/c', '')"),
            run("put('out/b', '2'), put('note', 'whole'), os.replace('note', 'out/d')"),
            run("Path('out/big').write_bytes(b'0123456' * 400_000), os.remove('out/a/é.txt')"),
            run("os._exit(0)"),
            run("[os.path.getsize('out/big'), os.remove('out/big'), look()]"),
            run("shutil.copy('in/doc', 'out/a'), put('out/a', '!', 'a')"),
            doc="naïve",
        )
    assert results[4] == [2_800_000, None, {"out/b": "2", "out/c": "", "out/d": "whole"}]
    assert outputs == {"a": "naïve!".encode(), "b": b"2", "c": b"", "d": b"whole"}


@pytest.mark.parametrize("grant", GRANTS)
async def test_an_input_is_the_stored_file_itself_and_cannot_be_changed(tmp_path, grant):
    attempts = ["put('in/doc', 'x')", "os.remove('in/doc')", "put('in/new', 'x')"]
    attempts += ["os.rename('in/doc', 'out/doc')", "os.truncate('in/doc', 0)"]
    async with one_mob(tmp_path, grant) as make_run:
        (number, *refusals, _, seen), outputs = await make_run(
            run("os.stat('in/doc').st_ino"),
            *map(run, attempts),
            run("subprocess.call('echo x > in/doc', shell=True), os._exit(0)"),
            run("look('in')"),
            doc="original",
        )
        (stored,) = [p for p in tmp_path.glob("store.db-files/*/*") if p.stat().st_ino == number]
    assert [refusal["error"] for refusal in refusals] == ["tool_error"] * len(attempts)
    assert (seen, stored.read_text(), outputs) == ({"in/doc": "original"}, "original", {})


async def test_an_input_on_another_file_system_is_not_copied_either(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        async with one_mob(tmp_path, storage=Path(elsewhere, "store.db")) as make_run:
            (seen, refusal), _ = await make_run(
                run("os.stat('in/doc').st_dev, look('in')"), run("put('in/doc', 'x')"), doc="far"
            )
        assert seen == [Path(elsewhere).stat().st_dev, {"in/doc": "far"}]
    assert "Read-only" in refusal["message"]


async def test_a_failed_call_leaves_nothing(tmp_path):
    half = "put('out/kept', 'spoilt'), put('out/new/half', 'x'), os.remove('out/other')"
    async with one_mob(tmp_path, storage=MemoryStore()) as make_run:
        results, outputs = await make_run(
            run("put('out/kept', look('in')['in/doc']), put('out/other', 'o')"),
            run(f"{half}, 1 / 0"),
            run(f"{half}, os._exit(1)"),
            run(f"{half}, object()"),
            run("sorted(os.listdir('out')), look()"),
            doc="k",
        )
    assert results[-1] == [["kept", "other"], {"out/kept": "k", "out/other": "o"}]
    assert outputs == {"kept": b"k", "other": b"o"}


async def test_no_link_or_odd_name_takes_anything_out_or_in(tmp_path):
    (private := tmp_path / "private").mkdir()
    (secret := private / "secret").write_text("hush")
    acts = [
        f"os.symlink({str(secret)!r}, 'out/a')",
        f"os.symlink({str(private)!r}, 'out/a')",
        f"os.link({str(secret)!r}, 'out/a')",
        f"os.rmdir('out'), os.symlink({str(private)!r}, 'out')",
        "os.mkfifo('out/a')",
        "put('out/..\\\\a', 'x')",
        "put('out/a\\nb', 'x')",
        "put('out/\\udcff', 'x')",
        "put('out/a', 'x'), put('out/A', 'y')",
    ]
    async with one_mob(tmp_path, "python:unconfined") as make_run:
        (*refusals, seen), outputs = await make_run(*map(run, acts), run("look()"))
    assert all("out/" in each["message"] or "link" in each["message"] for each in refusals)
    assert (seen, outputs, [*private.iterdir()]) == ({}, {}, [secret])


def together(tmp_path, name, *bodies, tool="f"):
    """Calls that each do their part, and return only once all have."""
    (place := tmp_path / "meetings" / name).mkdir(parents=True)
    return [
        run(f"{body}\nmeet({str(place)!r}, '{number}', {len(bodies)})\nlook()", tool)
        for number, body in enumerate(bodies)
    ]


async def test_parallel_calls_neither_see_nor_lose_each_other_s_writes(tmp_path):
    count = "put('out/{0}', str(int(look().get('out/{0}', 0)) + 1))"
    turns = [
        together(tmp_path, "own", "put('out/a', 'a')", "put('out/b', 'b')"),
        together(tmp_path, "log", "put('out/a', '1', 'a')", "put('out/a', '2', 'a')"),
        together(tmp_path, "last", "put('out/b', 'xx')", "put('out/b', 'y')"),
        [run("put('out/m', '0'), put('out/n', '0')")],
        together(tmp_path, "again", count.format("m"), count.format("m"), tool="g"),
        together(tmp_path, "once", count.format("n"), count.format("n")),
    ]
    async with one_mob(tmp_path, "python", f"write:{tmp_path / 'meetings'}") as make_run:
        results, outputs = await make_run(*turns)
    assert results[:2] == [{"out/a": "a"}, {"out/b": "b"}]
    assert outputs["a"] in (b"a12", b"a21")
    assert outputs["b"] in (b"xx", b"y")
    assert (outputs["m"], outputs["n"]) == (b"2", b"1")
    assert [each["error"] for each in results if "error" in each] == ["file_conflict"]


@pytest.mark.parametrize("grant", GRANTS)
async def test_a_run_sees_no_file_of_another_in_the_same_mob(tmp_path, grant):
    seen = run("[look('in'), look(), os.path.exists('note')]")
    async with one_mob(tmp_path, grant) as make_run:
        await make_run(run("put('out/a', 'a'), put('note', 'n')"), first="1")
        await make_run(run("put('note', 'n')"))
        await make_run(run("put('out/b', 'b')"))
        assert await make_run(seen) == ([[{}, {}, False]], {})
        assert await make_run(seen, second="2") == ([[{"in/second": "2"}, {}, False]], {})
        process = run("os.getcwd()")
        assert await make_run(process) == await make_run(process)


async def test_a_locked_or_bottomless_folder_is_removed_too(tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    dig = "for _ in range(3000): os.mkdir('d'); os.chdir('d')\nos.chmod('..', 0)"
    async with one_mob(tmp_path) as make_run:
        assert await asyncio.wait_for(make_run(run(dig)), 60) == ([None], {})
    assert list(temporary.iterdir()) == []
