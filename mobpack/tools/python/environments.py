"""Resolving and installing a pack's dependencies, with uv."""

import hashlib
import logging
import os
import re
import sys
import sysconfig
import tempfile
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import unquote, urlsplit

from mobpack.confinement.builds import build_policy, made_in
from mobpack.confinement.policy import Granted
from mobpack.confinement.sandbox import Launch, Sandbox
from mobpack.confinement.variables import inherited
from mobpack.platform.folder_use import FolderUse
from mobpack.platform.home import user_folder
from mobpack.platform.processes import run_to_end
from mobpack.platform.programs import Program, on_path
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.limits import pack_tools as limits
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.extension import LockedPackage

_OLDEST_PYTHON = "3.11"
_OLDEST_UV = (0, 9)
_CERTIFICATES = ("SSL_CERT_DIR", "SSL_CERT_FILE")
# An installer must also find its index.
_FOR_INSTALLERS = """
    UV_ PIP_ PYODIDE_ EMSDK XDG_ NETRC HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY REQUESTS_CA_BUNDLE
"""
_NEEDS_A_BUILD = re.compile(r"no-build|building from source is disabled|no usable wheels", re.I)
_IT_WAS_CONFINED = (
    "\nThe build ran confined, with no login for the index; python:unconfined lifts that."
)


def run_installer(
    command: Sequence[str | Path],
    folder: Path,
    problem: str,
    code: str,
    seconds: float = limits.INSTALL_SECONDS,
    stop: Event | None = None,
    builds: Granted | None = None,
    read: Sequence[Path] = (),
    variables: Mapping[str, str] | None = None,
) -> str:
    """Its output. Raises MobpackError with `problem`, and the end of what the program said.

    A command that may run a package's code needs `builds`, and then has only `folder` and `read`.
    """
    env = inherited(_CERTIFICATES, tuple(_FOR_INSTALLERS.split())) | dict(variables or {})
    # `pyodide` runs programs that were installed with it, and expects them on PATH.
    env["PATH"] = os.pathsep.join(
        [env.get("PATH", os.defpath), str(Path(command[0]).resolve().parent)]
    )
    launch = Launch(list(map(str, command)), env)
    sandbox = None
    if builds is not None and "python" not in builds.unconfined:
        sandbox = Sandbox(build_policy(Path(command[0]), folder, env, builds, *read))
        launch = sandbox.launch(command)
    ended = run_to_end(
        launch.command, folder, seconds=seconds, variables=launch.variables, stop=stop
    )
    if ended.has_failed:
        said = ended.last_words(limits.INSTALLER_ERROR_CHARS)
        if sandbox is not None:
            said += sandbox.denials.explain(said) + _IT_WAS_CONFINED
        raise MobpackError(f"{problem}\n{said}", code=code)
    return ended.output


@contextmanager
def scratch_folder() -> Iterator[str]:
    """Installers look for settings in every folder above theirs, so not a shared one."""
    with (
        closing(FolderUse.creating(_cache() / "uv")),
        tempfile.TemporaryDirectory(prefix=".scratch-", dir=_cache()) as scratch,
        closing(FolderUse.creating(Path(scratch))),
    ):
        yield scratch


def requirement_lines(packages: Iterable[LockedPackage]) -> str:
    return "".join(
        f"{package.name}=={package.version}"
        + (f" ; {package.marker}" if package.marker else "")
        + "".join(f" --hash=sha256:{digest}" for digest in package.files.values())
        + "\n"
        for package in packages
    )


def resolve(
    needed: Sequence[str],
    preferred: Iterable[LockedPackage] = (),
    *,
    builds: Granted | None = None,
    stop: Event | None = None,
) -> tuple[LockedPackage, ...]:
    """For every platform and Python. Without `builds`, no package's code runs, and so one
    that has only source cannot be used. Raises MobpackError.
    """
    import tomli_w

    earlier = [{"name": package.name, "version": package.version} for package in preferred]
    with scratch_folder() as scratch:
        output = Path(scratch, "pylock.toml")
        start = {"lock-version": "1.0", "created-by": "mobpack", "packages": earlier}
        output.write_bytes(tomli_w.dumps(start).encode())
        Path(scratch, "dependencies.in").write_bytes("\n".join(needed).encode())
        command = [
            *_uv("compile", scratch, builds, stop),
            "dependencies.in",
            "--universal",
            "--output-file",
            output.name,
        ]
        command += ["--python-version", _OLDEST_PYTHON]
        try:
            run_installer(
                command,
                Path(scratch),
                "cannot lock the dependencies.",
                "cannot_lock",
                stop=stop,
                builds=builds,
            )
        except MobpackError as error:
            if builds is None:
                error.facts["case"] = "wheels_only"
            raise
        written = tomllib.loads(made_in(scratch, output).read_text("utf-8"))
        return tuple(map(_locked, written.get("packages", ())))


