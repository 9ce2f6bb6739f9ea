"""Further workers as the runners of a pack's tools. Only a site that has tools holds this."""

from collections.abc import Collection

import js
import msgspec
from pyodide.ffi import create_proxy, to_js

from mobpack_runtime.browser.ffi import Js, options
from mobpack_runtime.browser.site_file import ToolFiles
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits import pack_tools as limits
from mobpack_runtime.pack.paths import SEARCH_FOLDER
from mobpack_runtime.team import Team
from mobpack_runtime.tools.python.feature import pack_of, server_arguments
from mobpack_runtime.tools.python.pages import check_fits_a_page, dependencies_key
from mobpack_runtime.tools.python.runners import Runner, Scope

_SOURCE = """
import {{ loadPyodide }} from {};
import createModule from {};
import {{ serve }} from {};
serve(loadPyodide, createModule);"""
# Unless it is marked as handled, a tool worker's error reaches this worker and ends it. That can
# happen after `terminate`, so this listener is never removed.
_MARK_HANDLED = create_proxy(lambda event: event.preventDefault())


class Workers:
    max_runners = limits.MAX_PAGE_WORKERS
    max_runners_overall = limits.MAX_PAGE_WORKERS_OVERALL

    def __init__(self, team: Team, site: ToolFiles, root: str) -> None:
        self._team = team
        self._site = (
            site if team.extension.dependencies else msgspec.structs.replace(site, packages={})
        )
        self._root = root

    async def prepare(self, scopes: Collection[Scope]) -> None:
        team = self._team
        check_fits_a_page(team)
        if team.extension.dependencies and dependencies_key(team) != self._site.dependencies:
            raise InputError(
                f"this site holds other dependencies than {team.name} {team.version} needs; "
                "build a site for that pack",
                code="unsupported",
            )

    async def start(self, scope: Scope) -> Runner:
        pack = pack_of(self._team)
        site = self._site
        start = options(
            root=self._root,
            site=msgspec.to_builtins(site),
            files=[
                (path, await pack.read(path))
                for path in pack.files
                if not path.startswith(SEARCH_FOLDER)
            ],
            server=server_arguments(self._team),
            outputChars=limits.OUTPUT_BYTES,
        )
        scripts = (
            f"{site.pyodide}pyodide.js",
            f"{site.pyodide}pyodide.asm.js",
            f"{site.folder}worker.js",
        )
        urls = [msgspec.json.encode(self._root + script).decode() for script in scripts]
        return _Worker(_SOURCE.format(*urls), start)

    async def close(self) -> None:
        """The pack's files went with the workers."""


class _Worker(Runner):
    def __init__(self, source: str, start: Js) -> None:
        super().__init__()
        # From a blob, a worker is bound by the page's policy.
        self._url = js.URL.createObjectURL(js.Blob.new(to_js([source]), type="text/javascript"))
        self._worker = js.Worker.new(self._url, type="module", name="mobpack tools")
        self._listener = create_proxy(self._hear)
        self._worker.onmessage = self._listener
        self._worker.onerror = self._listener
        self._worker.addEventListener("error", _MARK_HANDLED)
        self._worker.postMessage(start)

    def send(self, line: bytes) -> None:
        self._worker.postMessage(line.decode())

    def kill(self) -> None:
        self._worker.terminate()
        self._worker.onmessage = self._worker.onerror = None
        self._listener.destroy()
        js.URL.revokeObjectURL(self._url)

    def _hear(self, event: Js) -> None:
        if event.type == "error":
            self.end("its worker did not start. If the site was updated, reload the page")
        elif isinstance(event.data, str):
            self.receive(event.data)
        else:
            cause = str(getattr(event.data, "died", "it sent a stray message"))
            self.end(f"its worker stopped: {cause[: limits.OUTPUT_BYTES]}")
