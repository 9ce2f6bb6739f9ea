"""Which team a stored mob has, and which may take its place."""

from collections.abc import Collection

import msgspec

from mobpack_runtime.engine.pack_identity import PackIdentity, stored_identity
from mobpack_runtime.engine.setup import MobOptions
from mobpack_runtime.errors import MobError
from mobpack_runtime.ports import Store
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.ids import mob_prefix
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.mob_state import MobState
from mobpack_runtime.store.journal import decode, encode
from mobpack_runtime.team import Team
from mobpack_runtime.team.loading import PlainTeam

_STORED_TEAM = msgspec.json.Decoder(PlainTeam)


def signers_of(team: Team) -> tuple[str, ...]:
    return tuple(sorted(signer.fingerprint for signer in team.pack.signers)) if team.pack else ()


def digest_of(team: Team) -> str | None:
    return team.pack.digest if team.pack else None


def is_same_version(a: Team, b: Team) -> bool:
    if a.pack is None and b.pack is None:
        return PlainTeam.of(a) == PlainTeam.of(b)
    return digest_of(a) == digest_of(b)


def record_team(log: MobLog, team: Team) -> None:
    """Create the mob if it is new, or note that it has another version of its team."""
    state = log.state
    digest = digest_of(team)
    signers = signers_of(team)
    if state.status == "Creating":
        log.record(ev.MobCreated(team.definition.id, digest, signers))
    elif digest != state.digest or (signers and signers != state.signers):
        log.record(ev.DefinitionChanged(digest, signers))
    if digest is None:
        log.journal.put(log.prefix + "definition", encode(PlainTeam.of(team)))


async def stored_definition(store: Store, mob_id: str) -> Team:
    """The team of a mob that has no pack. Raises MobpackError."""
    return (await _stored_plain_team(store, mob_id)).checked()


async def _stored_plain_team(store: Store, mob_id: str) -> PlainTeam:
    key = mob_prefix(mob_id) + "definition"
    return decode(_STORED_TEAM, await store.get(key) or b"", key)


async def identity_with(log: MobLog, team: Team, options: MobOptions) -> PackIdentity:
    """What the mob will know of its pack once it has this team. Raises MobpackError."""
    is_new = log.state.status == "Creating"
    identity = None if is_new else await stored_identity(log.journal.store, log.mob_id)
    if identity is None:
        return PackIdentity.of(team)
    await _check_successor(log, identity, team)
    if not options.keep_lost_roles:
        _check_roles(log, team, options.renamed_roles)
    return identity.followed_by(team)


async def _check_successor(log: MobLog, identity: PackIdentity, team: Team) -> None:
    """A stored mob takes a new version of its team, but no other, and not in mid-run.

    Raises MobError.
    """
    state = log.state
    if team.definition.id != state.name:
        problem = f"belongs to the team '{state.name}'; choose another name"
    elif not identity.is_of(team):
        source = "other signers" if identity.signers else "another path"
        problem = f"belongs to a pack from {source}; choose another name"
    elif state.runs and not await _is_stored_version(log, team):
        problem = f"began run {next(iter(state.runs))} on another version; resume or cancel it"
    else:
        return
    raise MobError(f"mob {log.mob_id} {problem}", code="team_mismatch")


def members_of_lost_roles(state: MobState, team: Team) -> dict[str, list[str]]:
    """By role. Durable members are left out, since their host program migrates them."""
    lost: dict[str, list[str]] = {}
    for identity, member in state.members.items():
        if member.spawn.role not in team.definition.profiles and not member.spawn.durable:
            lost.setdefault(member.spawn.role, []).append(identity)
    return lost


def _check_roles(log: MobLog, team: Team, renamed: Collection[str]) -> None:
    for role in members_of_lost_roles(log.state, team):
        if role not in renamed:
            raise MobError(
                f"mob {log.mob_id} has members of the role '{role}', which is gone; "
                "retire them first",
                code="team_mismatch",
                case="lost_role",
                mob_id=log.mob_id,
                role=role,
            )


async def _is_stored_version(log: MobLog, team: Team) -> bool:
    if team.pack is not None or log.state.digest is not None:
        return digest_of(team) == log.state.digest
    return PlainTeam.of(team) == await _stored_plain_team(log.journal.store, log.mob_id)
