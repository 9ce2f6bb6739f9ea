"""Running Pyodide under Node, for what only its own Python can do."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from mobpack.web.cache import Files, write_folder
from mobpack.web.downloads import PYODIDE_ABI, find_program
from mobpack_runtime.errors import MobpackError
from mobpack_runtime.limits.web import NODE_SECONDS

RUNNER = Path(__file__).with_name("in_node.mjs")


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
    error: dict[str, Any] | None = None


def run_script(files: Files, script: str) -> bytes:
    """Run Python in a folder of `files`, Pyodide's among them. Returns its file `output`."""
    return _run(files, {"kind": "script", "script": script})


def boot(files: Files, calls: Sequence[Call]) -> list[Step]:
    """Start the runtime from a site's files and call it. Raises MobpackError if anything fails."""
    steps = msgspec.json.decode(_run(files, {"kind": "boot", "calls": calls}), type=list[Step])
    if error := steps[-1].error:
        raise MobpackError(f"the site would not work: {error['message']}", code="boot_failed")
    return steps


def _run(files: Files, job: Mapping[str, object]) -> bytes:
    node = find_program("node")
    with tempfile.TemporaryDirectory(prefix="mobpack-") as scratch:
        folder = Path(scratch)
        write_folder(folder, files | {"job.json": msgspec.json.encode({**job, "abi": PYODIDE_ABI})})
        try:
            subprocess.run(
                [node, "--no-warnings", RUNNER],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
                timeout=NODE_SECONDS,
            )
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            said = (error.stderr or b"no answer").decode(errors="replace").strip()[-3000:]
            raise MobpackError(
                f"Pyodide failed under {node} (it needs Node.js 20 or later):\n{said}",
                code="boot_failed",
            ) from None
        return (folder / "output").read_bytes()
