"""Diagnostics for everything in a definition but its flows and files."""

import re
from collections.abc import Collection

from mobpack_runtime.team.definition.diagnostics import Location, Report, quote
from mobpack_runtime.team.definition.extension import Extension
from mobpack_runtime.team.definition.layout import DEFINITION, EXTENSION
from mobpack_runtime.team.definition.models import (
    LOCAL,
    PREFIXES,
    REHEARSAL,
    full_model_id,
    is_local,
)
from mobpack_runtime.team.definition.powers import UNCONFINED, host_of, is_host
from mobpack_runtime.team.definition.types import Definition, ExternalBackend, McpServer, Profile

NAME_PATTERN = r"[A-Za-z_][A-Za-z0-9_-]*"
_TAG_PROVIDERS = ("anthropic", "open_ai", "gemini", "unknown")


def check_known(
    kind: str, name: str, known: Collection[str], code: str, at: Location, report: Report
) -> None:
    if name not in known:
        remedy = report.suggest(name, known, f"define it or name another {kind}")
        report.error(code, at, f"there is no {kind} {quote(name)}; {remedy}")


def check_team(definition: Definition, extension: Extension, report: Report) -> None:
    for name, profile in definition.profiles.items():
        at = (DEFINITION, "profiles", name)
        _check_profile(name, profile, definition, at, report)
        model = full_model_id(profile, extension.profile(name), definition)
        _check_model(profile.model, model, (*at, "model"), report)
    for name in extension.profiles:
        where = (EXTENSION, "profiles", name)
        check_known(
            "profile", name, definition.profiles, code="unknown_profile", at=where, report=report
        )
    for name, custom in definition.models.items():
        if custom.provider in ("self_hosted", "other"):
            report.error(
                "invalid_custom_model",
                (DEFINITION, "models", name, "provider"),
                "must be anthropic, openai or gemini",
            )
    _check_image_provider(definition.image_generation_provider, (DEFINITION,), report)
    _check_roles(definition, report)
    _check_backend(definition, report)


def _check_profile(
    name: str, profile: Profile, definition: Definition, at: Location, report: Report
) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        report.error(
            "invalid_profile_name",
            at,
            "name a profile with ASCII letters, digits, _ and -, starting with a letter or _",
        )
    if name.startswith("__flow_"):
        report.error("reserved_system_identifier", at, "the prefix __flow_ is reserved; rename it")
    if profile.realm_profile is not None:
        report.error(
            "realm_profile",
            (*at, "realm_profile"),
            "a team cannot borrow a profile from its host; write the profile out here",
        )
    for number, skill in enumerate(profile.skills):
        where = (*at, "skills", number)
        check_known(
            "skill", skill, definition.skills, code="missing_skill_ref", at=where, report=report
        )
    _check_image_provider(profile.image_generation_provider, at, report)
    if (profile.max_inline_peer_notifications or 0) < -1:
        report.error(
            "invalid_inline_peer_notification_threshold",
            (*at, "max_inline_peer_notifications"),
            "must be -1 (always), 0 (never) or a number of peers",
        )
    tag = profile.provider_params.provider_tag if profile.provider_params else None
    if tag is not None and tag.get("provider") not in _TAG_PROVIDERS:
        report.error(
            "invalid_value",
            (*at, "provider_params", "provider_tag", "provider"),
            f"must be one of {', '.join(_TAG_PROVIDERS)}",
        )
    for number, server in enumerate(profile.tools.mcp_servers):
        if fault := mcp_fault(server):
            report.error("invalid_mcp_server", (*at, "tools", "mcp_servers", number), fault)


def _check_model(written: str, model: str | None, at: Location, report: Report) -> None:
    if model is None and is_local(written):
        remedy = f"write {quote(LOCAL)}, and whoever runs the team chooses the weights"
        report.error("unknown_model", at, f"a team cannot name {quote(written)}; {remedy}")
    elif model is None or not written.strip():
        remedy = f"write PROVIDER/MODEL, where PROVIDER is one of {', '.join(PREFIXES)}"
        report.error("unknown_model", at, f"{quote(written)} names no provider; {remedy}")
    elif model not in (REHEARSAL, LOCAL) and model.partition("/")[0] not in PREFIXES:
        remedy = "run it with the model openai/NAME and OPENAI_BASE_URL"
        report.warning("hosted_model", at, f"{quote(model)} is its host's to supply; {remedy}")


