"""The main job, and what differs on Windows, in its own CPython under Wine."""

import json
import os
import re
import signal
import socket
import subprocess

import pytest

from e2e.sites import load_mob, plain_host
from e2e.webkit import REVIEW
from e2e.wine import FOR_THE_SUITE, PREFIX, PYTHON, VARIABLES, install_packages, windows_path
from tests.model_server import Answer, ModelServer, last_text
from tests.outside_data import ROOT

pytestmark = pytest.mark.wine

# Those that start no POSIX program and send no signal.
WIDER_SUITE = ["tests/scenarios", "tests/state", "tests/store/test_stores.py"]

LEASE = "# Rent\r\n\r\nIt is 900 € — due monthly.\r\n\r\n# Pets\r\n\r\nNone.\r\n"

WORKER = """
[mobpack]
name = "worker"
version = "1.0.0"
[profiles.lead]
model = "openai/test"
instructions = "Work."
tools.shell = true
tools.python = ["spawn"]
[tools.spawn]
function = "tools/spawn.py:spawn"
"""
SPAWN = '''
import subprocess

def spawn(command: str) -> None:
    """Run a command."""
    subprocess.run(command, shell=True)
'''
# Its parent ends at once, so nothing but a job leads to it. Its connection ends when it does.
ORPHAN = """
import socket, subprocess, sys
if len(sys.argv) == 2:
    subprocess.Popen([sys.executable, *sys.argv, "again"])
else:
    socket.create_connection(("127.0.0.1", int(sys.argv[1]))).recv(1)
"""
WAIT = "import socket, sys; socket.create_connection(('127.0.0.1', int(sys.argv[1]))).recv(1)"
IN_A_RUSSIAN_CONSOLE = """
import ctypes, subprocess, sys
if sys.argv[1] == "inside":
    assert ctypes.windll.kernel32.SetConsoleOutputCP(866)
    from mobpack.cli import main
    del sys.argv[1]
    main()
else:
    command = [sys.executable, __file__, "inside", *sys.argv[1:]]
    done = subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
    sys.stdout.buffer.write(done.stdout or done.stderr)
"""
UNCONFINED = ["--allow=shell:unconfined", "--allow=shell:unattended", "--allow=python:unconfined"]


def test_the_main_job(windows, page, enter):
    windows.mobpack("init", "my team", "--template", "document-review")
    windows.mobpack("build", "my team", "-o", "the team.mobpack")
    windows.mobpack("sign", "the team.mobpack", "--key", "me.key")
    assert "me" in windows.mobpack("verify", "the team.mobpack").stdout
    (windows.folder / "Mietvertrag ü.md").write_bytes(LEASE.encode("cp1252"))

    options = ["--model", "rehearsal", "--allow", "python", "--output", "R&D 100%OS% 'review'"]
    parked = windows.mobpack(
        "run", "the team.mobpack", "--file", "doc=Mietvertrag ü.md", *options, status=4
    )
    assert "Deno" in parked.stderr
    suggested = re.search("To go on: (.*)", parked.stderr)[1]
    typed = (
        f"import subprocess; subprocess.run({f'python -m {suggested}'!a}, shell=True, check=True)"
    )
    windows.script(typed)
    review = windows.folder / "R&D 100%OS% 'review'"
    assert "Mietvertrag ü.md" in (review / "report.md").read_text()
    assert (review / "findings.csv").stat().st_size

    windows.mobpack("web", "build", "the team.mobpack", "--allow", "python", "-o", "my site")
    load_mob(page, enter(plain_host(windows.folder / "my site")) + "licenses.txt")
    assert "lease.md" in page.evaluate(REVIEW)["report"]


@pytest.fixture(scope="module")
def worker(windows):
    files = {"mobpack.toml": WORKER, "tools/spawn.py": SPAWN}
    (windows.folder / "orphan.py").write_text(ORPHAN)
    (windows.folder / "wait.py").write_text(WAIT)
    return ["run", windows.write(files).name, "--prompt", "Go", *UNCONFINED]


def test_the_shell_gives_its_output_in_any_encoding(windows, worker, enter):
    commands = ["echo Привет", 'python -c "print(1, chr(0x20ac))"', "echo no& exit 3"]
    calls = [("shell", {"command": command}) for command in commands]
    server = enter(ModelServer([Answer(calls=calls), "Done ✓"]))

    assert windows.script(IN_A_RUSSIAN_CONSOLE, *worker, env=server.env).strip() == "Done ✓"

    results = [json.loads(message["content"]) for message in server.requests[1]["messages"][-3:]]
    assert results == [
        {"exit_code": 0, "output": "Привет\r\n"},
        {"exit_code": 0, "output": "1 €\r\n"},
        {"exit_code": 3, "output": "no\r\n"},
    ]


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(90)
        yield listener


def lingering(windows, listener):
    """A command that leaves an orphan and then waits. Each of the two connects to `listener`."""
    folder = windows.folder
    port = listener.getsockname()[1]
    return f'python "Z:{folder}/orphan.py" {port} & python "Z:{folder}/wait.py" {port}'


def have_ended(connections):
    for connection in connections:
        with connection:
            connection.settimeout(20)
            try:
                connection.recv(1)
            except ConnectionResetError:
                pass
            except TimeoutError:
                return False
    return True


