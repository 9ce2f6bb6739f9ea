"""Stored grants. Each names a key and a pack, and is a file of its own in the config folder."""

import re
from collections.abc import Collection, Sequence
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct, structs

from mobpack.packs.trust import with_revocations
from mobpack.platform.config_files import read_record, write_record
from mobpack.platform.home import user_folder
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.errors import InputError, RefusedError
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.powers import UNCONFINED, is_host
from mobpack_runtime.team.definition.python_tools import packed_commands, program_powers
from mobpack_signing.ed25519 import fingerprint
from mobpack_signing.trust import Signature, TrustPolicy

if TYPE_CHECKING:
    from mobpack.confinement.policy import Granted

FORMAT_VERSION = 1

# Only an operator gives these. No pack can ask for them.
UNATTENDED_SHELL = "shell:unattended"
HOST_MCP = "host-mcp:"


class Grant(Struct, frozen=True):
    pack: str
    fingerprint: str
    signer: str  # for display only
    powers: tuple[str, ...] = ()
    # The `mcp:` powers that were granted for a URL. They do not cover a command of the same name.
    url_only: tuple[str, ...] = ()


def stored_powers(team: Team) -> set[str]:
    """What is stored for the pack's name and any of its trusted signers. Raises InputError."""
    signers = team.pack.signers if team.pack else []
    grants = [grant for s in signers if (grant := _load(_file(team.name, s.fingerprint)))]
    if not grants:
        return set()
    revoked = _revoked()
    commands = packed_commands(team.definition)
    return {
        power
        for grant in grants
        if grant.fingerprint not in revoked
        for power in grant.powers
        if not (power in commands and power in grant.url_only)
    }


def granted_to(mob: MobContext) -> set[str]:
    """A mob that an agent made has the grants of the one that the operator started."""
    return {*mob.setup.grants, *stored_powers(mob.root.team)}


def check_hosts(grants: Collection[str]) -> None:
    """A URL or a port after `net:` would grant nothing. Raises InputError."""
    for grant in grants:
        if grant.startswith("net:") and _form_of(grant.lower()) is None:
            raise InputError(
                f"the grant {grant!r} names no host; "
                "write one as in net:api.example.com, with no scheme, port or *"
            )


def granted_to_programs(mob: MobContext) -> "Granted":
    """Raises InputError."""
    from mobpack.confinement.policy import Granted

    store = getattr(mob.log.journal.store, "path", None)  # not every store is a file
    return Granted.of(granted_to(mob), {*mob.team.powers, *mob.root.team.powers}, store)


def add_grant(team: Team, powers: Collection[str], signer: str | None = None) -> Grant:
    """Add to the pack's grant. `signer` chooses among several. Raises InputError, RefusedError."""
    key = _choose_signer(team, signer)
    programs = program_powers(team.definition, team.powers)
    known = [*team.powers, *(power + UNCONFINED for power in programs)]
    known += [UNATTENDED_SHELL] if "shell" in team.powers else []
    forms = [f"{HOST_MCP}NAME", *(["net:HOST", "read:PATH", "write:PATH"] if programs else [])]
    unknown = [power for power in powers if power not in known and _form_of(power) not in forms]
    if unknown or not powers:
        problem = f"{team.name} has no use for {unknown[0]!r}" if unknown else "name a power"
        raise InputError(f"{problem}. Choose from: {', '.join([*known, *forms])}")
    powers = list(map(_as_stored, powers))
    old = _load(_file(team.name, key.fingerprint)) or Grant(team.name, key.fingerprint, key.name)
    commands = packed_commands(team.definition)
    urls = {power for power in powers if power.startswith("mcp:")} - commands
    url_only = {*old.url_only, *urls} - commands.intersection(powers)
    all_powers = tuple(sorted({*old.powers, *powers}))
    return _save(Grant(team.name, key.fingerprint, key.name, all_powers, tuple(sorted(url_only))))


def remove_grant(pack: str, powers: Collection[str] = ()) -> list[Grant]:
    """Withdraw these powers, or all, from packs of this name, whoever signs them.

    Returns what is left of those grants. Raises InputError.
    """
    grants = [grant for grant in list_grants() if grant.pack == pack]
    if not grants:
        raise InputError(f"no grant names the pack {pack!r}", case="no_such_grant")
    if absent := {*powers}.difference(*(grant.powers for grant in grants)):
        raise InputError(f"{pack} was not granted {min(absent)!r}", case="no_such_grant")
    left = []
    for grant in grants:
        kept = tuple(power for power in grant.powers if powers and power not in powers)
        url_only = tuple(power for power in grant.url_only if power in kept)
        left.append(_save(structs.replace(grant, powers=kept, url_only=url_only)))
    return left


def list_grants() -> list[Grant]:
    """Raises InputError."""
    grants = filter(None, map(_load, _folder().glob("[0-9a-f]*.json")))
    return sorted(grants, key=lambda grant: (grant.pack, grant.signer))


def _form_of(grant: str) -> str | None:
    kind, _, value = grant.partition(":")
    if kind == "net":
        return "net:HOST" if is_host(value) else None
    if kind in ("read", "write"):
        return f"{kind}:PATH"
    return f"{HOST_MCP}NAME" if re.fullmatch(f"{HOST_MCP}.+", grant) else None


def _as_stored(grant: str) -> str:
    """A path must mean the same from any working directory. Raises InputError."""
    from mobpack.confinement.policy import PATH_GRANTS, granted_path

    if not grant.startswith(PATH_GRANTS):
        return grant
    return f"{grant.partition(':')[0]}:{granted_path(grant).resolve()}"


def _choose_signer(team: Team, wanted: str | None) -> Signature:
    revoked = _revoked()
    signers: Sequence[Signature] = team.pack.signers if team.pack else []
    signers = [each for each in signers if each.fingerprint not in revoked]
    if not signers:
        raise RefusedError(
            f"a stored grant names a key, and no trusted key has signed {team.name}",
            code="unsigned",
            case="grant_needs_signer",
        )
    chosen = [each for each in signers if wanted in (None, each.name, each.fingerprint)]
    if len(chosen) != 1:
        keys = ", ".join(f"{each.name} ({each.fingerprint})" for each in signers)
        raise InputError(f"choose the key that the grant names: {keys}", case="several_signers")
    return chosen[0]


def _revoked() -> set[str]:
    """Read afresh, since a host program's trust policy need not know of a revocation."""
    return set(map(fingerprint, with_revocations(TrustPolicy()).revoked))


def _folder() -> Path:
    return user_folder("config") / "grants"


def _file(pack: str, key: str) -> Path:
    return _folder() / f"{sha256(msgspec.json.encode((pack, key))).hexdigest()[:32]}.json"


def _load(path: Path) -> Grant | None:
    try:
        grant = read_record(path, FORMAT_VERSION, "grant", Grant)
        if path != _file(grant.pack, grant.fingerprint):
            raise ValueError("its pack or key was changed")
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise InputError(
            f"{path} is damaged ({error})", code="bad_grant", case="damaged_grant"
        ) from None
    return grant


def _save(grant: Grant) -> Grant:
    path = _file(grant.pack, grant.fingerprint)
    if grant.powers:
        write_record(path, FORMAT_VERSION, "grant", grant)
    else:
        path.unlink(missing_ok=True)
    return grant