def locked_packages(team: Team, stop: Event | None = None) -> tuple[LockedPackage, ...]:
    """A source folder that was never built has no lock yet. Raises MobpackError."""
    if team.extension.locked is not None or not team.extension.dependencies:
        return team.extension.locked or ()
    if team.pack is None or not team.pack.from_folder:
        raise InputError(
            f"the dependencies of {team.name} are not locked; build it from a mobpack.toml",
            code="not_locked",
        )
    return resolve(team.extension.dependencies, stop=stop)


def environment_for(team: Team, granted: Granted, stop: Event) -> FolderUse:
    """A folder with the team's dependencies and nothing else. Raises MobpackError."""
    lines = requirement_lines(locked_packages(team, stop))
    identity = f"{sys.version}\n{sysconfig.get_platform()}\n{lines}"
    folder = _cache() / hashlib.sha256(identity.encode()).hexdigest()[:24]
    while True:
        with suppress(FileNotFoundError):
            return FolderUse(folder)
        try:
            _install(team, lines, folder, None, stop)
        except MobpackError as error:
            if not _NEEDS_A_BUILD.search(str(error)):
                raise
            _install(team, lines, folder, granted, stop)


def _install_into(scratch: str, lines: str, what: str, builds: Granted | None, stop: Event) -> Path:
    """The folder in `scratch` that then holds the packages. Raises MobpackError."""
    Path(scratch, "locked.txt").write_bytes(lines.encode())
    (target := Path(scratch, "packages")).mkdir()
    command = _uv("install", scratch, builds, stop)
    command += ["--requirements", "locked.txt", "--target", target.name]
    # Copies, so that a tool that edits a file does not edit it for other packs.
    command += ["--require-hashes", "--no-deps", "--compile-bytecode", "--link-mode=copy"]
    problem = f"cannot install {what}."
    run_installer(command, Path(scratch), problem, "cannot_install", stop=stop, builds=builds)
    return made_in(scratch, target)


def _install(team: Team, lines: str, folder: Path, builds: Granted | None, stop: Event) -> None:
    with scratch_folder() as scratch:
        target = _install_into(scratch, lines, f"the dependencies of {team.name}", builds, stop)
        try:
            target.rename(folder)
        except OSError:
            if not folder.is_dir():  # else another process was first
                raise


def _locked(package: dict[str, Any]) -> LockedPackage:
    files = {}
    for file in filter(None, [package.get("sdist"), *package.get("wheels", ())]):
        name = file.get("name") or urlsplit(file.get("url") or file["path"]).path
        if digest := file.get("hashes", {}).get("sha256"):
            files[unquote(name).rpartition("/")[2]] = digest
    if not files:
        raise InputError(
            f"cannot lock {package['name']}: its index gives no SHA-256 for it", code="cannot_lock"
        )
    if (marker := package.get("marker", "")) == f"python_full_version >= '{_OLDEST_PYTHON}'":
        marker = ""
    return LockedPackage(package["name"], package["version"], dict(sorted(files.items())), marker)


def _cache() -> Path:
    return user_folder("cache") / "python"


def _uv_program(stop: Event | None) -> str:
    """The user's own, or else a pinned one. Raises MobpackError."""
    if find_spec("uv"):
        from uv import find_uv_bin

        return find_uv_bin()
    if own := on_path("uv", _OLDEST_UV):
        return own
    return str(Program.named("uv").fetched(logging.getLogger("mobpack").warning, stop=stop))


def _uv(command: str, scratch: str, builds: Granted | None, stop: Event | None) -> list[str]:
    options = ["--quiet", "--no-python-downloads", "--python", sys.executable]
    if builds is None:
        options += ["--no-build", "--cache-dir", str(_cache() / "uv")]
    else:  # a build could spoil the shared cache for other packs
        options += ["--cache-dir", str(Path(scratch, "cache"))]
    return [_uv_program(stop), "pip", command, *options]