def _check_image_provider(provider: str | None, at: Location, report: Report) -> None:
    if provider not in (None, "openai", "open_a_i", "gemini"):
        report.error(
            "invalid_image_generation_provider",
            (*at, "image_generation_provider"),
            "must be openai or gemini",
        )


def mcp_fault(server: McpServer) -> str | None:
    if not server.name.strip() or not server.name.isprintable():
        return "give the server a name of one line"
    if f":{server.name}".endswith(UNCONFINED):
        return "its power would read as a grant to run unconfined; rename the server"
    if not all(map(is_host, server.network)):
        return "network lists hosts in lower case, such as api.example.com; no scheme, port or *"
    if (server.command is None) == (server.url is None):
        return "give either a command or a url"
    if server.url is None:
        misplaced = server.headers or server.transport
        return "headers and transport go with a url, not a command" if misplaced else None
    if server.args or server.env or server.network:
        return "args, env and network go with a command, not a url"
    return None if host_of(server.url) else "the url must start http:// or https:// and a host name"


def _check_roles(definition: Definition, report: Report) -> None:
    def check(role: str, code: str, keys: Location) -> None:
        check_known(
            "profile", role, definition.profiles, code=code, at=(DEFINITION, *keys), report=report
        )

    if definition.orchestrator:
        check(definition.orchestrator.profile, "missing_orchestrator_profile", ("orchestrator",))
    if definition.supervisor:
        check(definition.supervisor.role, "flow_unknown_role", ("supervisor", "role"))
    for number, pair in enumerate(definition.wiring.role_wiring):
        for key, role in (("a", pair.a), ("b", pair.b)):
            check(role, "invalid_wiring_profile", ("wiring", "role_wiring", number, key))
    for number, rule in enumerate(definition.topology.rules if definition.topology else ()):
        for key, role in (("from_role", rule.from_role), ("to_role", rule.to_role)):
            if role != "*":
                check(role, "topology_unknown_role", ("topology", "rules", number, key))
    if definition.topology and definition.flows and not definition.orchestrator:
        report.doubt(
            "topology_without_orchestrator",
            (DEFINITION, "topology"),
            "its rules start from the orchestrator, so no flow can run; name an orchestrator",
        )
    spawned = definition.spawn_policy.profile_map if definition.spawn_policy else {}
    for identity, role in spawned.items():
        if role not in definition.profiles:
            report.doubt(
                "unknown_profile",
                (DEFINITION, "spawn_policy", "profile_map", identity),
                f"there is no profile {quote(role)}; define it or remove this entry",
            )


def _check_backend(definition: Definition, report: Report) -> None:
    backend = definition.backend
    if "external" not in (backend.default, *(p.backend for p in definition.profiles.values())):
        return
    at = (DEFINITION, "backend", "external")
    if backend.external is None:
        report.error(
            "missing_external_backend_config",
            at,
            "is missing, but a member's backend is external; add it with an address_base",
        )
    elif fault := _external_fault(backend.external):
        report.error("invalid_external_backend_config", at, fault)


def _external_fault(external: ExternalBackend) -> str | None:
    from ipaddress import IPv4Address, IPv6Address

    if not external.address_base.strip():
        return "address_base must not be blank"
    if (bridge := external.supervisor_bridge) is None:
        return None
    if bridge.advertised_address is not None and not bridge.advertised_address.startswith("tcp://"):
        return "supervisor_bridge.advertised_address must start tcp://"
    if bridge.bind_address is None:
        return None
    malformed = "supervisor_bridge.bind_address must be IP:PORT"
    parts = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})", bridge.bind_address)
    if parts is None or int(parts[3]) > 65535:
        return malformed
    try:
        address = IPv6Address(parts[1]) if parts[1] else IPv4Address(parts[2])
    except ValueError:
        return malformed
    if address.is_unspecified and bridge.advertised_address is None:
        return "supervisor_bridge binds every address; add an advertised_address"
    return None
