"""Running Pyodide under Node or Deno, for what only its own Python can do."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from mobpack.platform.programs import DENO_VARIABLES, Program, on_path
from mobpack.web.cache import Files, write_folder
from mobpack.web.downloads import PYODIDE_ABI
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.limits.web import NODE_ERROR_CHARS, NODE_SECONDS

RUNNER = Path(__file__).with_name("in_node.mjs")
_OLDEST_NODE = (20,)


class Call(Struct):
    """`take` names params to copy from earlier results. `pack` is a file to send along."""

    method: str
    params: dict[str, Any] = {}
    take: Sequence[str] = ()
    pack: str | None = None
    imports: Sequence[str] = ()  # modules to import first


class Step(Struct):
    modules: list[str]  # all that were imported so far
    fetched: list[str]  # likewise, the bundles that were not there at the start
    patterns: str  # likewise, the compiled regular expressions, from `patterns.recorded`
    error: dict[str, Any] | None = None


class _Engine:
    """One process for any number of jobs, started at the first."""

    def __init__(
        self, progress: Callable[[str], None], carried: Path | None, until: ExitStack
    ) -> None:
        self._progress = progress
        self._carried = carried
        self._until = until
        self._scratch = Path(until.enter_context(tempfile.TemporaryDirectory(prefix="mobpack-")))
        self._log = self._scratch / "log"
        self._process: subprocess.Popen[bytes] | None = None
        self._command: list[str] = []

    def run(self, shares: Sequence[Files], job: Mapping[str, object]) -> list[bytes]:
        """Do the job on each share of files, all at once. Raises MobpackError."""
        described = {"job.json": msgspec.json.encode({**job, "abi": PYODIDE_ABI})}
        folders = [tempfile.mkdtemp(dir=self._scratch) for _ in shares]
        for folder, files in zip(folders, shares, strict=True):
            write_folder(Path(folder), files | described)
        if failure := next(filter(None, self._ask(folders)), None):
            raise MobpackError(
                f"Pyodide failed under {self._command[0]}:\n{failure.strip()[-NODE_ERROR_CHARS:]}",
                code="boot_failed",
            )
        return [Path(folder, "output").read_bytes() for folder in folders]

    def _ask(self, folders: list[str]) -> list[str]:
        """Why each failed, or ""."""
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        with suppress(OSError):  # it has ended, and its log says why
            request = msgspec.json.encode({"folders": folders, "seconds": NODE_SECONDS})
            os.write(process.stdin.fileno(), request + b"\n")
        for line in process.stdout:
            with suppress(msgspec.DecodeError):  # Pyodide prints there too, if it crashes
                return msgspec.json.decode(line, type=list[str])
        return [self._log.read_text("utf-8", errors="replace") or "no answer"]

    def _start(self) -> "subprocess.Popen[bytes]":
        # Node, where the user has it, saves a large download and runs where Deno does not.
        if node := on_path("node", _OLDEST_NODE):
            self._command = [node, "--no-warnings"]
        else:
            deno = Program.named("deno").fetched(self._progress, carried=self._carried)
            self._command = [str(deno), "run", "--allow-all", "--no-config", "--no-remote"]
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                [*self._command, RUNNER],
                cwd=self._scratch,
                env=dict(os.environ) | DENO_VARIABLES | {"DENO_DIR": str(self._scratch / "deno")},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self._until.enter_context(process)
        self._until.callback(process.wait)  # which `with` skips after Ctrl-C
        self._until.callback(process.kill)
        return process


_shared: ContextVar[_Engine | None] = ContextVar("engine", default=None)


@contextmanager
def one_engine(
    progress: Callable[[str], None] = lambda _: None, carried: Path | None = None
) -> Iterator[_Engine]:
    """The jobs of the block share a process. `carried` is a folder that may hold Deno's wheel."""
    with ExitStack() as until:
        engine = _Engine(progress, carried, until)
        until.callback(_shared.reset, _shared.set(engine))
        yield engine


def run_script(files: Files, script: str) -> bytes:
    """Run Python in a folder of `files`, Pyodide's among them. Returns its file `output`."""
    return _run([files], {"kind": "script", "script": script})[0]


def run_bare_script(shares: Sequence[Files], script: str) -> list[bytes]:
    """The same for each share at once, before Pyodide's slow set-up of its bridge to JavaScript."""
    return _run(shares, {"kind": "bareScript", "script": script})


def boot(files: Files, calls: Sequence[Call]) -> list[Step]:
    """Start the runtime from a site's files and call it. Raises MobpackError if anything fails."""
    (output,) = _run([files], {"kind": "boot", "calls": calls})
    steps = msgspec.json.decode(output, type=list[Step])
    if error := steps[-1].error:
        raise MobpackError(f"the site would not work: {error['message']}", code="boot_failed")
    return steps


def _run(shares: Sequence[Files], job: Mapping[str, object]) -> list[bytes]:
    shared = _shared.get()
    with nullcontext(shared) if shared else one_engine() as engine:
        return engine.run(shares, job)
