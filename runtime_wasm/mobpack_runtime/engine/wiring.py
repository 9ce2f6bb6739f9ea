"""Who may message whom. Edges are symmetric, idempotent and keyed by identity."""

from collections import defaultdict
from collections.abc import Iterable

from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.team.definition.types import Definition


def wired_roles(definition: Definition) -> dict[str, list[str]]:
    """For each role, the roles that a new member of it is wired to, whichever spawns first."""
    pairs = [(pair.a, pair.b) for pair in definition.wiring.role_wiring]
    if definition.wiring.auto_wire_orchestrator and definition.orchestrator:
        lead = definition.orchestrator.profile
        pairs += [(lead, role) for role in definition.profiles if role != lead]
    roles: dict[str, set[str]] = defaultdict(set)
    for a, b in pairs:
        roles[a].add(b)
        roles[b].add(a)
    return {role: sorted(others) for role, others in roles.items()}


def wire(log: MobLog, pairs: Iterable[tuple[str, str]]) -> list[ev.Edge]:
    """Add the edges that are missing between present members, and return those."""
    members = log.state.members
    missing = {ev.Edge(min(a, b), max(a, b)): None for a, b in pairs if b not in members[a].wired}
    edges = list(missing)
    if len(edges) == 1:
        log.record(ev.MembersWired(edges[0].a, edges[0].b))
    elif edges:
        log.record(ev.MembersWiredBatch(edges))
    return edges


def unwire(log: MobLog, a: str, b: str) -> bool:
    if b not in log.state.members[a].wired:
        return False
    log.record(ev.MembersUnwired(min(a, b), max(a, b)))
    return True


def topology_allows(definition: Definition, from_role: str, to_role: str) -> bool:
    rules = definition.topology.rules if definition.topology else ()
    for rule in reversed(rules):
        if rule.from_role in ("*", from_role) and rule.to_role in ("*", to_role):
            return rule.allowed
    return True
