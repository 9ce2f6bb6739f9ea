"""The policy for an installer that may run a package's build script.

The script has all that the installer has. So the installer gets the index, but no login for it.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from mobpack.confinement.mounts import environment_paths, python_paths
from mobpack.confinement.policy import Granted, Policy
from mobpack_runtime.errors import MobpackError

_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_URL = re.compile(r"""https?://[^\s"',\]]+(?:\](?::\d+)?)?""")
_NOT_PASSED = re.compile(
    "(?i)PASSWORD|USERNAME|TOKEN|SECRET|NETRC|KEYRING|CERT|PROXY|^XDG_|CACHE_DIR"
)
_SETTING = re.compile(r"""(?im)^\s*(?:(?:extra-)?index-url|url)\s*=.*(?:\n[ \t]+\S.*)*""")
_DEFAULT_HOSTS = """
from pip._internal.models.index import PyPI
print(PyPI.netloc, PyPI.file_storage_domain)
"""


def build_policy(
    program: Path, folder: Path, variables: Mapping[str, str], granted: Granted, *read: Path
) -> Policy:
    """`folder` is a scratch folder, and `variables` are those that the installer would get."""
    kept = {k: _LOGIN.sub("", v) for k, v in variables.items() if not _NOT_PASSED.search(k)}
    indexes = [value for name, value in kept.items() if "INDEX" in name]
    for name, text in _settings(variables).items():
        (copy := folder / f".{name.lower()}").write_text(text, "utf-8")
        kept[name] = str(copy)
        indexes += _SETTING.findall(text)
    urls = [*_URL.findall(" ".join(indexes)), *(f"https://{host}" for host in _default_hosts())]
    return Policy(
        who="a package's build",
        power="python",
        granted=granted,
        folder=folder,
        read=(program, *environment_paths(sys.prefix), *_python_of(program), *read),
        write=(folder,),
        origins=frozenset(filter(None, map(_origin, urls))),
        variables=kept,
    )


def made_in(scratch: str | Path, path: Path) -> Path:
    """`path`, unless a build has put a link or a pipe there to mislead us. Raises MobpackError."""
    is_inside = path.resolve() == Path(scratch).resolve() / path.relative_to(scratch)
    if not (is_inside and (path.is_file() or path.is_dir())):
        raise MobpackError(f"a package's build has tampered with {path.name}", code="bad_build")
    return path


def _settings(variables: Mapping[str, str]) -> dict[str, str]:
    """The text of each installer's settings, by the variable that can name their file."""
    user = Path(variables.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    places = {
        "UV_CONFIG_FILE": [user / "uv/uv.toml", Path("/etc/uv/uv.toml")],
        "PIP_CONFIG_FILE": [
            user / "pip/pip.conf",
            Path.home() / ".pip/pip.conf",
            Path("/etc/pip.conf"),
        ],
    }
    if "UV_NO_CONFIG" in variables:
        places["UV_CONFIG_FILE"] = []
    found = {}
    for name, usual in places.items():
        files = [Path(variables[name])] if name in variables else usual
        if file := next((each for each in files if os.path.isfile(each)), None):  # noqa: PTH113
            found[name] = _LOGIN.sub("", file.read_text("utf-8", errors="replace"))
    return found


@cache
def _default_hosts() -> list[str]:
    """In a process of its own, since importing pip changes how Python logs."""
    command = [sys.executable, "-I", "-c", _DEFAULT_HOSTS]
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def _origin(url: str) -> tuple[str, int] | None:
    with suppress(ValueError):
        parts = urlsplit(url)
        if host := parts.hostname:
            usual = 443 if parts.scheme == "https" else 80
            return f"[{host}]" if ":" in host else host, parts.port or usual
    return None


def _python_of(program: Path) -> list[Path]:
    """A script such as `pyodide` may belong to another environment, and another Python."""
    beside = shutil.which("python", path=program.resolve().parent)
    if beside is None:
        return []
    prefixes = Path(beside).parents[1], Path(beside).resolve().parents[1]
    return [Path(beside), *(path for prefix in prefixes for path in python_paths(str(prefix)))]
