"""Tells the operator what a confined program was refused, and which grant would permit it.

The proxy knows what it refuses. What the kernel refuses is read from the program's errors.
"""

import logging
import os
import re
import shutil
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from mobpack.confinement.mounts import Layout
from mobpack.confinement.policy import Policy
from mobpack.platform import quoting
from mobpack_runtime.limits import confinement as limits
from mobpack_runtime.team.definition.powers import UNCONFINED

_FILE_ERROR = re.compile(
    "No such file|Permission denied|Read-only file|Directory nonexistent|not found|does not exist"
    "|non-existent|unable to open|ENOENT|EACCES|EROFS|FileNotFoundError|Cannot (find module|access)"
)
_WRITING = re.compile("Read-only file|EROFS|cannot create|cannot touch")
_PATH = re.compile(r"""(?<!\w)'([^']+)'|"([^"]+)"|(?<![\w./:])(/[^\s:'",;)]+)""")
_NO_NETWORK = re.compile("Network is unreachable|failure in name resolution|ENETUNREACH|EAI_AGAIN")
_NO_LISTENER = re.compile("Connection refused|ECONNREFUSED")
_NO_COMMAND = re.compile(r": ([\w.+-]+): (?:command )?not found")
_DENO_S_REFUSAL = re.compile(r'Requires net access to "([a-z0-9_.-]+|\[[0-9a-f:.]+\])[:"]')
_ADDRESS = re.compile(r"[0-9.]+|\[.+\]")
_CHARS_READ = 8_000
_log = logging.getLogger("mobpack")


class Denials:
    def __init__(self, policy: Policy, layout: Layout | None, told: set[str]) -> None:
        self._policy = policy
        self._layout = layout
        self._told = told
        self._grants: dict[str, str | None] = {}  # of those described and not yet forgotten
        self._recent: deque[str] = deque(maxlen=limits.MAX_DENIALS_IN_ERROR)

    def refuse(self, act: str, grant: str | None, remedy: str = "") -> str:
        """Records a denial, from any thread, and gives its text."""
        text = self._describe(act, grant, remedy)
        self._tell(text)
        if text not in list(self._recent):
            self._recent.append(text)
        return text

    def refuse_host(self, host: str) -> str:
        # Deno names the address that a declared host leads to, and a grant of that does help.
        may_need_grant = _ADDRESS.fullmatch(host) and host not in self._policy.granted.hosts
        if self._policy.holds_secret and not may_need_grant:
            rule = "It has a secret, so it reaches only the hosts in its `network`"
            return self.refuse(f"reach {host}", None, rule)
        if host in self._policy.granted.hosts:
            return self.refuse(
                f"reach {host}", None, "Only those that list it in their `network` may"
            )
        return self.refuse(f"reach {host}", f"net:{host}")

    def forget(self) -> None:
        self._recent.clear()
        self._grants.clear()

    def explain(self, output: str) -> str:
        """Lines to add to a program's error or output, for the denials since `forget`."""
        if self._layout is None:
            return ""
        output = output[-_CHARS_READ:]
        for host in _DENO_S_REFUSAL.findall(output):
            self.refuse_host(host)
        notes = list(self._recent)
        for line in filter(_FILE_ERROR.search, output.splitlines()):
            notes += self._about_files(line, self._layout)
        for program in filter(None, map(shutil.which, {*_NO_COMMAND.findall(output)})):
            if text := self._about_file(Path(program).parent, self._layout, is_writing=False):
                self._tell(text)
        if _NO_NETWORK.search(output) or _NO_LISTENER.search(output):
            act = "open a connection of its own, but only use the proxy in HTTPS_PROXY"
            notes.append(self._describe(act, self._policy.power + UNCONFINED))
            self._tell(notes[-1])
        return "".join(f"\n{note}" for note in [*dict.fromkeys(notes)][: self._recent.maxlen])

    def _about_files(self, line: str, layout: Layout) -> Iterator[str]:
        """What it gives does not depend on which files exist, since a model reads it."""
        is_writing = bool(_WRITING.search(line))
        for found in _PATH.finditer(line):
            name = found[found.lastindex or 0]
            if not name.isprintable() or not (name.startswith("/") or is_writing):
                continue
            path = Path(os.path.normpath(self._policy.folder / name))
            if not (text := self._about_file(path, layout, is_writing=is_writing)):
                continue
            if is_writing or os.path.exists(path.parent):  # noqa: PTH110 (which never raises)
                self._tell(text)
            yield text

    def _about_file(self, path: Path, layout: Layout, *, is_writing: bool) -> str | None:
        policy = self._policy
        name = ascii(str(path))
        if any(path.is_relative_to(each) for each in layout.links) and not is_writing:
            return None
        if policy.is_workspace and path.is_relative_to(policy.folder):
            remedy = "It can write to out/ and to temporary files"
            return self._describe(f"change {name}", None, remedy) if is_writing else None
        kind = layout.kind_at(path)
        if kind in ("write", "device") or (kind == "read" and not is_writing):
            return None
        if any(path.is_relative_to(each) for each in policy.granted.hidden):
            return self._describe(f"use {name}, which is mobpack's own", policy.power + UNCONFINED)
        if path.parts[1:2] in (("proc",), ("dev",)):
            return self._describe(f"use {name}", policy.power + UNCONFINED)
        if is_writing:
            return self._describe(f"write {name}", f"write:{path.parent}")
        remedy = f"To write there, it needs the grant write:{path.parent}"
        return self._describe(f"read {name}", f"read:{path}", remedy)

    def _describe(self, act: str, grant: str | None, remedy: str = "") -> str:
        permit = f"To permit that, add: --allow {quoting.quote(grant)}" if grant else ""
        denial = f"{self._policy.who} is confined, and may not {act}"
        text = ". ".join(filter(None, [denial, remedy, permit]))
        if len(self._grants) < limits.MAX_DENIALS:
            self._grants[text] = grant
        return text

    def _tell(self, text: str) -> None:
        if text not in self._told and len(self._told) < limits.MAX_DENIALS:
            self._told.add(text)
            _log.warning("%s", text, extra={"grant": self._grants.get(text)})
