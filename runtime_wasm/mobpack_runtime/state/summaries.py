"""The document that lists each run, whichever mob it belongs to."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, TypeVar

import msgspec
from msgspec import Struct, structs

from mobpack_runtime.errors import InputError, StoreError
from mobpack_runtime.ports import Store
from mobpack_runtime.state.feed import timestamp
from mobpack_runtime.state.ids import descendants_prefix, is_within, mob_prefix, root_id
from mobpack_runtime.state.log import MobLog
from mobpack_runtime.state.marks import mark_keys
from mobpack_runtime.state.mob_state import RunState
from mobpack_runtime.store.journal import Journal, decode, encode

if TYPE_CHECKING:
    from mobpack_runtime.files.ports import FileStore

# A stored run that says `running` is `interrupted` while no process drives its mob, or `parked` if
# it then awaits a person. One that cannot be read is `damaged`.
RunStatus = Literal[
    "running", "interrupted", "parked", "completed", "failed", "canceled", "damaged"
]

Awaited = Literal["approval", "answer"]

RUN_PREFIX = "run/"
CANCEL_PREFIX = "cancel/"  # a request for the process that drives the run
# Apart from the summary, which whoever drives the run writes anew.
TITLE_PREFIX = "title/"
RUN_KEY_PREFIXES = (RUN_PREFIX, CANCEL_PREFIX, TITLE_PREFIX)  # each is followed by a run's id
TITLE_CHARS = 120


class RunError(Struct, frozen=True):
    cause: str
    message: str


class RunSummary(Struct, frozen=True):
    """A run as lists show it."""

    run_id: str
    mob_id: str
    flow_id: str | None
    status: RunStatus
    name: str
    digest: str | None
    title: str  # the start of its prompt, unless it has been renamed
    model: str | None
    started_at: str
    first_cursor: int
    ended_at: str | None = None
    error: RunError | None = None
    retries: int = 0
    awaits: Awaited | None = None  # from a person; found as the run is read, and never stored
    started_by: str | None = None  # the holder of a grant


Summary = TypeVar("Summary", bound=RunSummary)

_SUMMARY = msgspec.json.Decoder(RunSummary)


def summarise(log: MobLog, run: RunState) -> RunSummary:
    """The summary of a run that has not ended."""
    start = run.start
    prompt = start.params.get("prompt", start.params or "")
    title = prompt if isinstance(prompt, str) else encode(prompt).decode()
    return RunSummary(
        run_id=start.run_id,
        mob_id=log.mob_id,
        flow_id=start.flow_id,
        status="running",
        name=log.state.name,
        digest=log.state.digest,
        title=title[:TITLE_CHARS],
        model=start.model,
        started_at=timestamp(run.started_at),
        first_cursor=run.first_cursor,
        retries=run.retries,
        started_by=log.state.payer.principal if log.state.payer else None,
    )


def save_summary(journal: Journal, summary: RunSummary) -> None:
    journal.put(RUN_PREFIX + summary.run_id, encode(summary))


def retitled(run: Summary, title: bytes | None) -> Summary:
    """`title` is what is stored under `TITLE_PREFIX`."""
    return structs.replace(run, title=title.decode(errors="replace")) if title else run


def no_such_run(run_id: str) -> InputError:
    return InputError(f"there is no run {run_id!a}", code="run_not_found")


async def stored_summary(store: Store, run_id: str) -> RunSummary:
    """Raises InputError if there is no such run, and StoreError."""
    stored = await store.get(RUN_PREFIX + run_id) if run_id.isascii() else None
    if stored is None:
        raise no_such_run(run_id)
    return decode(_SUMMARY, stored, RUN_PREFIX + run_id)


def is_unfinished(stored_summary: bytes) -> bool:
    return b'"status":"running"' in stored_summary


async def stored_summaries(
    store: Store, *, only_unfinished: bool = False, among: Iterable[str] | None = None
) -> list[RunSummary]:
    """Newest first. `among` are the ids of the only runs that are wanted."""
    if among is None:
        documents = await store.scan(RUN_PREFIX)
    else:
        keys = [RUN_PREFIX + run_id for run_id in among]
        documents = [(key, stored) for key in keys if (stored := await store.get(key))]
    if only_unfinished:  # a server asks each second, so the rest are not even decoded
        documents = [each for each in documents if is_unfinished(each[1])]
    runs = [_read_or_name(key, stored) for key, stored in documents]
    return sorted(runs, key=lambda run: (run.started_at, run.first_cursor), reverse=True)


def _read_or_name(key: str, stored: bytes) -> RunSummary:
    try:
        return decode(_SUMMARY, stored, key)
    except StoreError as error:
        return RunSummary(
            run_id=key.removeprefix(RUN_PREFIX),
            mob_id="",
            flow_id=None,
            status="damaged",
            name="",
            digest=None,
            title="",
            model=None,
            started_at="",
            first_cursor=0,
            error=RunError(error.code, str(error)),
        )


async def stored_family(store: Store, mob_id: str) -> list[str]:
    """The mob's id, and those of the stored mobs that descend from it."""
    prefix = descendants_prefix(mob_id)
    return [mob_id, *(prefix.removeprefix("mob/") + rest for rest in await store.folders(prefix))]


async def erase_mob(journal: Journal, files: "FileStore", mob_id: str) -> None:
    """Its runs go first, so that an erasing that was cut short can be seen."""
    for run in await stored_summaries(journal.store):
        if is_within(run.mob_id, mob_id):
            for prefix in RUN_KEY_PREFIXES:
                journal.put(prefix + run.run_id, None)
    for key in mark_keys(mob_id):
        journal.put(key, None)
    await journal.sync()
    # A member may destroy many child mobs. Their traces go when the store is next compacted.
    is_root = root_id(mob_id) == mob_id
    if is_root:
        await files.erase(mob_id)
    await journal.store.erase(descendants_prefix(mob_id), mob_prefix(mob_id), compact=is_root)
