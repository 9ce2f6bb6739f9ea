"""Tools in their child processes."""

import asyncio
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import mobpack
from mobpack_runtime.limits import pack_tools as limits
from mobpack_runtime.providers.scripted import ScriptedModel, tool_call
from tests.model_server import Answer, ModelServer
from tests.polling import wait_until
from tests.scenarios.world import until
from tests.tools.helpers import skip_ahead
from tests.tools.python.helpers import results, results_in, team

RUN = """
    import asyncio, ctypes, os, subprocess, sys, threading, time
    from pathlib import Path

    def f(code: str, call_key: str):
        "Evaluate."
        return eval(code)

    def forever(act):
        while True:
            act()
"""


def run(code):
    return tool_call("f", code=code)


def is_gone(pid):
    def has_ended():
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return wait_until(has_ended, 20)


def hang_after_writing(file):
    return f"Path({str(file)!r}).write_text(os.getcwd()), time.sleep(99)"


def writing(folder):
    return ["python", f"write:{folder}"]


def descendants(pid=None):
    return [each.pid for each in psutil.Process(pid).children(recursive=True)]


def test_arguments_arrive_as_their_types_and_results_leave_as_json(tmp_path):
    code = """
        from __future__ import annotations
        import asyncio, datetime, decimal, enum
        from dataclasses import dataclass
        from typing import TYPE_CHECKING, Literal, TypedDict
        if TYPE_CHECKING:
            from nowhere import Result

        class Level(enum.Enum):
            LOW = "low"
        class Span(TypedDict):
            start: datetime.date
        @dataclass
        class Cat:
            kind: Literal["cat"]
        @dataclass
        class Dog:
            kind: Literal["dog"]
            level: Level = Level.LOW

        def f(pets: list[Cat | Dog], span: Span | None, ids: set[int], at: tuple[float, ...],
              text: datetime.date | str, more: dict[str, Level], n: int = 7) -> Result:
            "Show."
            return repr((pets, span, ids, at, text, more, n))

        async def g():
            "Give."
            await asyncio.sleep(0)
            return [Dog("dog"), {2, 1}, datetime.date(2030, 1, 2), decimal.Decimal("1.10"), "é🔥"]
    """
    pets, span = [{"kind": "dog", "level": "low"}], {"start": "2030-01-02"}
    given = {"pets": pets, "span": span, "ids": [1.0], "at": [1], "text": "x", "more": {"a": "low"}}
    calls = tool_call("f", **given), tool_call("g"), tool_call("f", **given, call_key="mine")
    shown, value, refused = results(team(tmp_path, code, "fg"), *calls)
    assert shown == (
        "([Dog(kind='dog', level=<Level.LOW: 'low'>)], {'start': datetime.date(2030, 1, 2)}, "
        "{1}, (1.0,), 'x', {'a': <Level.LOW: 'low'>}, 7)"
    )
    assert value == [{"kind": "dog", "level": "low"}, [1, 2], "2030-01-02", "1.10", "é🔥"]
    assert refused["error"] == "invalid_arguments"


def test_a_tool_uses_helpers_and_assets_from_the_pack_and_not_the_folder(tmp_path, monkeypatch):
    code = """
        from pathlib import Path
        import near
        from lib.far import WORD

        def f():
            "Read."
            return [near.WORD, WORD, (Path(__file__).parents[1] / "assets/é a.txt").read_text()]
    """
    files = {"tools/near.py": "WORD = 'near'", "lib/far.py": "from . import WORD"}
    files |= {"lib/__init__.py": "WORD = 'far'", "assets/é a.txt": "naïve"}
    files |= {"lib/job.py": 'from .far import WORD\ndef g():\n    "Say."\n    return WORD'}
    folder = team(tmp_path, code, {"f": {}, "g": {"function": "lib/job.py:g"}}, files)
    monkeypatch.chdir(folder / "tools")
    monkeypatch.setenv("PYTHONPATH", str(folder / "tools"))

    def edit_then_call(_):
        (folder / "tools/near.py").write_text("WORD = 'edited'")
        return tool_call("f")

    assert results(folder, edit_then_call, tool_call("g")) == [["near", "far", "naïve"], "far"]


