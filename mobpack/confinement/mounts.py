"""The file system that a confined program sees: each path where it is outside, or not at all."""

import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from mobpack.confinement.policy import KERNEL_FOLDERS, STORE_FOLDERS, Policy, own_folders

# The one behind a virtual environment, whose packages are not a tool's.
INTERPRETER = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
TEMPORARY = Path("/tmp")

_ROOT = Path("/")
_SHARED_MEMORY = Path("/dev/shm")
_SOFTWARE = "bin sbin lib lib32 lib64 libexec include"
# By name, since /etc and /usr/src also hold secrets, and root owns them all.
_SETTINGS = """
    alternatives ca-certificates crypto-policies fonts group hosts ld.so.cache ld.so.conf
    ld.so.conf.d localtime mime.types nsswitch.conf os-release passwd pki/ca-trust pki/tls/cert.pem
    pki/tls/certs pki/tls/openssl.cnf protocols services ssl/cert.pem ssl/certs ssl/openssl.cnf
    timezone
"""
_OTHERS = "/usr/share /usr/local/share /nix/store /sys/devices/system/cpu"
_DEVICES = "null zero full random urandom"
_MAX_LINKS = 40

Kind = Literal["read", "write", "device", "temporary", "hidden"]


class Layout(NamedTuple):
    mounts: dict[Path, Kind]  # by real path
    links: dict[Path, str]  # the symbolic links that lead to them
    writable: tuple[Path, ...] = ()  # where a program may have planted a link

    def kind_at(self, path: Path) -> Kind | None:
        """Of the mount that holds this real path."""
        holders = (self.mounts.get(each) for each in (path, *path.parents))
        return next(filter(None, holders), None)

    def add(self, kind: Kind, paths: Iterable[Path]) -> None:
        for path in paths:
            if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises if it may not look)
                continue
            links = dict(_links_on(path))
            if any(map(self._is_writable, links)):
                if self._is_writable(path.resolve()):  # and so in view already
                    self.links.update(links)
                continue
            self.links.update(links)
            if (real := path.resolve()) == _ROOT:  # which cannot be mounted over
                entries = [each for each in _ROOT.iterdir() if each.resolve() != _ROOT]
                self.add(kind, [each for each in entries if each not in KERNEL_FOLDERS])
            else:
                self.mounts[real] = kind

    def _is_writable(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.writable))

    @property
    def temporary(self) -> Path:
        """The folder for temporary files. A grant may have taken the place of the usual one."""
        return TEMPORARY if self.mounts[TEMPORARY] == "temporary" else _SHARED_MEMORY


def layout_of(policy: Policy) -> Layout:
    writable = tuple(path.resolve() for path in (*policy.write, *policy.granted.write))
    layout = Layout({TEMPORARY: "temporary", _SHARED_MEMORY: "temporary"}, {}, writable)
    layout.add("device", (Path("/dev", name) for name in _DEVICES.split()))
    layout.add("read", [*_system(), *python_paths(sys.base_prefix), INTERPRETER])
    layout.add("read", [*policy.read, *policy.granted.read])
    layout.add("write", [*policy.write, *policy.granted.write])
    # A program that could change these would run unconfined at the next start.
    layout.add("read", [path for path in own_code() if layout.kind_at(path) == "write"])
    _hide(policy.granted.hidden, layout)
    if policy.is_workspace:
        layout.add("write" if policy.folder in policy.write else "temporary", [policy.folder])
        layout.add("read", [entry for entry in policy.folder.iterdir() if entry.name != "out"])
    layout.add("read", policy.stand_ins)
    _guard_parents(layout)
    return layout


def python_paths(prefix: str) -> list[Path]:
    """Not the whole prefix, which may be the home folder or ~/.local."""
    names = [*_SOFTWARE.split(), "pyvenv.cfg", "share/zoneinfo", "ssl/cacert.pem", "ssl/cert.pem"]
    return [Path(prefix, name) for name in names]


def environment_paths(prefix: str) -> list[Path]:
    """Of a virtual environment. It may be in a folder that a program has written to."""
    home = Path(prefix).resolve()
    if not (home / "pyvenv.cfg").is_file():
        return []
    return [path for path in python_paths(prefix) if path.resolve().is_relative_to(home)]


def _system() -> Iterator[Path]:
    for prefix in ("/", "/usr", "/usr/local"):
        yield from (Path(prefix, name) for name in _SOFTWARE.split())
    yield from (Path("/etc", name) for name in _SETTINGS.split())
    yield from map(Path, _OTHERS.split())


def own_code() -> list[Path]:
    names = "mobpack", "mobpack_runtime", "mobpack_signing"
    packages = [Path(path) for name in names if name in sys.modules for path in _path_of(name)]
    installed = Path(sysconfig.get_path("purelib"))
    paths = [*packages, installed, *environment_paths(sys.prefix), *python_paths(sys.base_prefix)]
    return [path.resolve() for path in paths]


def _path_of(package: str) -> list[str]:
    return list(sys.modules[package].__path__)


def _hide(paths: Iterable[Path], layout: Layout) -> None:
    for path in paths:
        if layout.kind_at(path.resolve()) not in ("read", "write"):
            continue
        # Only what exists can be covered. A program could else make it, or see it once it is made.
        if path in own_folders() or path.name.endswith(STORE_FOLDERS):
            with suppress(OSError):
                path.mkdir(parents=True, exist_ok=True, mode=0o700)
        layout.add("hidden", [path])


def _guard_parents(layout: Layout) -> None:
    for path in [*layout.mounts]:
        for parent in path.parents:
            if layout.kind_at(parent) == "write":
                # A mount point cannot be renamed, so what is below it cannot be swapped.
                layout.mounts[parent] = "write"
            elif layout.mounts.get(parent.parent) == "temporary":
                # A write to the likeness of a real folder would seem to work, and be lost.
                layout.mounts.setdefault(parent, "hidden")


def _links_on(path: Path) -> Iterator[tuple[Path, str]]:
    """Each symbolic link that is followed on the way to `path`, and its text."""
    for _ in range(_MAX_LINKS):
        link = next((each for each in reversed([path, *path.parents]) if each.is_symlink()), None)
        if link is None:
            return
        target = link.readlink()
        place = link.parent.resolve()
        yield place / link.name, str(target)
        path = place / target / path.relative_to(link)
