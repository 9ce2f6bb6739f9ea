"""Starts one confined program. It takes three processes:

    the keeper     stays outside, ends as the program ends, and ends the rest if mobpack dies
    the warden     is process 1 inside, so that all end when it does; it watches the limits
    the program

Whatever fails on the way, the program does not start.
"""

import fcntl
import json
import os
import resource
import select
import signal
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from mobpack.confinement.linux import call_filter, kernel, root, watch
from mobpack.confinement.linux.plan import FAILED, PLAN_VARIABLE, Plan

_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1
_RESERVED_PIDS = 300  # which the kernel gives out only once


def main() -> None:
    _or_exit(lambda: _keep(Plan(**json.loads(os.environ[PLAN_VARIABLE]))))


def _or_exit(work: Callable[[], NoReturn]) -> NoReturn:
    try:
        work()
    except BaseException as error:
        _say(getattr(error, "strerror", None) or str(error), getattr(error, "filename", None))
    finally:
        os._exit(FAILED)


def _say(*parts: object) -> None:
    print("mobpack", *filter(None, parts), sep=": ", file=sys.stderr, flush=True)


def _keep(plan: Plan) -> NoReturn:
    owner = os.pidfd_open(plan.owner)
    proxy = socket.socket(socket.AF_UNIX)
    proxy.connect(plan.proxy)
    kernel.become_own_user()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets only the signals that it handles
    to_warden, to_keeper = socket.socketpair()
    if (warden := os.fork()) == 0:
        to_warden.close()
        os.close(owner)
        _or_exit(lambda: _guard(plan, to_keeper, proxy))
    to_keeper.close()

    is_orphaned = owner in select.select([owner, to_warden.fileno()], [], [])[0]
    report = b"" if is_orphaned else to_warden.recv(16)
    os.kill(warden, signal.SIGKILL)
    os.waitpid(warden, 0)  # which returns once all inside have ended
    if plan.leftovers and select.select([owner], [], [], 0)[0]:
        import shutil

        shutil.rmtree(plan.leftovers, ignore_errors=True)
    _exit_as(int(report or FAILED))


def _exit_as(code: int) -> NoReturn:
    if code < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _guard(plan: Plan, keeper: socket.socket, proxy: socket.socket) -> NoReturn:
    kernel.unshare(kernel.NEW_MOUNTS | kernel.NEW_NETWORK | kernel.NEW_IPC | kernel.NEW_HOST_NAME)
    variables = plan.variables | _open_network(proxy)
    rules = root.new_rules()
    _set_limit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    root.enter(plan.mounts, plan.sources, plan.links, plan.memory_bytes)
    _limit_namespace(plan)
    kernel.make_read_only("/proc")
    kernel.forbid_inspection()
    floors = watch.disk_floors(plan)
    if (program := os.fork()) == 0:
        _or_exit(lambda: _run(plan, variables, lambda: root.restrict(rules, plan.mounts)))

    ends = [keeper.fileno(), os.pidfd_open(program)]
    while keeper.fileno() not in select.select(ends, [], [], plan.watch_seconds)[0]:
        code = _reap(program)
        if code is None and (excess := watch.excess(plan, floors)):
            os.kill(-1, signal.SIGKILL)  # all in this namespace but this one
            _say("stopped", excess)
            code = -signal.SIGKILL
        if code is not None:
            keeper.send(b"%d" % code)
            break
    os._exit(0)


def _reap(program: int) -> int | None:
    """The program's exit code, if it has ended. Orphans are the warden's children too."""
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == program:
            return os.waitstatus_to_exitcode(status)
        if not ended:
            return None


def _open_network(proxy: socket.socket) -> dict[str, str]:
    """The network has only a loopback of its own. mobpack answers on one port of it."""
    with proxy, socket.socket() as listener:
        fcntl.ioctl(listener, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        socket.send_fds(proxy, [b"."], [listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    return dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], url)


def _limit_namespace(plan: Plan) -> None:
    Path("/proc/sys/user/max_user_namespaces").write_text("0")
    # RLIMIT_NPROC does not bind root. Before Linux 6.14 this setting is the whole machine's.
    major, minor = os.uname().release.replace("-", ".").split(".")[:2]
    if os.geteuid() == 0 and (int(major), int(minor)) >= (6, 14):
        Path("/proc/sys/kernel/pid_max").write_text(str(_RESERVED_PIDS + plan.max_tasks))


def _run(plan: Plan, variables: dict[str, str], restrict: Callable[[], None]) -> NoReturn:
    os.setsid()  # so that it shares no group and no terminal with those outside
    os.chdir(plan.folder)
    _set_limit(resource.RLIMIT_NPROC, plan.max_tasks)
    _set_limit(resource.RLIMIT_FSIZE, plan.max_file_bytes)
    kernel.drop_capabilities(int(Path("/proc/sys/kernel/cap_last_cap").read_text()))
    restrict()
    kernel.filter_calls(call_filter.instructions(os.uname().machine))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(plan.command[0], plan.command, variables)


def _set_limit(kind: int, wanted: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    value = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
    resource.setrlimit(kind, (value, value))
