"""Further workers as the runners of a pack's tools. Only a site that has tools holds this."""

import re
from collections.abc import Collection

import js
import msgspec
from pyodide.ffi import create_proxy, jsnull, to_js

from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.browser.ffi import Js, options
from mobpack_runtime.browser.site_file import ToolFiles, origins_of
from mobpack_runtime.errors import InputError
from mobpack_runtime.files import IN
from mobpack_runtime.limits import pack_tools as limits
from mobpack_runtime.pack.paths import SEARCH_FOLDER
from mobpack_runtime.team import Team
from mobpack_runtime.tools.python.feature import pack_of, server_arguments
from mobpack_runtime.tools.python.pages import check_fits_a_page, dependencies_key
from mobpack_runtime.tools.python.runners import Inputs, Runner, Scope

_FETCH_FAILED = re.compile("Failed to fetch|NetworkError|Load failed|Failed to load")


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

    async def start(self, scope: Scope, inputs: Inputs | None) -> Runner:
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
            inputs=await _blobs_of(inputs) if inputs else [],
            server=server_arguments(self._team),
            outputChars=limits.OUTPUT_BYTES,
        )
        return _Worker(f"{self._root}{site.folder}frame.js", self._order(scope), start)

    def _order(self, scope: Scope) -> dict[str, object]:
        """For `frame.js`."""
        pyodide = self._root + self._site.pyodide
        folder = self._root + self._site.folder
        hosts = [origin for host in sorted(scope.network) for origin in origins_of(host)]
        rules = {
            "default-src": ["'none'"],
            "worker-src": ["blob:"],
            "connect-src": hosts or ["'none'"],
        }
        own = f"{pyodide}pyodide.asm.wasm", f"{folder}python_stdlib.zip", f"{folder}zones.zip"
        wheels = self._site.packages.values()
        return {
            "scripts": [f"{folder}worker.js", f"{pyodide}pyodide.js", f"{pyodide}pyodide.asm.js"],
            "policy": "; ".join(" ".join([name, *allowed]) for name, allowed in rules.items()),
            "downloads": dict.fromkeys(own, "")
            | {self._root + wheel["file_name"]: wheel["sha256"] for wheel in wheels},
            "parts": {self._root + path: parts for path, parts in self._site.parts.items()},
        }

    async def close(self) -> None:
        """The pack's files went with the workers."""


async def _blobs_of(inputs: Inputs) -> list[tuple[str, Js]]:
    """By name. A browser keeps large blobs on disk, and a worker reads them without a copy."""
    blobs = []
    for path, file in inputs.table.items():
        parts = [js.Blob.new(to_js([piece])) async for piece in inputs.files.read(file)]
        blobs.append((path.removeprefix(IN), js.Blob.new(to_js(parts))))
    return blobs


class _Worker(Runner):
    def __init__(self, frame_script: str, order: dict[str, object], start: Js) -> None:
        super().__init__()
        # Only the page can start a worker under a policy of its own.
        channel = js.MessageChannel.new()
        self._port = channel.port1
        self._listener = create_proxy(self._hear)
        self._port.onmessage = self._listener
        message = options(kind="frame", text=frame_script, order=order | {"port": channel.port2})
        js.postMessage(message, to_js([channel.port2]))
        self._port.postMessage(start)

    async def ask(self, request: object, seconds: float) -> str | msgspec.Raw:
        try:
            return await super().ask(request, seconds)
        except ToolError as error:
            if not _FETCH_FAILED.search(str(error)):
                raise
            note = "In a page, a tool may reach only the hosts in its `network`"
            raise ToolError(f"{error}\n{note}", code=error.code) from None

    def send(self, line: bytes) -> None:
        self._port.postMessage(line.decode())

    def kill(self) -> None:
        self._port.postMessage(jsnull)
        self._port.onmessage = None
        self._listener.destroy()

    def _hear(self, event: Js) -> None:
        if isinstance(event.data, str):
            self.receive(event.data)
        else:
            cause = str(getattr(event.data, "died", "it sent a stray message"))
            self.end(f"its worker stopped: {cause[: limits.OUTPUT_BYTES]}")
