"""The policy for the processes of a pack's Python tools."""

import os
import sys
from collections.abc import Awaitable, Collection, Mapping, Sequence
from pathlib import Path

from msgspec import Raw, json

from mobpack.confinement import deno
from mobpack.confinement.denials import Denials
from mobpack.confinement.mounts import INTERPRETER
from mobpack.confinement.policy import Granted, Policy
from mobpack.confinement.sandbox import Launch, Sandbox
from mobpack.confinement.variables import inherited
from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.team import Team
from mobpack_runtime.tools.mcp.secrets import Secrets
from mobpack_runtime.tools.python.runners import Scope


class Screen:
    """Stands between one process and the model."""

    def __init__(self, denials: Denials, secrets: Secrets) -> None:
        self._denials = denials
        self.secrets = secrets

    async def apply(self, call: Awaitable[str | Raw]) -> str | Raw:
        """The call's result or error, without secrets, and with its denials explained."""
        self._denials.forget()
        try:
            return self._without_secrets(await call) if self.secrets.values else await call
        except ToolError as error:
            message = self.secrets.hide(str(error))
            notes = self.secrets.hide(self._denials.explain(message))
            raise ToolError(message + notes, code=error.code) from None

    def _without_secrets(self, result: str | Raw) -> str | Raw:
        text = result if isinstance(result, str) else bytes(result).decode()
        if (hidden := self.secrets.hide(text)) == text:
            return result
        try:
            json.decode(hidden)
        except (ValueError, RecursionError):  # it was text, or the secret was a number in it
            return hidden
        return hidden if isinstance(result, str) else Raw(hidden)


class ToolSandbox(Screen):
    """For one process."""

    def __init__(self, policy: Policy, secrets: Secrets, told: set[str]) -> None:
        self._sandbox = Sandbox(policy, told)
        super().__init__(self._sandbox.denials, secrets)
        self.is_confined = policy.is_confined

    def launch(self, arguments: Sequence[str | Path], leftovers: Path) -> Launch:
        python = INTERPRETER if self.is_confined else sys.executable
        return self._sandbox.launch([python, *arguments], leftovers)


class ToolSandboxes:
    """For one mob."""

    def __init__(self, team: Team, granted: Granted, scripts: Sequence[Path]) -> None:
        """`scripts` are the files of mobpack that run inside."""
        self._who = f"a Python tool of {team.name}"
        self._granted = granted
        self._scripts = scripts
        self._told: set[str] = set()

    def check(self, scopes: Collection[Scope]) -> None:
        """Raises InputError."""
        for scope in scopes:
            self._secrets(scope)

    @property
    def are_confined(self) -> bool:
        return "python" not in self._granted.unconfined

    def open(
        self,
        scope: Scope,
        workspace: Path,
        python: Path,
        read: Sequence[Path],
        stand_ins: Mapping[Path, Path],
    ) -> ToolSandbox:
        """Of what `workspace` holds, only `out/` can change. Raises OSError and MobpackError.

        `python` is the one for the scripts that a tool starts.
        """
        secrets = self._secrets(scope)
        variables = inherited() | secrets.values
        variables["PATH"] = os.pathsep.join([str(python.parent), variables.get("PATH", os.defpath)])
        variables["PYTHONUTF8"] = "1"
        policy = Policy(
            who=self._who,
            power="python",
            granted=self._granted,
            folder=workspace.resolve(),
            is_workspace=True,
            read=(*self._scripts, *read),
            write=(workspace.resolve(),),
            stand_ins={place.resolve(): file for place, file in stand_ins.items()},
            hosts=scope.network,
            holds_secret=bool(scope.secrets),
            variables=variables,
        )
        return ToolSandbox(policy, secrets, self._told)

    def policy_under_deno(self, scope: Scope, read: Sequence[Path]) -> Policy:
        return Policy(
            who=self._who,
            power="python",
            granted=self._granted,
            folder=Path(deno.WORKSPACE),
            is_workspace=True,
            read=tuple(read),
            hosts=scope.network,
            holds_secret=bool(scope.secrets),
        )

    def screen_under_deno(self, policy: Policy, scope: Scope) -> Screen:
        return Screen(Denials(policy, deno.layout_of(policy), self._told), self._secrets(scope))

    def _secrets(self, scope: Scope) -> Secrets:
        return Secrets(sorted(scope.secrets), os.environ, self._who)
