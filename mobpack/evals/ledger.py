"""What an unfinished evaluation keeps in the run store, so that it can go on after a kill.

Anything that quotes a run lies under that run's mob, and so is removed with it.
"""

import msgspec
from msgspec import Struct

from mobpack.evals.reports import Trial
from mobpack_runtime.state.ids import mob_prefix
from mobpack_runtime.store.journal import Journal, decode, encode

VERSION = 1  # a part of each key, so that another version finds nothing


class Notes(Struct, omit_defaults=True):
    """What is known of one trial's run, beside its report."""

    run_id: str = ""
    tools_called: set[str] = set()
    fault: str = ""  # the last failure of a provider
    unanswered: set[str] = set()  # the members whose last call failed
    was_cut_off: bool = False  # a call was cancelled while it waited for its provider
    was_refused: bool = False  # a call was not made, because the evaluation had stopped
    trial: Trial | None = None  # once it has passed or failed


class Spent(Struct):
    tokens: int = 0
    priced_usd: float = 0.0
    unpriced_calls: int = 0


_NOTES = msgspec.json.Decoder(Notes)
_SPENT = msgspec.json.Decoder(Spent)


class Ledger:
    """Methods raise StoreError. What is put is committed with the next step of any run."""

    def __init__(self, journal: Journal, name: str) -> None:
        self.prefix = f"eval/{VERSION}/{name}/"
        self._journal = journal
        self._store = journal.store

    async def mobs(self) -> dict[str, str]:
        """The mob of each trial that has begun, by its job's key."""
        prefix = self.prefix + "trial/"
        found = await self._store.scan(prefix)
        return {key.removeprefix(prefix): value.decode() for key, value in found}

    def put_mob(self, job_key: str, mob_id: str) -> None:
        self._journal.put(f"{self.prefix}trial/{job_key}", mob_id.encode())

    async def notes(self, mob_id: str) -> Notes | None:
        """None if the run has been removed."""
        stored = await self._store.get(_notes_key(mob_id))
        return None if stored is None else decode(_NOTES, stored, _notes_key(mob_id))

    def put_notes(self, mob_id: str, notes: Notes) -> None:
        self._journal.put(_notes_key(mob_id), encode(notes))

    async def spent(self) -> Spent:
        key = self.prefix + "spent"
        return decode(_SPENT, await self._store.get(key) or b"{}", key)

    def put_spent(self, spent: Spent) -> None:
        self._journal.put(self.prefix + "spent", encode(spent))

    async def clear(self) -> None:
        await self._journal.sync()
        await self._store.erase(self.prefix, compact=False)


def _notes_key(mob_id: str) -> str:
    return mob_prefix(mob_id) + "eval"