def test_a_tool_gets_no_secret_open_file_or_package_of_ours(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hush")
    monkeypatch.setenv("ANY_NAME", "hush")
    opened = "[os.path.realpath(path) for path in Path('/dev/fd').iterdir()]"
    calls = map(run, ["dict(os.environ)", opened, "__import__('msgspec')"])
    environment, files, imported = results(team(tmp_path, RUN), *calls)
    assert "PATH" in environment
    assert "hush" not in environment.values()
    assert "MOBPACK_HOME" not in environment
    assert files
    assert not [file for file in files if "sqlite" in file]
    assert "No module named 'msgspec'" in imported["message"]


@pytest.mark.parametrize(
    ("code", "error", "said"),
    [
        ("1 / 0", "tool_error", "ZeroDivisionError: division by zero (tools/kit.py, line 7)"),
        ("sys.exit(3)", "tool_error", "SystemExit: 3"),
        ("input()", "tool_error", "EOFError"),
        ("object()", "tool_error", "holds a object"),
        ("chr(0xD800)", "tool_error", "surrogates not allowed"),
        (f"'x' * {limits.MAX_RESULT_BYTES}", "tool_error", "the result has more than"),
        ("print('dying'), os._exit(3)", "tool_crashed", "status 3. Its last output:\ndying"),
        ("os.kill(os.getpid(), 9)", "tool_crashed", "status -9"),
        ("os.write(4, b'junk\\n'), time.sleep(99)", "tool_crashed", "wrote to the channel"),
        ("forever(int)", "timed_out", "stopped after 2 s"),
        ("asyncio.sleep(99)", "timed_out", "stopped after 2 s"),
        ("forever(lambda: print('x' * 9999))", "timed_out", "xxx"),
    ],
)
def test_a_fault_is_a_tool_error_and_the_next_call_works(tmp_path, capfd, code, error, said):
    # Only a call that never ends gets the short timeout, so a busy machine cannot trip it.
    tools = {"f": {}, "hasty": {"function": "tools/kit.py:f", "timeout_ms": 2000}}
    faulty = tool_call("hasty" if error == "timed_out" else "f", code=code)
    fault, after = results(team(tmp_path, RUN, tools), faulty, run("print('hi', end='') or 2 + 2"))
    assert (fault["error"], after) == (error, 4)
    assert said in fault["message"]
    assert len(fault["message"]) < limits.OUTPUT_BYTES + 100
    assert capfd.readouterr() == ("", "")


def test_a_module_that_cannot_be_imported_fails_only_its_own_tool(tmp_path):
    broken = {"tools/broken.py": 'import absent\ndef g():\n    "Never."'}
    folder = team(tmp_path, RUN, {"f": {}, "g": {"function": "tools/broken.py:g"}}, broken)
    fault, after = results(folder, tool_call("g"), run("asyncio.run(asyncio.sleep(0, 4))"))
    assert "No module named 'absent' (tools/broken.py, line 1)" in fault["message"]
    assert after == 4


async def test_a_slow_import_is_not_on_the_call_s_clock(tmp_path, monkeypatch):
    began, may_end = tmp_path / "began", tmp_path / "may_end"
    importing = f"""
    Path({str(began)!r}).touch()
    while not Path({str(may_end)!r}).exists():
        time.sleep(0.01)
    """
    folder, model = team(tmp_path / "team", RUN + importing), ScriptedModel([run("1"), "done"])
    allow = writing(tmp_path)
    running = asyncio.create_task(mobpack.run_async(folder, "go", model=model, allow=allow))
    await until(began.exists)
    await skip_ahead(monkeypatch, limits.CALL_MS / 1000 + 1)
    may_end.touch()
    await running
    assert results_in(model.requests[-1]) == [1]


def test_calls_run_side_by_side_and_a_crash_harms_no_other(tmp_path):
    mark = f"Path({str(tmp_path / 'mark')!r})"
    waiting = f"any({mark}.exists() or time.sleep(0.01) for _ in range(3000))"
    calls = [run(waiting), run(waiting), run(f"{mark}.touch(), os._exit(1)")]
    first, second, crashed = results(team(tmp_path, RUN), calls, allow=writing(tmp_path))
    assert (first, second, crashed["error"]) == (True, True, "tool_crashed")


def test_many_calls_share_a_bounded_number_of_processes(tmp_path, monkeypatch):
    monkeypatch.setattr("mobpack.tools.python.processes.Processes.max_runners", 2)
    (seen := tmp_path / "seen").mkdir()
    meeting = f"""
    PROCESS = os.urandom(8).hex()
    def meet():
        Path({str(seen)!r}, PROCESS).touch()
        while len(os.listdir({str(seen)!r})) < 2:
            time.sleep(0.01)
        time.sleep(0.03)  # which would start a third process, if one were allowed
    """
    calls = [run(f"meet() or [{n}, PROCESS, call_key]") for n in range(20)]
    answers = results(team(tmp_path, RUN + meeting), calls, allow=writing(seen))
    numbers, processes, keys = zip(*answers, strict=True)
    assert numbers == tuple(range(20))
    assert (len(set(processes)), len(set(keys))) == (2, 20)


def test_an_idle_process_ends_and_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "IDLE_SECONDS", 0.01)

    async def later(request):
        for process in {*descendants()} - before:
            assert await asyncio.to_thread(is_gone, process)
        return counting

    before = {*descendants()}
    counting = run("CALLS.append(1) or len(CALLS)")
    assert results(team(tmp_path, RUN + "\n    CALLS = []"), counting, later) == [1, 1]