@pytest.mark.parametrize(
    ("tool", "stop"),
    [
        ("shell", signal.SIGINT),
        ("spawn", signal.SIGINT),
        pytest.param("shell", signal.SIGKILL, marks=pytest.mark.soak),
        pytest.param("spawn", signal.SIGKILL, marks=pytest.mark.soak),
    ],
)
def test_nothing_outlives_mobpack(windows, worker, listener, tool, stop, enter):
    server = enter(ModelServer([Answer(calls=[(tool, {"command": lingering(windows, listener)})])]))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}  # Wine takes no file for these
    with subprocess.Popen(**windows.start_with(worker, server.env), **pipes) as run:
        try:
            children = [listener.accept()[0] for _ in range(2)]
        finally:
            run.send_signal(stop)  # which Wine turns into Ctrl-C, if it is SIGINT

        assert have_ended(children)
        assert run.wait(60) == (130 if stop == signal.SIGINT else -stop)


@pytest.mark.soak
def test_nothing_outlives_a_timeout(windows, worker, listener, enter):
    call = ("shell", {"command": lingering(windows, listener), "timeout_seconds": 10})

    def check(body):
        children = [listener.accept()[0] for _ in range(2)]
        return f"{have_ended(children)} {last_text(body)}"

    server = enter(ModelServer([Answer(calls=[call]), check]))

    said = windows.mobpack(*worker, env=server.env).stdout

    assert said.startswith("True") and "stopped after 10 s" in said


ON_A_SHARE = """
import asyncio, sys
from mobpack.platform.sqlite_store import SqliteStore

async def main():
    for folder in sys.argv[1:]:
        store = SqliteStore(folder + "/runs")
        release = await store.lock("mob")
        print(store._db.execute("PRAGMA journal_mode").fetchone()[0], await store.is_locked("mob"))
        release()
        await store.close()

asyncio.run(main())
"""


def test_a_store_on_a_share_has_no_write_ahead_log(windows, tmp_path):
    share = PREFIX / "dosdevices/unc/files" / f"share-{os.getpid()}"  # Wine's own stand-in for one
    share.parent.mkdir(parents=True, exist_ok=True)
    share.symlink_to(tmp_path)
    try:
        said = windows.script(ON_A_SHARE, "local", f"//files/{share.name}")
    finally:
        share.unlink()

    assert said.splitlines() == ["wal True", "delete True"]


@pytest.mark.soak
@pytest.mark.timeout(1800)
def test_a_first_site_needs_nothing_but_python(windows, starter_site):
    windows.mobpack("init", "first")
    home = {"MOBPACK_HOME": windows_path(windows.folder / "new home")}

    windows.mobpack("web", "build", "first", "-o", "first site", env=home)

    built = [
        {path.name for path in site.glob("static/py*")}
        for site in (windows.folder / "first site", starter_site)
    ]
    assert built[0] == built[1]  # each is named by its content


@pytest.fixture(scope="module")
def with_pytest(tmp_path_factory):
    install_packages(folder := tmp_path_factory.mktemp("packages"), *FOR_THE_SUITE)
    return {"PYTHONPATH": f"{VARIABLES['PYTHONPATH']};{windows_path(folder)}"}


@pytest.mark.soak
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("tests", WIDER_SUITE)
def test_the_wider_suite(windows, with_pytest, tests):
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp", "suite"]

    said = windows.run(
        PYTHON / "python.exe", "-m", "pytest", *options, windows_path(ROOT / tests), env=with_pytest
    )

    assert " passed" in said


WHILE_OPEN = """
import asyncio, os, random
from pathlib import Path

import mobpack
from mobpack.packs.kept_packs import PacksInFolder
from mobpack.packs.opening import open_pack

async def main():
    os.mkdir("in use ✓")
    os.chdir("in use ✓")
    mobpack.init("team")
    mobpack.keygen("a.key")
    trust = mobpack.trust_policy(keys=["a.key.pub"])
    Path("team/assets").mkdir(exist_ok=True)
    Path("team/assets/film.mp4").write_bytes(random.randbytes(9 << 20))
    note = Path("team/assets/note.txt")
    kept = PacksInFolder("kept", trust)
    packs = []
    for edition in b"one", b"two":
        note.write_bytes(edition)
        os.utime(note, (1e9, 1e9))
        mobpack.build("team", "t.mobpack", sign="a.key")
        packs.append(await open_pack("t.mobpack", trust))
        await kept.keep(packs[-1])
        mobpack.sign("t.mobpack", "a.key")
    kept.wait()
    packs += [await kept.reopen(pack.digest) for pack in packs]
    for pack in packs:
        await pack.check_all()
        print((await pack.read("assets/note.txt")).decode())
        pack.close()
    print(mobpack.verify("t.mobpack", trust).digest == packs[1].digest)
    print(*sorted(os.listdir()))
    print(*sorted(path.suffix for path in Path("kept").glob("v1/*/[!.]*")))

asyncio.run(main())
"""


def test_a_pack_that_is_open_is_built_again_and_signed_in_place(windows):
    assert windows.script(WHILE_OPEN).splitlines() == [
        *["one", "two"] * 2,
        "True",
        "a.key a.key.pub kept t.mobpack team",
        ".pieces .pieces",
    ]
