"""What a child process gets of our environment. A secret can have any name, so little."""

import os
from collections.abc import Collection
from pathlib import Path

# The second line is Windows'.
_FOR_ALL = """
    HOME LANG LC_ALL LC_CTYPE PATH TMPDIR TZ
    APPDATA COMSPEC LOCALAPPDATA PATHEXT PROGRAMDATA SYSTEMDRIVE SYSTEMROOT TEMP TMP USERPROFILE
"""
# Each client reads only some of these.
_CERTIFICATE_FILES = "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"
_PROXIES = "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"


def inherited(names: Collection[str] = (), prefixes: tuple[str, ...] = ()) -> dict[str, str]:
    """The variables that any program needs, those in `names`, and those with one of `prefixes`."""
    wanted = {*_FOR_ALL.split(), *names}
    return {k: v for k, v in os.environ.items() if k in wanted or k.upper().startswith(prefixes)}


def for_confined(temporary: Path) -> dict[str, str]:
    """The home folder is out of reach, so caches are temporary. The launcher names the proxy."""
    return _certificates() | {
        "TMPDIR": str(temporary),
        "XDG_CACHE_HOME": str(temporary / ".cache"),
        "XDG_CONFIG_HOME": str(temporary / ".config"),
        "XDG_DATA_HOME": str(temporary / ".local/share"),
        "npm_config_cache": str(temporary / ".cache/npm"),
        "npm_config_update_notifier": "false",
        "NODE_USE_ENV_PROXY": "1",
    }


def for_unconfined() -> dict[str, str]:
    return _certificates() | {k: v for k, v in os.environ.items() if k.upper() in _PROXIES}


def certificate_paths() -> list[Path]:
    return [Path(path) for value in _certificates().values() for path in value.split(os.pathsep)]


def _certificates() -> dict[str, str]:
    """An authority that the operator has named to one client is named to all."""
    files = {name: value for name in _CERTIFICATE_FILES if (value := os.environ.get(name))}
    # Node's file adds to the usual authorities, where the others replace them.
    if whole := next((v for name, v in files.items() if name != "NODE_EXTRA_CA_CERTS"), None):
        files = dict.fromkeys(_CERTIFICATE_FILES, whole) | files
    found = {name: str(Path(value).absolute()) for name, value in files.items()}
    if folders := os.environ.get("SSL_CERT_DIR"):
        absolute = (str(Path(each).absolute()) for each in folders.split(os.pathsep) if each)
        found["SSL_CERT_DIR"] = os.pathsep.join(absolute)
    return found
