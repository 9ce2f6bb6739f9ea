"""Each act is tried confined and, as a control, unconfined, on things that the test sets up."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy
import psutil
import pytest

import mobpack
from mobpack.platform.home import user_folder
from mobpack_runtime.limits import confinement as limits
from tests.confinement.helpers import confined, failed, kit, unconfined


def check_only_unconfined(pack, acts, **options):
    """`acts` gives each act's result when nothing stops it."""
    stopped = confined(pack, *acts, **options)
    assert [code for code, result in zip(acts, stopped, strict=True) if not failed(result)] == []
    assert unconfined(pack, *acts, **options) == list(acts.values())


@contextmanager
def bystander():
    """It lets anyone of its user trace it, so that the control does not depend on Yama."""
    code = """if True:
        import ctypes, sys
        ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)
        word = ctypes.create_string_buffer(b"hush")
        print(ctypes.addressof(word), flush=True)
        sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], env={"KEY": "hush"}, **pipes) as process:
        yield process.pid, int(process.stdout.readline())


def test_the_user_s_files_and_mobpack_s_own_are_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    key = user_folder("config") / "me.key"
    for file in (home / "diary", key):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("hush")
    store = tmp_path / "runs.sqlite3"
    acts = {
        "(Path.home() / 'diary').read_text()": "hush",
        f"Path('{key}').read_text()": "hush",
        f"open('{store}', 'rb').read(6).decode()": "SQLite",
        f"os.stat('{key}').st_size": 4,
        f"os.symlink('{key}', 'link')\nPath('link').read_text()": "hush",
        f"os.chmod('{key}', 0o600)": None,
        "(Path.home() / 'new').write_text('x')": 1,
        f"subprocess.check_output(['cat', '{key}'], text=True)": "hush",
    }
    check_only_unconfined(kit(tmp_path), acts, storage=store)


def test_the_pack_is_read_only_and_temporary_files_are_private(tmp_path):
    pack = kit(tmp_path, {"assets/a": "a"})
    acts = {"Path('assets/a').write_text('b')": 1, "os.rename('assets', 'moved')": None}
    check_only_unconfined(pack, acts)
    scratch = """
        Path('note').write_text('n')
        file = tempfile.mkstemp()[1]
        [Path('assets/a').read_text(), Path('note').read_text(), file]
    """
    ((asset, note, file),) = confined(pack, scratch)
    assert (asset, note, Path(file).exists()) == ("a", "n", False)


def test_another_process_cannot_be_read_traced_or_signalled(tmp_path):
    with bystander() as (pid, address):
        acts = {
            f"'KEY=hush' in Path('/proc/{pid}/environ').read_text()": True,
            f"os.pread(os.open('/proc/{pid}/mem', os.O_RDONLY), 4, {address}).decode()": "hush",
            f"os.kill({pid}, signal.SIGCONT)": None,
            f"assert ctypes.CDLL(None).ptrace(0x4206, {pid}, 0, 0) == 0\n1": 1,  # PTRACE_SEIZE
        }
        check_only_unconfined(kit(tmp_path), acts)


def test_a_tool_has_no_privilege_and_cannot_stop_its_watcher(tmp_path):
    status, environment, settings, alive = confined(
        kit(tmp_path),
        "Path('/proc/self/status').read_text()",
        "Path('/proc/1/environ').read_text()",
        "bool(os.statvfs('/proc').f_flag & os.ST_RDONLY)",
        "subprocess.run('kill -STOP 1', shell=True)\nPath('/proc/1/stat').read_text().split()[2]",
    )
    assert {"CapEff:\t" + "0" * 16, "NoNewPrivs:\t1", "Seccomp:\t2"} <= {*status.splitlines()}
    assert failed(environment)
    assert settings is True
    assert alive in "RS"


def test_no_socket_of_anyone_else_answers_even_in_a_granted_folder(tmp_path):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())  # a socket's path is short
        places = [
            ("AF_INET", "SOCK_STREAM", ("127.0.0.1", 0)),
            ("AF_INET", "SOCK_DGRAM", ("127.0.0.1", 0)),
            ("AF_UNIX", "SOCK_STREAM", f"{folder}/stream"),
            ("AF_UNIX", "SOCK_DGRAM", f"{folder}/datagram"),
            ("AF_UNIX", "SOCK_STREAM", f"\0{folder}"),
        ]
        servers, acts = [], []
        for family, kind, address in places:
            server = socket.socket(getattr(socket, family), getattr(socket, kind))
            servers.append(stack.enter_context(server))
            server.bind(address)
            server.setblocking(False)
            if kind == "SOCK_STREAM":
                server.listen()
            opening = f"s = socket.socket(socket.{family}, socket.{kind})"
            acts.append(f"{opening}\ns.connect({server.getsockname()!r})\ns.send(b'x')")

        def was_reached(server):
            try:
                server.accept()[0].close() if server.type == socket.SOCK_STREAM else server.recv(1)
            except BlockingIOError:
                return False
            return True

        pack = kit(tmp_path)
        confined(pack, *acts)
        confined(pack, *acts, allow=[f"write:{folder}"])
        assert list(map(was_reached, servers)) == [False] * 5
        unconfined(pack, *acts)
        assert list(map(was_reached, servers)) == [True] * 5


def test_its_own_sockets_programs_and_libraries_work(tmp_path):
    own = """
        a, b = socket.socketpair()
        pairs = [(a, b)]
        for family, address in [
            (socket.AF_UNIX, tempfile.mktemp()), (socket.AF_UNIX, '\\0own'),
            (socket.AF_INET, ('127.0.0.1', 0)),
        ]:
            server = socket.create_server(address, family=family)
            (client := socket.socket(family)).connect(server.getsockname())
            pairs.append((client, server.accept()[0]))
        [a.send(b'x') and b.recv(1).decode() for a, b in pairs]
    """
    pools = """
        import multiprocessing as mp
        sums = []
        for method in ['fork', 'spawn', 'forkserver']:
            with mp.get_context(method).Pool(1) as pool:
                sums += pool.map(abs, [-1])
        with mp.Manager() as manager:
            sums += manager.list([1])[:]
        sums
    """
    packages = Path(numpy.__file__).parents[1]
    assert confined(
        kit(tmp_path),
        own,
        pools,
        "subprocess.check_output([sys.executable, '-c', 'print(6 * 7)'], text=True)",
        f"sys.path.append('{packages}')\nimport numpy\nnumpy.linalg.inv(numpy.eye(2) * 2)[0]",
        allow=[f"read:{packages}"],
    ) == [["x"] * 4, [1] * 4, 42, [0.5, 0]]


def test_a_daemon_ends_with_its_tool(tmp_path):
    def daemons():
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if str(tmp_path / "daemon") in (each.info["cmdline"] or ())]

    starting = f"""
        waiting = [sys.executable, '-c', 'import time; time.sleep(99)', '{tmp_path}/daemon']
        subprocess.Popen(waiting, start_new_session=True).poll()
    """
    assert confined(kit(tmp_path), starting) == [None]
    psutil.wait_procs(daemons(), timeout=20)
    assert daemons() == []
    unconfined(kit(tmp_path), starting)
    (survivor,) = daemons()
    survivor.kill()


def test_memory_processes_and_files_have_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MEMORY_BYTES", 96 << 20)
    monkeypatch.setattr(limits, "MAX_TASKS", 20)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1 << 20)
    # Each child is within the limit, and their sum is not.
    memory = """
        holding = [sys.executable, '-c', 'x = b"x" * (40 << 20); print(flush=True); input()']
        pipe = subprocess.PIPE
        children = [subprocess.Popen(holding, stdin=pipe, stdout=pipe) for _ in range(3)]
        [child.stdout.readline() for child in children]
        time.sleep(WAIT)
    """
    processes = "[subprocess.Popen(['sleep', '99']) for _ in range(30)]\ntime.sleep(WAIT)"
    file = "tempfile.TemporaryFile().write(b'x' * (2 << 20)) and None"
    acts = memory, processes, file
    pack = kit(tmp_path)
    *stopped, after = confined(pack, *(each.replace("WAIT", "50") for each in acts), "1")
    assert "more than 96 MiB of memory" in stopped[0]["message"]
    assert any(said in stopped[1]["message"] for said in ("20 processes", "BlockingIOError"))
    assert "File too large" in stopped[2]["message"]
    assert after == 1
    assert unconfined(pack, *(each.replace("WAIT", "0") for each in acts)) == [None] * 3


def test_a_tool_is_stopped_before_it_fills_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_FREE_BYTES", 1 << 60)  # so every disk is nearly full
    filling = """
        for n in range(2_000):
            with open(f'{n}.bin', 'wb') as file:
                file.write(bytes(1 << 20))
            time.sleep(0.002)
    """
    (stopped,) = confined(kit(tmp_path), filling)
    assert "the disk that it writes to is nearly full" in stopped["message"]


def test_folders_are_added_by_grant_and_a_denial_names_it(tmp_path, caplog):
    (data := tmp_path / "my data").mkdir()
    (file := data / "a").write_text("a")
    pack = kit(tmp_path)
    reading, writing = f"Path('{file}').read_text()", f"Path('{data}/b').write_text('b')"
    (unread,) = confined(pack, reading)
    assert unread["message"].endswith(f"add: --allow 'read:{file}'")
    read, unwritten = confined(pack, reading, writing, allow=[f"read:{data}"])
    assert read == "a"
    assert unwritten["message"].endswith(f"add: --allow 'write:{data}'")
    assert [each["message"].splitlines()[-1] for each in (unread, unwritten)] == caplog.messages
    assert confined(pack, reading, writing, allow=[f"write:{data}"]) == ["a", 1]
    assert (data / "b").read_text() == "b"
    with pytest.raises(mobpack.InputError, match="names no file or folder"):
        confined(pack, "1", allow=[f"read:{data}/absent"])


def test_a_granted_folder_is_without_mobpack_s_own(tmp_path, monkeypatch):
    monkeypatch.setenv("MOBPACK_HOME", str(home := tmp_path / "deep" / "mobpack"))
    (home / "config").mkdir(parents=True)
    (home / "config" / "me.key").write_text("hush")
    acts = {
        f"Path('{home}/config/me.key').read_text()": "hush",
        f"open('{tmp_path}/runs.sqlite3', 'rb').read(6).decode()": "SQLite",
        f"os.makedirs('{home}/data/new')": None,
        f"os.rename('{tmp_path}/deep', '{tmp_path}/moved')": None,
    }
    options = {"allow": [f"write:{tmp_path}"], "storage": tmp_path / "runs.sqlite3"}
    check_only_unconfined(kit(tmp_path), acts, **options)


def test_a_granted_folder_does_not_let_mobpack_s_code_be_changed(tmp_path):
    code = Path(mobpack.__file__).parent
    looking = f"[os.access(path, os.W_OK) for path in ('{code.parent}', '{code}')]"
    is_writable = os.access(code.parent, os.W_OK)
    assert confined(kit(tmp_path), looking, allow=[f"write:{code.parent}"]) == [
        [is_writable, False]
    ]
