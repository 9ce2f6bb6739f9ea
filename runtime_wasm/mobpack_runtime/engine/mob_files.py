"""The tables of files in one mob and its children."""

import asyncio
from collections.abc import Mapping

import msgspec

from mobpack_runtime.engine.budgets import Budgets
from mobpack_runtime.errors import MobError
from mobpack_runtime.files import ENDED_TABLES, IN, FileChanges, FileTable, StoredFile
from mobpack_runtime.files.calls import Bases, RunFiles, check_unchanged
from mobpack_runtime.files.contents import Contents
from mobpack_runtime.files.tables import TableGuard, growth_of
from mobpack_runtime.state import events as ev
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.store.journal import decode

_TABLE = msgspec.json.Decoder(FileTable)


class MobFiles:
    """Methods raise MobpackError. A `budget` names the work, and "" any work from outside a run."""

    def __init__(self, contents: Contents, root: MobLog, budgets: Budgets) -> None:
        self._root = root
        self._budgets = budgets
        self._guards: dict[str, TableGuard] = {}  # by run
        self.contents = contents
        self.naming = asyncio.Lock()  # held while new files get their places in the mob's own table

    def of_work(self, budget: str) -> RunFiles:
        return _WorkFiles(self, budget)

    def _owners(self, budget: str) -> list[tuple[MobLog, str]]:
        """The runs around the work, inmost first. The last owns the table that the work sees."""
        if not budget:
            return [(self._root, "")]
        owners = []
        for account in self._budgets.chain(budget):
            is_run = account.name in account.log.state.runs
            owners.append((account.log, account.name) if is_run else (self._root, ""))
        if not owners:
            raise MobError("the run has ended, so its files cannot change", code="run_ended")
        return owners

    def owner(self, budget: str) -> str:
        return self._owners(budget)[-1][1]

    def table(self, budget: str) -> FileTable:
        log, run_id = self._owners(budget)[-1]
        return log.state.runs[run_id].files if run_id else log.state.files

    def record(self, budget: str, changes: FileChanges) -> None:
        """Their contents must be stored already. A child run's report lists its own writes too."""
        owners = self._owners(budget)
        _, outermost = owners[-1]
        table = self.table(budget)
        meter = self._budgets.meter
        growth = growth_of(table, changes)
        # Inputs were counted as they came to the server.
        if meter is not None and growth > 0 and not all(path.startswith(IN) for path in changes):
            meter.check_room(growth)
        self._guard(outermost, table).admit(changes)
        if meter is not None:
            meter.count_bytes(growth)
        for log, run_id in owners:
            log.record(ev.FilesChanged(run_id, dict(changes)))

    def _guard(self, run_id: str, table: FileTable) -> TableGuard:
        guard = self._guards.get(run_id)
        if guard is None or guard.table is not table:
            for ended in [name for name in self._guards if name and not self._budgets.chain(name)]:
                del self._guards[ended]
            guard = self._guards[run_id] = TableGuard(table)
        return guard

    async def drop_unlisted(self, logs: list[MobLog]) -> None:
        """Replaced outputs, and what a failed call or a crash left. The mob must have closed."""
        if any(log.state.runs or log.state.open_work for log in logs):
            return  # a message that is yet to be answered may show a replaced one
        tables = [self._root.state.files]
        for log in logs:
            stored = await log.journal.store.scan(log.prefix + ENDED_TABLES)
            tables += [decode(_TABLE, table, key) for key, table in stored]
        files = [file for table in tables for file in table.values()]
        wanted = {file.sha256 for file in files} | {file.text_sha256 for file in files}
        await self.contents.store.keep_only(self.contents.home, wanted)


class _WorkFiles:
    """The `RunFiles` of work that is done beside its mob."""

    is_beside_mob = True

    def __init__(self, files: MobFiles, budget: str) -> None:
        self._files = files
        self._budget = budget
        self.contents = files.contents

    @property
    def run(self) -> str:
        return self._files.owner(self._budget)

    async def table(self) -> Mapping[str, StoredFile]:
        return self._files.table(self._budget)

    async def fetch(self, sha256: str) -> None:
        pass

    async def record(self, changes: FileChanges, bases: Bases) -> None:
        check_unchanged(self._files.table(self._budget), bases)
        self._files.record(self._budget, changes)
