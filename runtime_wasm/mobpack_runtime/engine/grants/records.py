"""The documents of a grant's budget.

They lie under the mob that gave the grant, by its holder's name, so they outlast a new token and
the removal of runs. Each mob that the holder pays for has a document of its own, which only that
mob's driver writes, in the commit that records the spending.
"""

from typing import TypeVar

import msgspec
from msgspec import Struct

from mobpack_runtime.errors import StoreError
from mobpack_runtime.limits.grants import NO_LIMITS, GrantLimits
from mobpack_runtime.state.events import PayerSet
from mobpack_runtime.state.ids import mob_prefix
from mobpack_runtime.store.journal import decode

VERSION = 1

HOLDERS = "holder/"  # under the prefix of the mob that gives grants
# Under a holder's prefix:
TERMS = "terms"
REMOVED = "removed"  # the sum of the shares of removed mobs
SHARES = "mob/"
CHANGE = "change"  # a new random value whenever a process that lacks the giver's lock has written


class Versioned(Struct, kw_only=True):
    version: int = VERSION


class Terms(Versioned):
    limits: GrantLimits = NO_LIMITS


class Share(Versioned):
    """What one mob has used, with the mobs that its agents created."""

    runs: int = 0
    tokens: int = 0
    priced_usd: float = 0.0
    unpriced_calls: int = 0
    stored_bytes: int = 0
    run_ids: list[str] = []

    def add(self, other: "Share", times: int = 1) -> None:
        self.runs += times * other.runs
        self.tokens += times * other.tokens
        self.priced_usd += times * other.priced_usd
        self.unpriced_calls += times * other.unpriced_calls
        self.stored_bytes += times * other.stored_bytes


V = TypeVar("V", bound=Versioned)

_ANY_VERSION = msgspec.json.Decoder(Versioned)


def holder_prefix(payer: PayerSet) -> str:
    """In hex, so that no name is the start of another's keys."""
    return f"{mob_prefix(payer.granted_by)}{HOLDERS}{payer.principal.encode().hex()}/"


def principal_in(key: str, mob_id: str) -> str:
    name = key.removeprefix(mob_prefix(mob_id) + HOLDERS).partition("/")[0]
    return bytes.fromhex(name).decode()


def read_document(decoder: "msgspec.json.Decoder[V]", stored: bytes, key: str) -> V:
    """A newer document may hold a limit that this code would not keep. Raises StoreError."""
    version = decode(_ANY_VERSION, stored, key).version
    if version > VERSION:
        raise StoreError(
            f"{key} has format {version} and this mobpack reads format {VERSION}; upgrade mobpack",
            code="store_too_new",
        )
    return decode(decoder, stored, key)
