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

_EAGER = "eager_materialize"
_MODES = (_EAGER, "lazy_materialize", "lazy_with_background_warm")
# Options that mobpack meets as it is. Any other is refused, so that none is silently ignored.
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


def boot_of(given: Given, peer: Peer) -> Boot:
    """Raises MobpackError."""
    asked = given.typed("runtime_options", Json, {})
    given.refuse("modules", "application_tool_policies", "child_application_tool_policy")
    unknown = asked.keys() - {*_Options.__struct_fields__, *_SATISFIED}
    if asked.get("workgraph") is True:
        unknown.remove("workgraph")
    if unknown:
        names = ", ".join(sorted(unknown))
        raise InputError(f"mobpack cannot honour the options {names}", code="unsupported")
    options = parse(asked, _Options, "runtime_options")
    mode = options.identity_bootstrap_mode or {"mode": _EAGER}
    if mode.get("mode") not in _MODES:
        raise InputError(f"the bootstrap modes are {', '.join(_MODES)}", code="invalid_params")
    if "mob_config" not in given:
        raise InputError("give the builder a definition, with .mob(PATH)", code="invalid_params")
    definition = given.typed("mob_config", str)
    folder = given.typed("persistent_state", str, "")
    migrations = given.typed("role_migrations", list[_Migration], [])
    roster = ClientRoster(peer)
    builder = ClientBuilder(
        peer,
        builds=bool(given.get("has_session_builder")),
        customizes=roster if given.get("has_agent_customizer") else None,
    )
    identity = IdentityHooks(
        roster=roster.roster if given.get("has_roster_provider") else None,
        edges=roster.edges if given.get("has_topology_provider") else None,
        leases=ClientLeases(peer) if given.get("has_lease_provider") else None,
        continuity=ClientContinuity(peer) if given.get("has_continuity_store") else None,
        mode="eager" if mode["mode"] == _EAGER else "lazy",
        role_migrations={m.identity: m.from_role for m in migrations},
    )
    hooks = Hooks(identity=identity)
    if given.get("has_session_builder") or given.get("has_agent_customizer"):
        hooks = Hooks(
            pre_build=builder.pre_build, after_create=builder.after_create, identity=identity
        )
    return Boot(
        definition=definition,
        name=default_mob_name(team_from_definition(definition)),
        storage=Path(folder) / "mobpack.sqlite3" if folder else MemoryStore(),
        hooks=hooks,
        options=MobOptions(idle_retire_seconds=options.implicit_delegate_idle_retire_secs),
        mode=mode,
        roster=roster if identity.roster else None,
        durable=bool(folder),
    )
