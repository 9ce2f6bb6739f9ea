"""The policy for the shell."""

import os
import sys
import tempfile
from pathlib import Path

from mobpack.confinement.mounts import environment_paths
from mobpack.confinement.policy import Granted, Policy, own_folders
from mobpack.confinement.sandbox import require_mechanism
from mobpack.confinement.variables import inherited
from mobpack_runtime.engine.open_mobs import NotGrantedError
from mobpack_runtime.team import Team

_VARIABLES = "LOGNAME SHELL USER VIRTUAL_ENV HOMEDRIVE HOMEPATH PROGRAMFILES USERNAME WINDIR"
# On Windows, Python would write to a pipe in a code page that is not the console's.
_ENCODING = {"PYTHONIOENCODING": "utf-8"} if sys.platform == "win32" else {}


def shell_policy(team: Team, granted: Granted) -> Policy:
    """For the present working directory. Raises RefusedError and OSError."""
    folder = Path.cwd()
    environments = filter(None, [sys.prefix, os.environ.get("VIRTUAL_ENV")])
    pythons = [path for prefix in environments for path in environment_paths(prefix)]
    policy = Policy(
        who=f"the shell of {team.name}",
        power="shell",
        granted=granted,
        folder=folder,
        read=tuple(path for path in pythons if not path.resolve().is_relative_to(folder)),
        write=(folder,),
        hosts=granted.hosts,
        variables=inherited(_VARIABLES.split()) | _ENCODING,
    )
    if policy.is_confined:
        require_mechanism(policy.who, policy.power)
        if _holds_too_much(folder) and not granted.may_write(folder):
            raise NotGrantedError(team, [f"write:{folder}"])
    return policy


def _holds_too_much(folder: Path) -> bool:
    """The temporary folder holds the files of other runs."""
    private = Path.home(), Path(tempfile.gettempdir())
    if any(each.resolve().is_relative_to(folder) for each in private):
        return True
    return any(folder.is_relative_to(each.resolve()) for each in own_folders())