@pytest.mark.parametrize("grant", ["python", "python:unconfined"])
def test_a_run_leaves_no_process_or_file(tmp_path, grant):
    before = {*descendants()}
    started = set()

    def look(_):
        started.update({*descendants()} - before)
        return run("os.getcwd()")

    starting = run("subprocess.Popen(['sleep', '99']).pid")
    _, folder = results(team(tmp_path, RUN), starting, look, allow=[grant])
    assert len(started) >= 2
    assert all(map(is_gone, started))
    assert not Path(folder).exists()


@pytest.mark.parametrize("grant", ["python", "python:unconfined"])
def test_a_hanging_tool_does_not_outlive_a_killed_runtime(tmp_path, monkeypatch, grant):
    note = tmp_path / "note"
    with ModelServer([Answer(calls=[("f", {"code": hang_after_writing(note)})]), "done"]) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        command = ["run", team(tmp_path / "team", RUN), "-p", "go", "--allow", grant]
        command += ["--allow", f"write:{tmp_path}"]
        with subprocess.Popen([sys.executable, "-m", "mobpack", *command]) as runtime:
            wait_until(lambda: runtime.poll() is not None or (note.exists() and note.read_text()))
            started = descendants(runtime.pid)
            runtime.kill()
    assert started
    assert all(map(is_gone, started))
    assert not Path(note.read_text()).exists()


@pytest.mark.parametrize("flag", ["read_only", "idempotent", None])
async def test_an_interrupted_call_is_repeated_with_its_key_only_if_that_is_safe(tmp_path, flag):
    note = tmp_path / "note"
    code = f"[call_key, Path({str(note)!r}).read_text()] if Path({str(note)!r}).exists() else "
    code += f"(Path({str(note)!r}).write_text(call_key), time.sleep(99))"
    folder, ids = team(tmp_path / "team", RUN, {"f": {flag: True} if flag else {}}), []
    options = {"allow": writing(tmp_path), "on_start": ids.append}
    running = asyncio.create_task(
        mobpack.run_async(folder, "go", model=ScriptedModel(run(code)), **options)
    )
    await until(lambda: running.done() or (note.exists() and note.read_text()))
    running.cancel()
    await asyncio.wait([running])
    await mobpack.resume_async(ids[0], model=(model := ScriptedModel("done")), **options)
    (result,) = results_in(model.requests[-1])
    assert result == [note.read_text()] * 2 if flag else result["error"] == "outcome_unknown"


def test_a_call_s_change_of_directory_does_not_reach_the_next(tmp_path):
    before, _, after = results(
        team(tmp_path, RUN), run("os.getcwd()"), run("os.chdir('tools')"), run("os.getcwd()")
    )
    assert before == after


def test_a_module_may_choose_its_own_directory(tmp_path):
    folder = team(tmp_path, RUN + "\n    os.chdir(Path(__file__).parent)")
    assert results(folder, run("os.listdir()")) == [["kit.py"]]


def test_the_pack_s_copy_is_made_again_if_it_was_cleaned_away(tmp_path):
    cleaning = run("__import__('shutil').rmtree(os.getcwd()), os._exit(1)")
    calls = cleaning, run("os.listdir('tools')")
    assert results(team(tmp_path, RUN), *calls, allow=["python:unconfined"])[1] == ["kit.py"]


def test_a_tool_can_run_the_pack_s_executable_files(tmp_path):
    folder = team(tmp_path, RUN, files={"hooks/a.sh": "#!/bin/sh\nexit 7"}, include=["hooks/"])
    assert results(folder, run("subprocess.call('hooks/a.sh')")) == [7]


def test_paths_and_the_keys_of_a_result_are_converted_too(tmp_path):
    code = """
        import dataclasses, datetime, enum, pathlib
        @dataclasses.dataclass
        class Totals:
            by_day: dict
        def f():
            "Count."
            by_day = {datetime.date(2030, 1, 2): [{enum.Enum("E", "A").A: 3, None: 4}]}
            return Totals(by_day), pathlib.Path("assets/a.txt")
    """
    totals = {"by_day": {"2030-01-02": [{"1": 3, "null": 4}]}}
    assert results(team(tmp_path, code), tool_call("f")) == [[totals, "assets/a.txt"]]
