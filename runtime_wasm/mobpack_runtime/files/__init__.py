"""The files of a run: `in/NAME`, which it was given, and `out/NAME`, which it wrote.

Contents lie in a `FileStore` (`ports.py`), once for each mob, under their SHA-256. A run's table,
from path to `StoredFile`, is part of its state. Helpers and child runs share their run's table, and
work from outside any run has the mob's own.

**In a tool.** Set `Tool(uses_files=True)`, and `call.files` is a `CallFiles` (`calls.py`). It is
the same for a member, a code step and a placed member, whose host fetches and hands back contents:

    for path, file in (await call.files.table()).items(): ...   # "in/contract.pdf"
    await call.files.local_path(file)        # a real file; None in a page. Never write to it
    async for piece in call.files.read(file): ...
    await call.files.write("out/a/b.csv", pieces)               # see `sources.pieces_of`
    call.files.remove("out/old.txt")

What a call writes or removes enters the table in the same commit as its result, and is dropped if
the call fails. A table is the live one, so copy it before awaiting inside a loop over it.

**Into a run.** `RunRequest(files={"doc": NewFile(name, pieces)})` (`sources.py`), or a list of
them. `runtime.uploads.add(NewFile(...))` stores one ahead, and its `Upload` stands in for it.

**Out of a run.** `report.files` lists them, and `await runtime.runs.open_files(run_id)` gives a
`RunOutputs`, whose `read(name)` yields the pieces of one.
"""

from msgspec import Struct

IN = "in/"
OUT = "out/"
ENDED_TABLES = "run-files/"  # under a mob's prefix, for each ended run that has any files


class StoredFile(Struct, frozen=True, omit_defaults=True, gc=False):
    sha256: str
    size: int
    media_type: str
    text_sha256: str = ""  # of its text in UTF-8, once that has been taken out


class RunFile(Struct, frozen=True):
    """A file that a run wrote. Its name is relative to `out/`."""

    name: str
    size: int
    media_type: str
    sha256: str


FileTable = dict[str, StoredFile]
FileChanges = dict[str, StoredFile | None]  # None removes


def outputs_in(table: FileTable) -> list[RunFile]:
    return [
        RunFile(path.removeprefix(OUT), file.size, file.media_type, file.sha256)
        for path, file in sorted(table.items())
        if path.startswith(OUT)
    ]
