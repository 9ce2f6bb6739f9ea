"""Opening a pack by reference: a file, a source folder, `https://…` or `oci://…`."""

import os
import re
from hashlib import sha256
from pathlib import Path

from mobpack.packs.in_page import is_page, pack_in
from mobpack.packs.trust import trust_policy
from mobpack.platform.pack_reading import (
    FileSource,
    NativePlatform,
    Opener,
    Pack,
    complete,
    open_source,
)
from mobpack_runtime import pack as reader
from mobpack_runtime.pack import UnverifiedPack, VerifiedPack
from mobpack_signing.errors import InputError
from mobpack_signing.trust import TrustPolicy

Reference = str | os.PathLike[str]


async def open_pack(reference: Reference, trust: TrustPolicy | None = None) -> VerifiedPack:
    """`trust` defaults to the user's store. A source folder needs no signature.

    Raises InputError for a bad reference or source, RefusedError for an altered or untrusted
    pack, and NetworkError.
    """
    import asyncio

    return await asyncio.to_thread(open_pack_now, reference, trust)


async def open_unverified(reference: Reference) -> UnverifiedPack:
    """For looking at a pack. Raises as `open_pack` does, but never for want of trust."""
    import asyncio

    return await asyncio.to_thread(open_unverified_now, reference)


def open_pack_now(reference: Reference, trust: TrustPolicy | None = None) -> VerifiedPack:
    """`open_pack`, blocking."""
    pack = _open(reference, verifying(trust))
    place = str(reference) if is_remote(reference) else Path(reference).resolve()
    pack.origin = sha256(os.fsencode(place)).hexdigest()  # an address may hold a password
    return pack


def open_unverified_now(reference: Reference) -> UnverifiedPack:
    """`open_unverified`, blocking."""
    trust = trust_policy()

    def opener(source: FileSource, from_folder: bool) -> UnverifiedPack:
        opening = reader.open_unverified(source, trust, NativePlatform(), from_folder=from_folder)
        return complete(opening)

    return _open(reference, opener)


def verifying(trust: TrustPolicy | None) -> Opener[VerifiedPack]:
    policy = trust or trust_policy()

    def opener(source: FileSource, from_folder: bool) -> VerifiedPack:
        return complete(reader.open_pack(source, policy, NativePlatform(), from_folder=from_folder))

    return opener


def is_remote(reference: Reference) -> bool:
    return isinstance(reference, str) and re.match(r"[A-Za-z][\w+.-]+://", reference) is not None


def _open(reference: Reference, opener: Opener[Pack]) -> Pack:
    if is_remote(reference):
        from mobpack.packs.registry.fetching import open_remote

        return open_remote(str(reference), opener)
    path = Path(reference)
    if path.is_dir():
        from mobpack.packs.building import pack_for_now

        file, warnings = pack_for_now(path)
        pack = open_source(FileSource(file), path, opener, from_folder=True)
        pack.warnings.extend(warnings)
        return pack
    if not path.is_file():
        raise InputError(
            f"there is no pack or source folder at {path}. "
            "Give a file, a folder, an https:// URL or an oci:// reference.",
            code="not_found",
        )
    if path.name in ("mobpack.toml", "mob.toml", "manifest.toml", "definition.json"):
        raise InputError(f"{path} is one file of a team. Give its folder: {path.parent}")
    if is_page(path):
        return open_source(FileSource(pack_in(path)), path, opener)
    return open_source(FileSource.open(path), path, opener)
