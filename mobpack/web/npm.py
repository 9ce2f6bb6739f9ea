"""Fetching npm tarballs with npm itself, so that the user's registry, login and proxy apply.

Where it is not installed, Deno fetches a pinned copy and runs that.
"""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Event

from mobpack.platform.processes import Ended, run_to_end
from mobpack.platform.programs import DENO_VARIABLES
from mobpack.web.cache import cache_folder
from mobpack_runtime.limits.web import DOWNLOAD_SECONDS

_VERSION = "11.21.3"
_INTEGRITY = (
    "sha512-5Cf+jE+XctbhH/zjOOqXC+ity7eec/Tkk4Ql38tf6w+"
    "1htp2wYPHmE4c1R1Es3DY227Ac14+SLrlYJwkBicbTg=="
)
# Left alone, npm takes 70 s to say that there is no network.
_OPTIONS = ("--ignore-scripts", "--loglevel=error", "--fetch-retry-mintimeout=300")


def fetch_tarballs(
    pins: Sequence[str], folder: Path, deno: Callable[[], Path], stop: Event | None
) -> Ended:
    """Put the tarball of each `NAME@VERSION` in `folder`. Raises what `deno` raises."""
    arguments = ["pack", *_OPTIONS, *pins]
    if npm := shutil.which("npm"):
        return run_to_end([npm, *arguments], folder, seconds=DOWNLOAD_SECONDS, stop=stop)
    name = f"npm@{_VERSION}"
    lock = {
        "version": "5",
        "specifiers": {f"npm:{name}": _VERSION},
        "npm": {name: {"integrity": _INTEGRITY}},
    }
    (folder / "deno.lock").write_text(json.dumps(lock), encoding="utf-8")
    variables = DENO_VARIABLES | dict(os.environ) | {"DENO_DIR": str(cache_folder("npm") / name)}
    if registry := os.environ.get("npm_config_registry"):  # noqa: SIM112
        variables["NPM_CONFIG_REGISTRY"] = registry  # the only spelling that Deno reads
    command = [str(deno()), "run", "--allow-all", "--quiet", "--no-config", "--lock=deno.lock"]
    command += [f"npm:{name}", *arguments, "--no-update-notifier"]
    return run_to_end(command, folder, seconds=DOWNLOAD_SECONDS, variables=variables, stop=stop)
