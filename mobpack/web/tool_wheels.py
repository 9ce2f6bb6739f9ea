"""The wheels with which a pack's locked dependencies run in Pyodide."""

import hashlib
import http.client
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from packaging import tags
from packaging.markers import Marker
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from mobpack.confinement.builds import made_in
from mobpack.confinement.policy import Granted
from mobpack.platform.atomic import write_atomically
from mobpack.platform.programs import pip
from mobpack.platform.proxies import url_opener
from mobpack.tools.python.environments import requirement_lines, run_installer, scratch_folder
from mobpack.web import pyodide_build
from mobpack.web.cache import cache_folder
from mobpack.web.downloads import PYODIDE, PYODIDE_ABI, WHEEL_PLATFORM, Downloads
from mobpack_runtime.errors import InputError, MobpackError, RefusedError
from mobpack_runtime.limits.pack_tools import MAX_WHEEL_BYTES
from mobpack_runtime.limits.web import DOWNLOAD_SECONDS
from mobpack_runtime.team.definition.extension import LockedPackage

MIRROR_VARIABLE = "MOBPACK_PYODIDE_MIRROR"
_DISTRIBUTION = f"https://cdn.jsdelivr.net/pyodide/v{PYODIDE.version}/full/"
_LOCK_FILE = "pyodide-lock.json"


class Wheel(Struct):
    """An entry of Pyodide's lock file. A shared library is a zip, but is listed alike."""

    name: str
    version: str
    file_name: str
    sha256: str
    install_dir: str = "site"
    package_type: str = "package"
    depends: list[str] = []
    imports: list[str] = []


class _Info(Struct):
    python: str


class _Distribution(Struct):
    info: _Info
    packages: dict[str, Wheel]


