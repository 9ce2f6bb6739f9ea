"""Large programs that few need: pinned by hash in `programs.json`, and fetched at first use.

Each is a wheel by its own makers. pip fetches it, so the user's index, login and proxy apply.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from typing import Literal

import msgspec
from msgspec import Struct

from mobpack.platform.folder_use import FolderUse
from mobpack.platform.home import user_folder
from mobpack.platform.processes import run_to_end
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.limits.web import DOWNLOAD_ERROR_CHARS, DOWNLOAD_SECONDS, VERSION_SECONDS

DENO_VARIABLES = {
    "DENO_NO_UPDATE_CHECK": "1",
    "DENO_TLS_CA_STORE": "system,mozilla",
    "NO_COLOR": "1",
}

_CASES = {"deno": "no_deno", "uv": "no_uv"}  # each has a remedy of its own
_in_use: dict[Path, FolderUse] = {}  # until this process ends, so that no trim removes one


class Program(Struct, frozen=True):
    name: str
    version: str
    wheels: dict[str, str]  # SHA-256 by platform tag

    @classmethod
    def named(cls, name: Literal["deno", "uv"]) -> "Program":
        pins = Path(__file__).with_suffix(".json").read_bytes()
        return msgspec.json.decode(pins, type=dict[str, cls])[name]  # type: ignore[valid-type]

    @property
    def path(self) -> Path:
        """Where it is once it has been fetched."""
        file = f"{self.name}.exe" if sys.platform == "win32" else self.name
        return user_folder("cache") / "programs" / f"{self.name}-{self.version}" / file

    def fetched(
        self,
        progress: Callable[[str], None],
        *,
        carried: Path | None = None,
        stop: Event | None = None,
    ) -> Path:
        """`carried` is a folder to look for its wheel in first. Raises MobpackError."""
        folder = self.path.parent
        if not folder.exists():
            self._install(progress, carried, stop)
        if folder not in _in_use or not _in_use[folder].is_intact():
            _in_use[folder] = FolderUse(folder)
        return self.path

    def _install(
        self, progress: Callable[[str], None], carried: Path | None, stop: Event | None
    ) -> None:
        folder = self.path.parent
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=".scratch-", dir=folder.parent) as scratch,
            closing(FolderUse(Path(scratch))),
        ):
            wheel = carried and self._wheel_in(carried)
            if wheel is None:
                progress(f"Downloading {self.name} {self.version}")
                wheel = self._download(Path(scratch), stop)
            unpacked = Path(scratch, "unpacked")
            with zipfile.ZipFile(wheel) as archive:
                inside = f"{self.name}-{self.version}.data/scripts/{self.path.name}"
                program = Path(archive.extract(inside, unpacked))
            program.chmod(0o755)
            try:
                program.parent.rename(folder)
            except OSError:
                if not folder.is_dir():  # else another process was first
                    raise

    def _wheel_in(self, folder: Path) -> Path | None:
        from packaging.tags import platform_tags

        here = set(platform_tags())
        for platform, sha256 in self.wheels.items():
            wheel = folder / f"{self.name}-{self.version}-py3-none-{platform}.whl"
            if here.isdisjoint(platform.split(".")) or not wheel.is_file():
                continue
            with wheel.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
                    return wheel
        return None

    def _download(self, scratch: Path, stop: Event | None) -> Path:
        hashes = "".join(f" --hash=sha256:{sha256}" for sha256 in self.wheels.values())
        (scratch / "pin.txt").write_bytes(f"{self.name}=={self.version}{hashes}".encode())
        command = [*pip(), "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        command += ["--require-hashes", "--requirement", "pin.txt"]
        ended = run_to_end(
            command, scratch, seconds=DOWNLOAD_SECONDS, variables=_for_pip(), stop=stop
        )
        if wheel := self._wheel_in(scratch):
            return wheel
        raise MobpackError(
            f"cannot download {self.name} {self.version} from your package index.\n"
            + ended.last_words(DOWNLOAD_ERROR_CHARS),
            code="download_failed",
            case=_CASES.get(self.name),
        )


def on_path(name: str, oldest: tuple[int, ...]) -> str | None:
    """The user's own copy of a program, if it is new enough."""
    path = shutil.which(name)
    return path if path and _version_of(path) >= oldest else None


def pip() -> list[str]:
    """The command that runs pip, which some environments lack. Raises InputError."""
    if find_spec("pip") is not None:
        return [sys.executable, "-m", "pip"]
    if path := shutil.which("pip3") or shutil.which("pip"):
        return [path]
    raise InputError("mobpack fetches packages with pip, which is missing; install pip")


def _for_pip() -> dict[str, str]:
    """Someone who uses only uv may have named their index to it alone."""
    index = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    named = {"PIP_INDEX_URL": re.sub(r"^[\w.-]+=", "", index)} if index else {}
    return named | dict(os.environ)


@cache
def _version_of(program: str) -> tuple[int, ...]:
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.check_output(
            [program, "--version"], stderr=subprocess.DEVNULL, timeout=VERSION_SECONDS
        )
        if found := re.search(rb"(\d+)\.(\d+)", said):
            return tuple(map(int, found.groups()))
    return ()
