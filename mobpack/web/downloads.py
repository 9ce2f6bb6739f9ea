"""The third-party code in a site: pinned by version and hash, fetched with npm and pip, cached."""

import base64
import hashlib
import io
import marshal
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Event

from msgspec import Struct

from mobpack.platform.processes import Ended, run_to_end
from mobpack.platform.programs import Program, pip
from mobpack.web.cache import Files, cache_folder, cached_all, content_key
from mobpack.web.npm import fetch_tarballs
from mobpack_runtime.errors import InputError, MobpackError, RefusedError
from mobpack_runtime.limits.web import DOWNLOAD_ERROR_CHARS, DOWNLOAD_SECONDS


class Package(Struct, frozen=True):
    """`integrity` is written as npm writes it. `files` maps a name of ours to a path inside."""

    name: str
    version: str
    integrity: str
    files: dict[str, str] = {}

    def matches(self, data: bytes) -> bool:
        algorithm, _, expected = self.integrity.partition("-")
        return hashlib.new(algorithm, data).digest() == base64.b64decode(expected)


PYODIDE = Package(
    "pyodide",
    "314.0.8",
    "sha512-74Wq1kXOC+CCEzAfxuRAO701nAcCMLjf8NrwvWpu8S41dVMXwXmLQ05dYB+F4e46AdnGo0oq7YHSVUpHsoarLQ==",
)
PYODIDE_FILES = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip")
PYODIDE_ABI = "2026_0"
WHEEL_PLATFORM = ("--platform", f"pyemscripten_{PYODIDE_ABI}_wasm32", "--python-version", "3.14")
WHEELS = (
    Package("attrs", "26.2.0", "sha256-jOX8NGAbEnUMduwR+A6UCukKKSsviB1/IKKlp6al9BA="),
    Package("chardet", "7.8.0", "sha256-48t+LdFSImncGsZr6X98FSddMC0IA45D0c9gX7xjvRE="),
    Package("cobble", "0.1.4", "sha256-NskbFlXlmf1CjiuV/dXw2hyi6fGrsLyHHewhoOeKK0Q="),
    Package("et_xmlfile", "2.0.0", "sha256-epFyC8dWhDUCw7dQTHe4/kQhfIXFN9hQN/D1NhUbLKo="),
    Package("jsonschema", "4.26.0", "sha256-1InxUmO40gD4OH5ktMOnXwZilVn7c964/ftSXy2rUM4="),
    Package(
        "jsonschema_specifications",
        "2025.9.1",
        "sha256-mIAv7joR7nbsrKREKf2opBv/mLAKDyg4FRsRPyEMxv4=",
    ),
    Package("mammoth", "1.13.1", "sha256-rfzdXJpHEX8Ac4rRvt66T2UAwAiLArBtQTgKXIyLSpE="),
    Package("msgspec", "0.23.0", "sha256-GDb1Cth+fFZgC2SKG3XDu8zmKDXLH0iUNfxf7o0GiDE="),
    Package("openpyxl", "3.1.5", "sha256-UoLBKxB7/+74JfRhfcApr69B0Opggju7Zl7zB53HneI="),
    Package("pypdf", "7.4.2", "sha256-UMBX0pKLM3dXlEr/UNnaT3JmY4H5+U82hPSQ8TgL0/c="),
    Package("referencing", "0.37.0", "sha256-OBMpqfmWKMkGk2FxaJHTStlK925GHcsDNYJa7MdpIjE="),
    Package("rpds_py", "2026.12.2", "sha256-b8Zwg2is/DUnjCZyKMEnatnengDcxJAHcZhMKkv29/0="),
    Package("tzdata", "2026.6", "sha256-ChDuxuE+8Wtif6vtml8rphpiscZ/MnMF9OfkEqcLSuw="),
)