class ToolWheels:
    """`folder` is searched before the cache, as for the other downloads."""

    def __init__(
        self, folder: Path | None, progress: Callable[[str], None], grants: Collection[str] = ()
    ) -> None:
        self._granted = Granted.of(grants)
        self._folders = [*filter(None, [folder]), cache_folder("downloads")]
        self._progress = progress
        if folder and (folder / "pyodide.mjs").exists():
            listing = (folder / _LOCK_FILE).read_bytes()
        else:
            listing = Downloads(folder, progress).npm(PYODIDE)[_LOCK_FILE]
        try:
            distribution = msgspec.json.decode(listing, type=_Distribution)
        except msgspec.DecodeError as error:
            raise InputError(f"{_LOCK_FILE} is damaged ({error}); unpack Pyodide again") from None
        self._offered = distribution.packages
        self._python = distribution.info.python
        version = Version(self._python).release[:2]
        platforms = [f"pyemscripten_{PYODIDE_ABI}_wasm32"]
        abi = "cp{}{}".format(*version)
        self._tags = [
            *tags.cpython_tags(version, [abi], platforms),
            *tags.compatible_tags(version, abi, platforms),
        ]

    def gather(self, locked: Iterable[LockedPackage]) -> list[tuple[Wheel, bytes]]:
        """Each in its locked version. Raises InputError, naming all that have no such wheel,
        MobpackError if a download or build fails, and RefusedError for a wrong hash.
        """
        try:
            needed = {str(canonicalize_name(p.name)): p for p in locked if self._applies(p)}
            from_index = {name: file for name, p in needed.items() if (file := self._best(p))}
            rest = {name: p for name, p in needed.items() if name not in from_index}
            from_pyodide = [name for name, p in rest.items() if self._is_offered(name, p)]
        except (ValueError, KeyError) as error:
            raise InputError(f"the pack's lock is damaged: {error}", code="invalid_lock") from None
        rest = {name: package for name, package in rest.items() if name not in from_pyodide}
        lacking = [self._lack(n, p) for n, p in rest.items() if not self._is_to_build(n, p)]
        for name, user in self._linked_to(from_pyodide, from_index).items():
            if self._is_offered(name, needed[name]):
                del from_index[name]
                from_pyodide.append(name)
            else:
                lacking.append(self._mismatch(name, needed[name], user))
        if lacking:
            raise InputError(
                "the Python tools cannot run in a page:\n  " + "\n  ".join(lacking),
                code="no_pyodide_wheel",
            )
        found = [self._build(name, package) for name, package in rest.items()]
        for name, file in from_index.items():
            wheel = Wheel(name, needed[name].version, file, needed[name].files[file])
            found.append((wheel, self._from_index(needed[name], file).read_bytes()))
        # Pyodide's builds may need its shared libraries, or a package that others do not.
        for name in from_pyodide:
            wheel = self._offered[name]
            depends = [str(canonicalize_name(other)) for other in wheel.depends]
            from_pyodide += [d for d in depends if d not in needed and d not in from_pyodide]
            found.append((replace(wheel, name=name, depends=depends), self._from_pyodide(wheel)))
        return found

    def _applies(self, package: LockedPackage) -> bool:
        environment = {
            "implementation_name": "cpython",
            "implementation_version": self._python,
            "os_name": "posix",
            "platform_machine": "wasm32",
            "platform_python_implementation": "CPython",
            "platform_release": "",
            "platform_system": "Emscripten",
            "platform_version": "",
            "python_full_version": self._python,
            "python_version": self._python.rpartition(".")[0],
            "sys_platform": "emscripten",
        }
        return not package.marker or Marker(package.marker).evaluate(environment)

    def _best(self, package: LockedPackage) -> str | None:
        wheels = [file for file in package.files if file.endswith(".whl")]
        by_tag = {tag: file for file in wheels for tag in parse_wheel_filename(file)[3]}
        return next((by_tag[tag] for tag in self._tags if tag in by_tag), None)

    def _is_offered(self, name: str, package: LockedPackage) -> bool:
        offered = self._offered.get(name)
        return offered is not None and Version(offered.version) == Version(package.version)

    def _is_to_build(self, name: str, package: LockedPackage) -> bool:
        """Where Pyodide has built another version of a compiled package, a pin is far quicker."""
        has_wheels = any(file.endswith(".whl") for file in package.files)
        return bool(_source_of(package)) and not (has_wheels and name in self._offered)

    def _linked_to(self, from_pyodide: list[str], from_index: dict[str, str]) -> dict[str, str]:
        """The index's binaries that one of Pyodide's was compiled against, each with that one."""
        users = {name: name for name in from_pyodide if _is_binary(self._offered[name].file_name)}
        pending = list(users)
        while pending:
            user = pending.pop()
            for name in map(canonicalize_name, self._offered[user].depends):
                if name not in users and name in self._offered:
                    users[name] = users[user]
                    pending.append(name)
        return {name: user for name, user in users.items() if _is_binary(from_index.get(name, ""))}

    def _mismatch(self, name: str, package: LockedPackage, user: str) -> str:
        version = self._offered[name].version
        return (
            f"Pyodide's {user} was built with {name} {version}, not {package.version}; "
            f'add "{name}=={version}" to dependencies and rebuild'
        )

    def _lack(self, name: str, package: LockedPackage) -> str:
        lack = f"{name} {package.version} has no wheel for Pyodide {PYODIDE.version}"
        if offered := self._offered.get(name):
            pin = f"{name}=={offered.version}"
            return f'{lack}, which has {offered.version}; add "{pin}" to dependencies and rebuild'
        return f"{lack}; use another package, or mark it `; sys_platform != 'emscripten'`"

    def _kept(self, file: str, sha256: str) -> Path | None:
        paths = (folder / file for folder in self._folders)
        return next((p for p in paths if p.is_file() and _digest(p.read_bytes()) == sha256), None)

    def _keep(self, file: str, sha256: str, data: bytes) -> Path:
        if _digest(data) != sha256:
            raise RefusedError(
                f"the download of {file} does not have the locked hash; check the mirror in use",
                code="download_altered",
            )
        write_atomically(path := self._folders[-1] / Path(file).name, data)
        return path

    def _from_index(self, package: LockedPackage, file: str) -> Path:
        sha256 = package.files[file]
        if path := self._kept(file, sha256):
            return path
        self._progress(f"Downloading {file}")
        if file.endswith(".whl"):
            kind = ["--only-binary=:all:", *WHEEL_PLATFORM]
            builds = None
        else:
            kind = [f"--no-binary={package.name}"]
            builds = self._granted  # pip runs a source archive to learn its name
        command = [*pip(), "download", "--quiet", "--no-deps", "--require-hashes", *kind]
        with scratch_folder() as scratch:
            line = requirement_lines([replace(package, files={file: sha256}, marker="")])
            Path(scratch, "locked.txt").write_bytes(line.encode())
            command += ["--requirement", "locked.txt", "--dest", "got"]
            problem = f"cannot download {file}."
            run_installer(command, Path(scratch), problem, "download_failed", builds=builds)
            got = made_in(scratch, next(Path(scratch, "got").iterdir()))
            return self._keep(file, sha256, got.read_bytes())

    def _from_pyodide(self, wheel: Wheel) -> bytes:
        if path := self._kept(wheel.file_name, wheel.sha256):
            return path.read_bytes()
        self._progress(f"Downloading {wheel.file_name}")
        base = os.environ.get(MIRROR_VARIABLE) or _DISTRIBUTION
        try:
            url = f"{base.rstrip('/')}/{wheel.file_name}"
            with url_opener().open(url, timeout=DOWNLOAD_SECONDS) as response:
                data: bytes = response.read(MAX_WHEEL_BYTES)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise MobpackError(
                f"cannot download {wheel.file_name} from Pyodide's distribution ({error}); "
                f"set {MIRROR_VARIABLE} to a mirror",
                code="download_failed",
                case="no_distribution",
            ) from None
        self._keep(wheel.file_name, wheel.sha256, data)
        return data

    def _build(self, name: str, package: LockedPackage) -> tuple[Wheel, bytes]:
        label = f"{name} {package.version}"
        archive = _source_of(package)
        sha256 = package.files[archive]
        built = cache_folder("built") / f"{PYODIDE.version}-{sha256}"
        if not (wheel := next(built.glob("*.whl"), None)):
            self._progress(f"Building {label} for Pyodide")
            pyodide_build.install_cross_environment(label)
            wheel = pyodide_build.build(
                label, self._from_index(package, archive), built, self._granted
            )
        data = wheel.read_bytes()
        return Wheel(name, package.version, wheel.name, _digest(data)), data


def _source_of(package: LockedPackage) -> str:
    """The name of its source archive, or ""."""
    return min((file for file in package.files if not file.endswith(".whl")), default="")


def _is_binary(file: str) -> bool:
    return file.endswith("_wasm32.whl")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
