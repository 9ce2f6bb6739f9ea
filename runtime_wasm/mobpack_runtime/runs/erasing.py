"""Erasing whole mobs, in an order that a crash may cut anywhere.

Under the mobs' locks their hosts erase, their marks go, and then one transaction takes the mobs
with their runs. Compacting comes last, once for all. Until it is done a document stands for each
thing that was asked for, so that asking again finishes the job.
"""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import partial
from hashlib import sha256

from mobpack_runtime.engine.open_mobs import OpenMobs, Release
from mobpack_runtime.errors import MobError
from mobpack_runtime.files.uploads import erase_abandoned_uploads, is_upload_home
from mobpack_runtime.limits.runs import MOBS_ERASED_AT_ONCE, POLL_SECONDS, RELEASE_SECONDS
from mobpack_runtime.runs.pack_references import referenced_packs
from mobpack_runtime.runs.stored_mobs import StoredMob, StoredMobs
from mobpack_runtime.state.ids import descendants_prefix, mob_prefix
from mobpack_runtime.state.marks import RELEASE_PREFIX, mark_keys
from mobpack_runtime.state.summaries import RUN_KEY_PREFIXES

UNCOMPACTED_PREFIX = "uncompacted/"

# Why a mob must stay, or None.
Objection = Callable[[StoredMob], MobError | None]


def _uncompacted_key(name: str) -> str:
    """A hash, since this document is deleted after the compaction and so leaves a trace."""
    return UNCOMPACTED_PREFIX + sha256(ascii(name).encode()).hexdigest()[:32]


class Erasing:
    """One removal. Methods raise StoreError."""

    def __init__(self, mobs: OpenMobs, stored: StoredMobs) -> None:
        self._mobs = mobs
        self._store = mobs.store
        self._stored = stored
        self._files = mobs.setup.files().store
        self._freed = 0
        self.run_ids: list[str] = []
        self.mob_ids: list[str] = []
        self.refusals: list[MobError] = []

    async def was_cut_short(self, name: str) -> bool:
        """Whether this run or mob was erased, and the store not compacted since."""
        return await self._store.get(_uncompacted_key(name)) is not None

    async def erase_mobs(self, roots: Sequence[str], objection: Objection) -> None:
        """`objection` is asked under each mob's lock."""
        for start in range(0, len(roots), MOBS_ERASED_AT_ONCE):
            with ExitStack() as locks:
                doomed = []
                for root in await self._lock(roots[start : start + MOBS_ERASED_AT_ONCE], locks):
                    mob = await self._stored.read(root)
                    if refusal := objection(mob):
                        self.refusals.append(refusal)
                    else:
                        doomed.append(mob)
                await self._erase_here(await self._erase_on_hosts(doomed))

    async def erase_summaries(self, run_ids: Collection[str]) -> None:
        """For damaged runs that no mob has."""
        documents: dict[str, bytes | None] = {}
        for run_id in run_ids:
            documents |= {prefix + run_id: None for prefix in RUN_KEY_PREFIXES}
            documents[_uncompacted_key(run_id)] = b""
        await self._store.commit([], documents)
        self.run_ids += run_ids

    async def finish(self) -> int:
        """Drop the packs and files that nothing needs, and compact. Returns their bytes."""
        done = await self._store.scan(UNCOMPACTED_PREFIX)
        freed = self._freed + await self._erase_ownerless_files()
        if (kept_packs := self._mobs.kept_packs) is not None:
            freed += await kept_packs.drop_unreferenced(partial(referenced_packs, self._store))
        await self._store.erase()
        await self._store.commit([], {key: None for key, _ in done})
        return freed

    async def _erase_ownerless_files(self) -> int:
        """What a crash left between a file and its mob, on the way in or out."""
        freed = await erase_abandoned_uploads(self._store, self._files)
        for home in await self._files.homes():
            if is_upload_home(home) or await self._store.folders(mob_prefix(home)):
                continue
            if release := await self._mobs.lock(home, patience=0):
                try:
                    if not await self._store.folders(mob_prefix(home)):
                        freed += await self._files.erase(home)
                finally:
                    release()
        return freed

    async def _lock(self, roots: Sequence[str], locks: ExitStack) -> list[str]:
        """Those that could be locked. A process that only keeps one open is asked to let go."""
        held: dict[str, Release] = {}
        asked: set[str] = set()
        loop = asyncio.get_running_loop()
        deadline = loop.time() + RELEASE_SECONDS
        while True:
            for root in roots:
                if root not in held and (release := await self._mobs.take_over(root)):
                    locks.callback(release)
                    held[root] = release
            elsewhere = [root for root in roots if root not in held and not self._mobs.find(root)]
            if not elsewhere or loop.time() > deadline:
                break
            await self._store.commit([], {RELEASE_PREFIX + root: b"" for root in elsewhere})
            asked.update(elsewhere)
            await asyncio.sleep(POLL_SECONDS)  # another process's writes make no event here
        if asked:
            await self._store.commit([], {RELEASE_PREFIX + root: None for root in asked})
        self.refusals += [_in_use(root) for root in roots if root not in held]
        return list(held)

    async def _erase_on_hosts(self, mobs: list[StoredMob]) -> list[StoredMob]:
        """Those of which no host holds anything. Only a mob knows where its transcripts are."""
        if (hosts := self._mobs.setup.hosts) is None:
            return mobs
        silent = await hosts.erase([mob.mob_id for mob in mobs])
        self.refusals += [_host_is_away(mob_id, host) for mob_id, host in silent.items()]
        return [mob for mob in mobs if mob.mob_id not in silent]

    async def _erase_here(self, mobs: list[StoredMob]) -> None:
        if not mobs:
            return
        mob_ids = [mob.mob_id for mob in mobs]
        run_ids = [run_id for mob in mobs for run_id in sorted(mob.run_ids)]
        # One mob's name may begin another's, so its marks cannot go by prefix. Run ids can.
        documents: dict[str, bytes | None] = {
            key: None for mob_id in mob_ids for key in mark_keys(mob_id)
        }
        documents |= {_uncompacted_key(name): b"" for name in mob_ids + run_ids}
        await self._store.commit([], documents)
        await self._store.erase(
            *map(mob_prefix, mob_ids),
            *map(descendants_prefix, mob_ids),
            *(prefix + run_id for run_id in run_ids for prefix in RUN_KEY_PREFIXES),
            compact=False,
        )
        for mob_id in mob_ids:
            self._freed += await self._files.erase(mob_id)
        self.mob_ids += mob_ids
        self.run_ids += run_ids


def _in_use(mob_id: str) -> MobError:
    return MobError(
        f"mob {mob_id} is in use; stop the server, program or tab that has it open",
        code="mob_busy",
        mob_id=mob_id,
    )


def _host_is_away(mob_id: str, host: str) -> MobError:
    return MobError(
        f"host {host} has transcripts of mob {mob_id} and did not erase them; start that host, "
        "or revoke it if it is gone for good",
        code="host_unavailable",
        mob_id=mob_id,
    )
