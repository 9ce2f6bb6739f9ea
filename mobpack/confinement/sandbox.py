"""Turns a policy and a command into the command that runs it confined."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from mobpack.confinement import variables
from mobpack.confinement.denials import Denials
from mobpack.confinement.linux.plan import PLAN_VARIABLE, Plan
from mobpack.confinement.mounts import INTERPRETER, layout_of
from mobpack.confinement.policy import Policy
from mobpack_runtime.errors import RefusedError
from mobpack_runtime.limits import confinement as limits
from mobpack_runtime.team.definition.powers import UNCONFINED

# Of all outside the standard library, these take only what they name, and not mobpack's `__init__`.
_FIND_MOBPACK = """
import os, sys, types
sys.modules["mobpack"] = types.ModuleType("mobpack")
sys.modules["mobpack"].__path__ = [sys.argv[1]]
"""
_TRIAL = """
from mobpack.confinement.linux.trial import main
main()
"""
_LAUNCHER = """
sys.path.append(os.path.dirname(sys.argv[2]))
import landlockpy
sys.path.pop()
from mobpack.confinement.linux.launcher import main
main()
"""


class Launch(NamedTuple):
    """Start it in a session of its own. Killing that group ends all that is confined."""

    command: list[str]
    variables: dict[str, str]


class Sandbox:
    """For one start of one program."""

    def __init__(self, policy: Policy, told: set[str] | None = None) -> None:
        """`told` holds the denials that the operator has heard of. Raises OSError."""
        self._policy = policy
        self._layout = None
        if policy.is_confined:
            require_mechanism(policy.who, policy.power)
            read = (*policy.read, *variables.certificate_paths())
            self._layout = layout_of(structs.replace(policy, read=read))
        self.denials = Denials(policy, self._layout, set() if told is None else told)

    def launch(self, command: Sequence[str | Path], leftovers: Path | None = None) -> Launch:
        """`command` starts with a full path. `leftovers` is removed if this process is killed."""
        policy = self._policy
        words = list(map(str, command))
        if any("\0" in word for word in words):
            raise ValueError("embedded null byte")
        if (layout := self._layout) is None:
            return Launch(words, {**variables.for_unconfined(), **policy.variables})
        from mobpack.confinement.proxy import Proxy

        plan = Plan(
            command=words,
            variables={**policy.variables, **variables.for_confined(layout.temporary)},
            folder=str(policy.folder.resolve()),
            mounts={str(path): kind for path, kind in sorted(layout.mounts.items())},
            sources={str(place): str(file) for place, file in policy.stand_ins.items()},
            links={str(path): target for path, target in layout.links.items()},
            owner=os.getpid(),
            proxy=Proxy(policy, self.denials).start(),
            leftovers=str(leftovers) if leftovers else None,
            memory_bytes=limits.MEMORY_BYTES,
            max_tasks=limits.MAX_TASKS,
            max_file_bytes=limits.MAX_FILE_BYTES,
            kept_free_bytes=limits.KEPT_FREE_BYTES,
            spare_disk_bytes=limits.SPARE_DISK_BYTES,
            watch_seconds=limits.WATCH_SECONDS,
        )
        return Launch(_python_running(_LAUNCHER), {PLAN_VARIABLE: json.dumps(plan._asdict())})


def require_mechanism(who: str, power: str) -> None:
    """Raises RefusedError."""
    if reason := obstacle():
        raise cannot_confine(who, power, reason)


def cannot_confine(who: str, power: str, reason: str) -> RefusedError:
    grant = power + UNCONFINED
    return RefusedError(
        f"this machine cannot confine {who} ({reason}). The grant {grant} runs it with all your "
        "rights",
        code="not_granted",
        powers=[grant],
    )


@cache
def obstacle() -> str | None:
    """Why this system's mechanism cannot be used, if it cannot. It is found out by trying."""
    if sys.platform != "linux":
        return "only Linux has the mechanism"
    if find_spec("landlockpy") is None:
        return "the package landlockpy is not installed"
    try:
        tried = subprocess.run(
            _python_running(_TRIAL),
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=limits.START_SECONDS,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"its trial did not run: {type(error).__name__}"
    if tried.returncode == 0:
        return None
    said = tried.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return f"it needs user namespaces and Landlock: {said}"


def _python_running(script: str) -> list[str]:
    specs = filter(None, map(find_spec, ["mobpack", "landlockpy"]))
    folders = [str(Path(spec.origin or "").parent) for spec in specs]
    return [str(INTERPRETER), "-I", "-S", "-X", "utf8", "-c", _FIND_MOBPACK + script, *folders]
