"""Whether two packs are the same. A name is anybody's to take, and transcripts come with it."""

from contextlib import aclosing
from typing import Self

import msgspec
from msgspec import Struct, structs

from mobpack_runtime.ports import Store
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.ids import is_unnamed, mob_prefix
from mobpack_runtime.state.log import read_entries
from mobpack_runtime.store.journal import decode
from mobpack_runtime.team import Team


class PackIdentity(Struct, frozen=True):
    """What a stored mob knows of its pack."""

    name: str
    digest: str | None  # of the latest version
    signers: tuple[str, ...]  # of the latest version that had any
    origins: tuple[str, ...] | None  # where its versions were read; None if unsigned and unknown

    @classmethod
    def of(cls, team: Team) -> Self:
        pack = team.pack
        if pack is None:
            return cls(team.definition.id, None, (), None)
        signers = tuple(sorted(signer.fingerprint for signer in pack.signers))
        origins = (pack.origin,) if pack.origin else () if signers else None
        return cls(team.definition.id, pack.digest, signers, origins)

    def is_of(self, team: Team) -> bool:
        """A version shares the name, and the content, a signer or else the path."""
        pack = team.pack
        if team.definition.id != self.name:
            return False
        if pack is None or pack.digest == self.digest:  # a program vouches for its own definition
            return True
        if any(signer.fingerprint in self.signers for signer in pack.signers):
            return True
        if self.signers and not pack.from_folder:  # a file may be replaced by anybody's
            return False
        if pack.origin is None:  # a page has no paths, but a store for each site
            return True
        if self.origins is None:
            return not pack.signers
        return pack.origin in self.origins

    def followed_by(self, team: Team) -> Self:
        new = self.of(team)
        origins = new.origins and tuple(sorted({*new.origins, *(self.origins or ())}))
        return structs.replace(new, signers=new.signers or self.signers, origins=origins)


_IDENTITY = msgspec.json.Decoder(PackIdentity)


def identity_key(mob_id: str) -> str:
    return mob_prefix(mob_id) + "pack"


async def stored_identity(store: Store, mob_id: str) -> PackIdentity | None:
    """None if there is no such mob. Raises StoreError."""
    key = identity_key(mob_id)
    if stored := await store.get(key):
        return decode(_IDENTITY, stored, key)
    identity = None  # it was stored by version 0.1.0, which kept no path
    async with aclosing(read_entries(store, mob_id, 0)) as entries:
        async for _, (_, event) in entries:
            if isinstance(event, ev.MobCreated):
                identity = _without_path(event.name, event, ())
            elif identity is not None and isinstance(event, ev.DefinitionChanged):
                identity = _without_path(identity.name, event, identity.signers)
            if is_unnamed(mob_id):  # it has had only one version
                break
    return identity


def _without_path(
    name: str, version: ev.MobCreated | ev.DefinitionChanged, earlier_signers: tuple[str, ...]
) -> PackIdentity:
    origins = () if version.signers else None
    return PackIdentity(name, version.digest, version.signers or earlier_signers, origins)
