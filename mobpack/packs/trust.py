"""The user's trust store.

Each trusted key and each revocation is a file of its own, so two commands at once cannot lose
each other's change.
"""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from mobpack.packs.keys import (
    KeyReference,
    check_is_not_key_text,
    key_name,
    key_path,
    load_public_key,
    read_key,
)
from mobpack.platform.config_files import read_record, write_record
from mobpack.platform.home import user_folder
from mobpack_runtime.limits.packs import MAX_NAME_CHARS
from mobpack_signing.ed25519 import fingerprint
from mobpack_signing.errors import InputError, RefusedError
from mobpack_signing.trust import TrustedKey, TrustPolicy

FORMAT_VERSION = 1
Standing = Literal["trusted", "revoked"]


class ListedKey(Struct, frozen=True):
    name: str
    fingerprint: str
    status: Standing
    packs: tuple[str, ...]
    signed_after: datetime | None
    public_key: str


class _MeerkatStore(Struct):
    signers: dict[str, str]


def _folder() -> Path:
    return user_folder("config") / "trust"


def _file(public_key: str, standing: Standing) -> Path:
    return _folder() / f"{public_key}.{standing}.json"


def _load(standing: Standing) -> list[TrustedKey]:
    try:
        paths = sorted(_folder().iterdir())
    except FileNotFoundError:
        return []
    keys = []
    for path in paths:
        if path.name.startswith(".") or not path.name.endswith(f".{standing}.json"):
            continue
        try:
            keys.append(read_record(path, FORMAT_VERSION, "key", TrustedKey))
        except ValueError as error:
            raise InputError(
                f"{path} is damaged ({error}). Repair it, or delete it and add or revoke that "
                "key again.",
                code="bad_trust_store",
            ) from None
    return keys


def _save(key: TrustedKey, standing: Standing) -> ListedKey:
    try:
        write_record(_file(key.public_key, standing), FORMAT_VERSION, "key", key)
    except UnicodeEncodeError as error:
        raise InputError(f"the name {error.object!a} is not UTF-8. Choose another.") from None
    return _listed(key, standing)


def _listed(key: TrustedKey, standing: Standing) -> ListedKey:
    return ListedKey(
        name=key.name,
        fingerprint=fingerprint(key.public_key),
        status=standing,
        packs=key.packs,
        signed_after=key.signed_after,
        public_key=key.public_key,
    )


def keys_in(reference: KeyReference) -> list[TrustedKey]:
    """One key, or all those of Meerkat's trusted-signers.toml."""
    if not os.fspath(reference).lower().endswith(".toml"):
        return [TrustedKey(key_name(reference), load_public_key(reference))]
    from mobpack_signing.keys import BadKeyError, parse_public_key

    try:
        store = msgspec.toml.decode(read_key(reference).decode("utf-8-sig"), type=_MeerkatStore)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{reference} must have a [signers] table of `"name" = "public key"`: {error}'
        ) from None
    keys = []
    for name, text in store.signers.items():
        try:
            keys.append(TrustedKey(name, parse_public_key(text.encode())))
        except BadKeyError as error:
            raise BadKeyError(
                f"{reference}: signers.{name}: {error}.", code=error.code, **error.facts
            ) from None
    return keys


def _find(reference: KeyReference) -> list[TrustedKey]:
    """By name or fingerprint in the store, or else by file."""
    stored = _load("trusted")
    if named := [key for key in stored if reference in (key.name, fingerprint(key.public_key))]:
        if len(named) > 1:
            raise InputError(f"{len(named)} keys are called {reference}", case="ambiguous_key")
        return named
    check_is_not_key_text(reference)
    if not (os.fspath(reference).startswith("env:") or key_path(reference).exists()):
        raise InputError(
            f"{reference} is not a key file, nor a trusted name or fingerprint", case="no_such_key"
        )
    known = {key.public_key: key for key in stored}
    return [known.get(key.public_key, key) for key in keys_in(reference)]


