"""What `mobkit/init` asks for, as the runtime's settings."""

from pathlib import Path

from msgspec import Struct

from mobpack.api.mobs import Storage
from mobpack.compat.dialect import Given, Json, parse
from mobpack.compat.mobkit_callbacks import (
    ClientBuilder,
    ClientContinuity,
    ClientLeases,
    ClientRoster,
)
from mobpack.compat.stdio import Peer
from mobpack_runtime.engine.continuity import IdentityHooks
from mobpack_runtime.engine.hooks import Hooks
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import IDLE_RETIRE_SECONDS
from mobpack_runtime.mob.runtime import default_mob_name
from mobpack_runtime.store.memory import MemoryStore
from mobpack_runtime.team import team_from_definition

_MODES = ("eager_materialize", "lazy_materialize", "lazy_with_background_warm")
# These ask for nothing that is not so already. Any other option is refused, never passed over.
_SATISFIED = (
    "console_fetch_timeout_ms",
    "console_read_only",
    "declare_spec_update",
    "mob_composition",
)


class _Options(Struct):
    implicit_delegate_idle_retire_secs: float | None = IDLE_RETIRE_SECONDS
    identity_bootstrap_mode: Json = {}


class _Migration(Struct):
    identity: str
    from_role: str


class Boot(Struct):
    definition: str
    name: str
    storage: Storage
    hooks: Hooks
    options: MobOptions
    mode: Json
    roster: ClientRoster | None
    durable: bool  # queued work outlives the process


def boot_of(p: Given, peer: Peer) -> Boot:
    """Raises MobpackError."""
    given = p.typed("runtime_options", Json, {})
    p.refuse("modules", "application_tool_policies", "child_application_tool_policy")
    unknown = given.keys() - {*_Options.__struct_fields__, *_SATISFIED}
    if given.get("workgraph") is True:
        unknown.remove("workgraph")
    if unknown:
        names = ", ".join(sorted(unknown))
        raise InputError(f"mobpack cannot honour the options {names}", code="unsupported")
    options = parse(given, _Options, "runtime_options")
    mode = options.identity_bootstrap_mode or {"mode": _MODES[0]}
    if mode.get("mode") not in _MODES:
        raise InputError(f"the bootstrap modes are {', '.join(_MODES)}", code="invalid_params")
    if "mob_config" not in p:
        raise InputError("give the builder a definition, with .mob(PATH)", code="invalid_params")
    definition, folder = p.typed("mob_config", str), p.typed("persistent_state", str, "")
    migrations = p.typed("role_migrations", list[_Migration], [])
    roster = ClientRoster(peer)
    builder = ClientBuilder(
        peer,
        builds=bool(p.get("has_session_builder")),
        customizes=roster if p.get("has_agent_customizer") else None,
    )
    identity = IdentityHooks(
        roster=roster.roster if p.get("has_roster_provider") else None,
        edges=roster.edges if p.get("has_topology_provider") else None,
        leases=ClientLeases(peer) if p.get("has_lease_provider") else None,
        continuity=ClientContinuity(peer) if p.get("has_continuity_store") else None,
        mode="eager" if mode["mode"] == _MODES[0] else "lazy",
        role_migrations={m.identity: m.from_role for m in migrations},
    )
    hooks = Hooks(identity=identity)
    if p.get("has_session_builder") or p.get("has_agent_customizer"):
        hooks = Hooks(
            pre_build=builder.pre_build, after_create=builder.after_create, identity=identity
        )
    return Boot(
        definition,
        default_mob_name(team_from_definition(definition)),
        Path(folder) / "mobpack.sqlite3" if folder else MemoryStore(),
        hooks,
        MobOptions(idle_retire_seconds=options.implicit_delegate_idle_retire_secs),
        mode,
        roster if identity.roster else None,
        bool(folder),
    )
