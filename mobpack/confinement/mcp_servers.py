"""The policy for an MCP server that a pack starts, and the command that it runs."""

import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from mobpack.confinement.mounts import TEMPORARY, environment_paths, layout_of
from mobpack.confinement.policy import Granted, Policy
from mobpack.confinement.sandbox import require_mechanism
from mobpack.confinement.variables import inherited
from mobpack_runtime.engine.open_mobs import NotGrantedError
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.powers import PYTHON_COMMANDS
from mobpack_runtime.team.definition.types import McpServer

# As an argument, this is the operator's working directory. Any other relative path is the pack's.
_HERE = "."
# So that `npx` and `uvx` use the operator's mirror.
_REGISTRIES = "npm_config_registry", "NPM_CONFIG_REGISTRY", "UV_DEFAULT_INDEX", "PIP_INDEX_URL"


class Place(NamedTuple):
    """Where a team's servers run."""

    workspace: Path | None  # None if the team has no pack
    packages: Path | None


def server_policy(spec: McpServer, team: Team, granted: Granted, place: Place) -> Policy:
    power = f"mcp:{spec.name}"
    variables = inherited(["LOGNAME", "SHELL", "USER"])
    variables |= {k: v for k, v in os.environ.items() if k in _REGISTRIES and "@" not in v}
    if place.packages:
        variables["PYTHONPATH"] = str(place.packages)
        variables["PATH"] = os.pathsep.join([str(place.packages / "bin"), *os.get_exec_path()])
    elsewhere = Path.cwd() if power in granted.unconfined else TEMPORARY
    return Policy(
        who=f"the MCP server {spec.name} of {team.name}",
        power=power,
        granted=granted,
        folder=place.workspace.resolve() if place.workspace else elsewhere,
        is_workspace=place.workspace is not None,
        read=(*environment_paths(sys.prefix), *filter(None, [place.packages])),
        hosts=frozenset(spec.network),
        variables=variables | spec.env,
    )


def command_of(spec: McpServer, policy: Policy) -> list[str]:
    """Raises FileNotFoundError."""
    arguments = [str(Path.cwd()) if word == _HERE else word for word in spec.args]
    return [str(_program(spec.command or "", policy)), *arguments]


def check_grants(spec: McpServer, team: Team, policy: Policy) -> None:
    """Names at once what the server is sure to need. Raises RefusedError."""
    if not policy.is_confined:
        return
    require_mechanism(policy.who, policy.power)
    missing = []
    if _HERE in spec.args and not policy.granted.may_read(Path.cwd()):
        missing.append(f"read:{Path.cwd()}")
    try:
        program = _program(spec.command or "", policy)
    except FileNotFoundError:
        pass  # which starting it reports
    else:
        layout = layout_of(policy)
        places = program.parent.resolve() / program.name, program.resolve()
        if any(layout.kind_at(each) not in ("read", "write") for each in places):
            missing += [f"read:{folder}" for folder in _installation(*places)]
    if missing:
        raise NotGrantedError(team, missing)


def _program(command: str, policy: Policy) -> Path:
    if command in PYTHON_COMMANDS:
        return Path(sys.executable)  # for which the pack's dependencies were installed
    if Path(command).name != command:
        found = str(policy.folder / command) if (policy.folder / command).is_file() else None
    else:
        # A relative entry would be looked for in the operator's working directory.
        folders = [each for each in os.get_exec_path(policy.variables) if Path(each).is_absolute()]
        found = shutil.which(command, path=os.pathsep.join(folders))
    if found is None:
        raise FileNotFoundError(command)
    return Path(found)


def _installation(link: Path, program: Path) -> list[Path]:
    """The folders that probably hold all of a program, as nvm's holds `bin/npx` and `lib/`."""
    common = Path(os.path.commonpath([link.parent, program.parent]))
    if Path.home().is_relative_to(common) or common.parent == Path.home():
        return list(dict.fromkeys([link.parent, program.parent]))
    return [common]