def add_key(
    key: KeyReference,
    *,
    name: str | None = None,
    packs: Sequence[str] = (),
    signed_after: datetime | None = None,
) -> list[ListedKey]:
    """Trust a public key, or every key of Meerkat's trusted-signers.toml.

    A key that is already trusted keeps whatever is not given here, so that adding it again
    never widens it by accident. Raises InputError, or RefusedError for a revoked key.
    """
    keys = keys_in(key)
    if name is not None and len(keys) > 1:
        raise InputError(f"{key} names its {len(keys)} signers itself", case="keys_are_named")
    if name is not None and not (name.strip() and len(name) <= MAX_NAME_CHARS):
        raise InputError(
            f"a key's name must have 1 to {MAX_NAME_CHARS} characters", case="bad_key_name"
        )
    revoked = {each.public_key for each in _load("revoked")}
    for each in keys:
        if each.public_key in revoked:
            raise RefusedError(
                f"{each.name} ({fingerprint(each.public_key)}) is revoked. If that was a mistake, "
                f"delete {_file(each.public_key, 'revoked')} first.",
                code="revoked",
            )
    known = {each.public_key: each for each in _load("trusted")}
    added = []
    for each in keys:
        old = known.get(each.public_key, each)
        limit = signed_after.astimezone() if signed_after else old.signed_after
        new = TrustedKey(name or old.name, old.public_key, tuple(packs) or old.packs, limit)
        added.append(_save(new, "trusted"))
    return added


def revoke_key(key: KeyReference) -> list[ListedKey]:
    """Never count this key again, whether or not it was trusted. Raises InputError."""
    _load("revoked")  # a record in a newer format is not to be overwritten
    revoked = [_save(each, "revoked") for each in _find(key)]
    for each in revoked:
        _file(each.public_key, "trusted").unlink(missing_ok=True)
    return revoked


def remove_key(key: KeyReference) -> list[ListedKey]:
    """Stop trusting a key without revoking it. Raises InputError if it was not trusted."""
    found = [each for each in _find(key) if _file(each.public_key, "trusted").exists()]
    if not found:
        raise InputError(f"{key} is not trusted", case="no_such_key")
    for each in found:
        _file(each.public_key, "trusted").unlink()
    return [_listed(each, "trusted") for each in found]


def list_keys() -> list[ListedKey]:
    keys = {key.public_key: _listed(key, "trusted") for key in _load("trusted")}
    keys |= {key.public_key: _listed(key, "revoked") for key in _load("revoked")}
    return sorted(keys.values(), key=lambda key: (key.name, key.fingerprint))


def trust_policy(
    keys: Iterable[KeyReference] = (), policy: str = "strict", threshold: int = 1
) -> TrustPolicy:
    """The user's store, plus `keys` trusted for any pack. Raises InputError."""
    if policy not in ("strict", "permissive"):
        raise InputError(f"the trust policy must be strict or permissive, not {policy!r}.")
    if threshold < 1:
        raise InputError(f"the threshold must be at least 1, not {threshold}.")
    if isinstance(keys, str | os.PathLike):
        keys = [keys]
    trusted = {key.public_key: key for key in _load("trusted")}
    for reference in keys:
        for key in keys_in(reference):
            name = trusted.get(key.public_key, key).name
            trusted[key.public_key] = TrustedKey(name, key.public_key)
    return with_revocations(
        TrustPolicy(
            keys=tuple(trusted.values()),
            policy="strict" if policy == "strict" else "permissive",
            threshold=threshold,
        )
    )


def with_revocations(trust: TrustPolicy) -> TrustPolicy:
    """Add what the user has revoked by now, for a policy that was made a while ago."""
    revoked = {*trust.revoked, *(key.public_key for key in _load("revoked"))}
    return msgspec.structs.replace(trust, revoked=tuple(sorted(revoked)))