class Downloads:
    """`folder` is searched before the cache, for a machine that reaches no registry.

    Every method raises MobpackError if a download fails, and RefusedError if it is not the pinned
    file.
    """

    def __init__(
        self, folder: Path | None, progress: Callable[[str], None], stop: Event | None = None
    ) -> None:
        self._stop = stop
        self._folder = folder
        self._progress = progress

    def pyodide(self) -> Files:
        folder = self._folder
        if folder is not None and (folder / "pyodide.mjs").exists():
            files = {name: (folder / name).read_bytes() for name in PYODIDE_FILES}
            if f'"{PYODIDE.version}"'.encode() not in files["pyodide.mjs"]:
                raise InputError(f"{folder} does not hold Pyodide {PYODIDE.version}")
            return files
        if folder is not None and not (folder / _tarball(PYODIDE)).exists():
            raise InputError(
                f"{folder} holds neither pyodide.mjs nor {_tarball(PYODIDE)}; "
                f"unpack Pyodide {PYODIDE.version} there"
            )
        files = self.npm(PYODIDE)
        return {name: files[name] for name in PYODIDE_FILES}

    def npm(self, package: Package) -> Files:
        return self.npm_all([package])[0]

    def npm_all(self, packages: Sequence[Package]) -> list[Files]:
        """Those that are missing come in one call of npm."""

        def deno() -> Path:
            program = Program.named("deno")
            return program.fetched(self._progress, carried=self._folder, stop=self._stop)

        def download(missing: Sequence[Package], folder: Path) -> Ended:
            pins = [f"{package.name}@{package.version}" for package in missing]
            return fetch_tarballs(pins, folder, deno, self._stop)

        def unpack(missing: list[Package]) -> list[bytes]:
            return [
                marshal.dumps(_untar(data)) for data in self._fetch(missing, _tarball, download)
            ]

        by_key = {content_key(package.integrity): package for package in packages}
        return list(map(marshal.loads, cached_all("unpacked", by_key, unpack)))

    def wheels(self) -> list[tuple[Package, Files]]:
        def download(missing: Sequence[Package], folder: Path) -> Ended:
            command = [*pip(), "download", "--no-deps", "--only-binary=:all:", *WHEEL_PLATFORM]
            command += [f"{wheel.name}=={wheel.version}" for wheel in missing]
            return run_to_end(command, folder, seconds=DOWNLOAD_SECONDS, stop=self._stop)

        found = self._fetch(WHEELS, lambda wheel: f"{wheel.name}-{wheel.version}-*.whl", download)
        return [(wheel, unzip(data)) for wheel, data in zip(WHEELS, found, strict=True)]

    def _fetch(
        self,
        packages: Sequence[Package],
        pattern: Callable[[Package], str],
        download: Callable[[Sequence[Package], Path], Ended],
    ) -> list[bytes]:
        kept = cache_folder("downloads")

        def find(package: Package, *folders: Path | None) -> Path | None:
            paths = (path for folder in folders if folder for path in folder.glob(pattern(package)))
            return next((path for path in paths if package.matches(path.read_bytes())), None)

        found = {package.name: find(package, self._folder, kept) for package in packages}
        if missing := [package for package in packages if found[package.name] is None]:
            names = ", ".join(f"{package.name} {package.version}" for package in missing)
            self._progress(f"Downloading {names}")
            with tempfile.TemporaryDirectory(dir=kept) as scratch:
                if (ended := download(missing, Path(scratch))).has_failed:
                    raise MobpackError(
                        f"cannot download {names}.\n{ended.last_words(DOWNLOAD_ERROR_CHARS)}",
                        code="download_failed",
                        case="no_registry",
                    )
                for package in missing:
                    if (path := find(package, Path(scratch))) is None:
                        raise RefusedError(
                            f"the download of {package.name} {package.version} does not have the "
                            f"pinned hash {package.integrity}; check the registry in use",
                            code="download_altered",
                        )
                    found[package.name] = path.replace(kept / path.name)
        return [path.read_bytes() for path in found.values() if path]


def unzip(data: bytes) -> Files:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def _tarball(package: Package) -> str:
    return f"{package.name.removeprefix('@').replace('/', '-')}-{package.version}.tgz"


def _untar(data: bytes) -> Files:
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        members = ((entry.name, archive.extractfile(entry)) for entry in archive)
        return {name.partition("/")[2]: file.read() for name, file in members if file}
