"""Pack a team of LLM agents into one signed file, and run it.

    report = mobpack.run("team.mobpack", "Checkout errors doubled", model="openai/gpt-5.5")
    print(report.result)

Each name is imported on first use, so that `import mobpack` and the CLI start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_EXPORTS = {
    "mobpack.running": "run run_async resume resume_async runs get_run cancel logs",
    "mobpack.bootstrap": "Host MobBootstrapSpec open_mob open_runtime",
    "mobpack.starters": "init",
    "mobpack.validation": "validate Validation",
    "mobpack.inspection": "inspect diff mermaid PackDiff",
    "mobpack.hosts.member_host": "member_host",
    "mobpack_runtime.definition.diagnostics": "DefinitionError Diagnostic",
    "mobpack_runtime.mob.approvals": "Approval",
    "mobpack.trust": "trust_policy",
    "mobpack_runtime.agent.tools": "CallContext Tool ToolError",
    "mobpack_runtime.errors": "InputError MobError MobpackError ModelError RefusedError StoreError",
    "mobpack_runtime.flows.mob": "Mob",
    "mobpack_runtime.flows.reports": "RunReport",
    "mobpack_runtime.limits.runs": "Limits",
    "mobpack_runtime.mob.continuity": "IdentityHooks",
    "mobpack_runtime.mob.events": "ToolAccess",
    "mobpack_runtime.mob.hooks": "Hooks MemberBuild",
    "mobpack_runtime.mob.members": (
        "MEMBER_STATE_ACTIVE MEMBER_STATE_RETIRING LaunchMode MemberSnapshot MemberSpec SpawnSpec"
    ),
    "mobpack_runtime.mob.setup": "MobOptions",
    "mobpack_runtime.providers.scripted": "ScriptedModel",
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:  # type checkers read __init__.pyi
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'mobpack' has no attribute '{name}'")
        return getattr(import_module(_MODULE_OF[name]), name)

    def __dir__() -> list[str]:
        return __all__
