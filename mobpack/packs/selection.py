"""Which files of a source folder go into its pack."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from unicodedata import normalize

from msgspec import Struct

from mobpack.packs import private
from mobpack.packs.gitignore import GITIGNORED, GitIgnores
from mobpack.packs.tokens import may_be_prompt_or_setting, token_problems
from mobpack.platform.home import user_folder
from mobpack_runtime.limits import packs as limits
from mobpack_runtime.pack import PackError
from mobpack_runtime.pack.paths import MEERKAT_SIGNATURE, check_paths
from mobpack_signing.errors import InputError

if TYPE_CHECKING:
    from mobpack.packs.source import Source

IGNORE_FILE = ".mobpackignore"
_SOURCE_FILES = (IGNORE_FILE, "mobpack.toml", "mob.toml")  # they shape the pack and stay outside
_WORTH_A_WARNING = (private.CREDENTIALS, private.PRIVATE_KEY, GITIGNORED)
_CHUNK_BYTES = 256 << 10
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0)


class LeftOut(Struct, frozen=True, order=True):
    path: str
    reason: str


class SourceFile(NamedTuple):
    path: str  # in the pack
    size: int
    origin: str | bytes  # where it is on disk, or its content


class OpenFile(NamedTuple):
    path: str
    size: int
    start: bytes
    rest: Iterable[bytes]


def _portable(pattern: str) -> str:
    """As an escape, the backslash in `data\\private` would silently match nothing."""
    return re.sub(r"\\(?![ #!\[\]])", "/", normalize("NFC", pattern))


def _matcher(patterns: Sequence[str], where: str) -> Callable[[str], bool]:
    # Most folders only include "/assets/" and exclude files at the root, which saves the import.
    folders = tuple(pattern[1:] for pattern in patterns if re.fullmatch(r"/\w+/", pattern, re.A))
    root_files = [pattern for pattern in patterns if re.fullmatch(r"!/\w+\.\w+", pattern)]
    if len(folders) + len(root_files) == len(patterns):
        return lambda path: path.startswith(folders)
    import pathspec

    try:
        return pathspec.GitIgnoreSpec.from_lines(map(_portable, patterns)).match_file
    except ValueError as error:
        raise InputError(f"{where}: {error}. Patterns are written as in .gitignore.") from None


def _ignore_patterns(folder: Path) -> list[str]:
    path = folder / IGNORE_FILE
    if not os.path.lexists(path):
        return []
    if not path.is_file():  # to go on would pack what a broken link was meant to keep out
        raise InputError(f"{path} is not a file, or a link to one. Replace or remove it.")
    try:
        return path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _fixed_start(pattern: str) -> str:
    """The folders that every match of a pattern lies under, as `a/b/`."""
    start = ""
    if "/" in pattern.rstrip().rstrip("/"):
        for part in pattern.strip().strip("/").split("/"):
            if set(part) & set("*?[\\"):
                break
            start += part + "/"
    return start


class Selection:
    """Raises InputError, naming every problem at once."""

    def __init__(self, source: "Source", own_files: Mapping[Path, str]) -> None:
        """`own_files` are this build's output and key, each with the reason to leave it out."""
        folder = source.folder
        generated = source.generated
        include = source.include
        self.files = [SourceFile(path, len(data), data) for path, data in generated.items()]
        self.left_out: list[LeftOut] = []
        self.notes: list[str] = []
        self.keys: set[str] = set()  # the files that proved to be private keys when they were read
        self.began_ns = time.time_ns()
        self.statuses: dict[str, os.stat_result] = {}  # taken before any file is read
        self.device = folder.stat().st_dev
        self._tokens: dict[str, list[str]] = {}
        self._root = os.path.realpath(folder)
        self._generated = generated
        self._needed = {normalize("NFC", path) for path in source.referenced}
        self._form = source.form
        self._whole = include is None
        self._ignores = _matcher(_ignore_patterns(folder), IGNORE_FILE)
        self._git = GitIgnores(self._root)
        self._skills = tuple(f"{each.path}/" for each in source.team.extension.skills.values())
        # A skill that git ignores as a whole is wanted all the same, since the team names it.
        self._git_in_skills = {
            skill: GitIgnores(str(Path(self._root, skill)))
            for skill in self._skills
            if self._git.ignores(skill)
        }
        self._includes = _matcher(include or (), "include")
        self._starts = [_fixed_start(_portable(p)) for p in include or () if p[:1] != "!"]
        self._leads_to = {
            path[: at + 1] for path in self._needed for at, c in enumerate(path) if c == "/"
        }
        own = {user_folder(kind): private.OWN_OUTPUT for kind in ("config", "data", "cache")}
        self._own = {os.path.realpath(path): why for path, why in {**own, **own_files}.items()}
        self._problems: list[str] = []
        self._looked_at = 0
        self._walk(self._root, "", (self._root,))
        self._check()

    def _walk(self, folder: str, prefix: str, parents: tuple[str, ...]) -> None:
        if len(parents) > limits.MAX_PATH_DEPTH:
            self._problems.append(f"{prefix} is more than {limits.MAX_PATH_DEPTH} levels deep.")
            return
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
        self._looked_at += len(entries)
        if self._looked_at > limits.MAX_SOURCE_ENTRIES or len(self.files) > limits.MAX_FILES:
            raise InputError(
                f"the folder is too large: a pack holds at most {limits.MAX_FILES:,} files. "
                f"List what it does not need in {IGNORE_FILE}.",
                code="too_large",
            )
        for entry in entries:
            self._visit(entry, prefix + entry.name, parents)

    def _visit(self, entry: os.DirEntry[str], path: str, parents: tuple[str, ...]) -> None:
        try:
            is_folder = entry.is_dir()
        except OSError:  # a loop of links, which is reported below
            is_folder = False
        plain = normalize("NFC", path) + ("/" if is_folder else "")
        if path in _SOURCE_FILES or self._ignores(plain):
            return
        if reason := self._reason(entry.path, is_folder, path):
            self.left_out.append(LeftOut(plain, reason))
        elif self._left_to_git(entry.path, is_folder, plain):
            self.left_out.append(LeftOut(plain, GITIGNORED))
        elif entry.name == IGNORE_FILE:
            self._problems.append(f"{path} would have no effect. Move its patterns to the top one.")
        elif not self._wants(plain):
            if "/" not in path and entry.is_file(follow_symlinks=False):
                self._mention_if_key(entry.path, path)
        elif entry.is_symlink():
            self._follow(entry.path, path, parents)
        elif is_folder:
            self._walk(entry.path, path + "/", (*parents, entry.path))
        elif entry.is_file():
            self._add(path, entry.stat(), entry.path)
        else:
            self.left_out.append(LeftOut(path, "not a regular file"))

    def _is_needed(self, path: str) -> bool:
        return path in self._needed or path in self._leads_to

    def _left_to_git(self, place: str, is_folder: bool, path: str) -> bool:
        """Under a link, `place` is where the file really lies, and git judges it there."""
        is_judged = self._whole or path.startswith(self._skills)
        if not is_judged or path.startswith("assets/") or self._is_needed(path):
            return False
        inside = place.removeprefix(self._root).replace(os.sep, "/").lstrip("/")
        if is_folder:
            inside += "/"
        for skill, git in self._git_in_skills.items():
            if inside.startswith(skill):
                return git.ignores(inside.removeprefix(skill))
        return self._git.ignores(inside)

    def _wants(self, path: str) -> bool:
        if self._whole or self._is_needed(path) or path.startswith(self._skills):
            return True
        if path.endswith("/"):
            return any(path.startswith(start) or start.startswith(path) for start in self._starts)
        # A broken link may have been meant for a folder.
        return self._includes(path) or f"{path}/" in self._starts

    def _reason(self, place: str, is_folder: bool, path: str) -> str | None:
        if path == MEERKAT_SIGNATURE:
            return "an old signature"
        name = path.rpartition("/")[2]
        reason = (
            self._own.get(place) or private.reason_by_name(name) or private.reason_by_place(place)
        )
        if reason:
            return reason
        if is_folder:
            return private.reason_by_marker(place)
        if private.is_named_like_credentials(name) and normalize("NFC", path) not in self._needed:
            return private.CREDENTIALS
        return None

    def _mention_if_key(self, place: str, path: str) -> None:
        """It would not be packed anyway, but its owner will want to hear that."""
        if os.access(place, os.R_OK):
            with Path(place).open("rb") as file:
                if private.holds_private_key(path, file.read(limits.SECRET_SCAN_BYTES)):
                    self.left_out.append(LeftOut(path, private.PRIVATE_KEY))

    def _follow(self, link: str, path: str, parents: tuple[str, ...]) -> None:
        target = Path(os.path.realpath(link))
        remedy = f"Put a copy in its place, or list it in {IGNORE_FILE}."
        if not target.is_relative_to(self._root):
            self._problems.append(f"{path} is a link out of the folder, to {target}. {remedy}")
        elif not os.path.exists(link):  # noqa: PTH110 (Path.exists raises on some loops)
            self._problems.append(f"{path} is a link to nothing. {remedy}")
        elif str(target) in parents:
            self._problems.append(f"{path} is a link to a folder that holds it. {remedy}")
        elif reason := self._reason_for_target(target, path):
            self.left_out.append(LeftOut(path, f"a link to what is left out: {reason}"))
        else:
            inside = target.relative_to(self._root).as_posix()
            self.notes.append(f"{path} is a link, and is packed as a copy of {inside}")
            if target.is_dir():
                self._walk(str(target), path + "/", (*parents, str(target)))
            else:
                self._add(path, target.stat(), str(target))

    def _reason_for_target(self, target: Path, link: str) -> str | None:
        if not (target.is_dir() or target.is_file()):
            return "not a regular file"
        inside = target.relative_to(self._root)
        for step in (inside, *inside.parents[:-1]):
            place = Path(self._root, step)
            if self._ignores(normalize("NFC", step.as_posix()) + ("/" if place.is_dir() else "")):
                return f"listed in {IGNORE_FILE}"
            if reason := self._reason(str(place), place.is_dir(), step.as_posix()):
                return reason
        plain = normalize("NFC", link) + ("/" if target.is_dir() else "")
        return GITIGNORED if self._left_to_git(str(target), target.is_dir(), plain) else None

    def _add(self, path: str, status: os.stat_result, place: str) -> None:
        # Some file systems store accents decomposed. Meerkat's form keeps the spelling on disk,
        # as Meerkat does, so that the digests agree.
        path = path if self._whole else normalize("NFC", path)
        if status.st_size > limits.MAX_FILE_BYTES:
            self._problems.append(f"{path} is over the limit of 8 GiB for one file. Split it.")
        elif path in self._generated:
            self.left_out.append(LeftOut(path, "the build writes its own"))
        else:
            self.files.append(SourceFile(path, status.st_size, place))
            self.statuses[path] = status

    def _check(self) -> None:
        paths = [file.path for file in self.files]
        if not self._problems:
            for path in sorted(self._needed - {normalize("NFC", path) for path in paths}):
                above = (out for out in self.left_out if f"{path}/".startswith(out.path))
                reason = next((out.reason for out in above), f"listed in {IGNORE_FILE}")
                self._problems.append(_needed_but_left_out(path, reason))
        try:
            check_paths(paths)
        except PackError as error:
            self._problems.append(str(error))
        if self._problems:
            raise InputError("\n".join(self._problems), code="cannot_pack")

    def read(self, files: Iterable[SourceFile]) -> Iterator[OpenFile]:
        """Open each file in turn, leaving out those that prove to be private keys.

        Raises InputError. Call `check_tokens` after the last.
        """
        for path, size, origin in files:
            if isinstance(origin, bytes):
                if self._may_pack(path, origin):
                    yield OpenFile(path, size, origin, ())
                continue
            descriptor = os.open(origin, _READ_FLAGS)
            try:
                chunks = _chunks(descriptor, path, size)
                start = next(chunks, b"")
                if not self._may_pack(path, start):
                    continue
                if normalize("NFC", path) in self._needed:  # small enough to search all of it
                    start += b"".join(chunks)
                if self.is_searched(path):
                    self._tokens[path] = list(token_problems(path, start))
                yield OpenFile(path, size, start, chunks)
            finally:
                os.close(descriptor)

    def check_tokens(self) -> None:
        """Raises InputError if a prompt or a setting that was read holds a provider's token."""
        tokens = [problem for problems in self._tokens.values() for problem in problems]
        if self._form in _SOURCE_FILES:  # it is compiled, but its author needs its own lines
            tokens[:0] = token_problems(self._form, Path(self._root, self._form).read_bytes())
        if tokens:
            raise InputError("\n".join(tokens), code="holds_token")

    def leave_out_keys(self, among: Iterable[SourceFile]) -> None:
        """Take the private keys out of `files`, with those met so far. Raises InputError."""
        for _ in self.read(file for file in among if file.path not in self.keys):
            pass
        self.files = [file for file in self.files if file.path not in self.keys]

    def needed_paths(self) -> set[str]:
        """Those that the team names, as they are spelt in the pack."""
        accented = (path for path in self.statuses if not path.isascii())
        return self._needed | {path for path in accented if normalize("NFC", path) in self._needed}

    def is_searched(self, path: str) -> bool:
        """Whether `read` looks for tokens in it."""
        return may_be_prompt_or_setting(path) or normalize("NFC", path) in self._needed

    def withheld(self) -> list[LeftOut]:
        """What the folder's form would have packed, and its author may not expect to miss."""
        notable = (each for each in self.left_out if each.reason in _WORTH_A_WARNING)
        return sorted(each for each in notable if self._wants(each.path))

    def _may_pack(self, path: str, start: bytes) -> bool:
        if not private.holds_private_key(path, start):
            return True
        if path in self._generated or normalize("NFC", path) in self._needed:
            raise InputError(_needed_but_left_out(path, private.PRIVATE_KEY), code="cannot_pack")
        self.left_out.append(LeftOut(path, private.PRIVATE_KEY))
        self.keys.add(path)
        return False


def _needed_but_left_out(path: str, reason: str) -> str:
    return f"the team needs {path}, which cannot be packed ({reason}). Change one or the other."


def changed_meanwhile(path: str) -> InputError:
    return InputError(f"{path} changed while it was being packed. Build again.")


def _chunks(descriptor: int, path: str, size: int) -> Iterator[bytes]:
    while size:
        # One byte more than is left shows, with no further call, that the file has grown.
        chunk = os.read(descriptor, size + 1 if size <= _CHUNK_BYTES else _CHUNK_BYTES)
        if not 0 < len(chunk) <= size:
            raise changed_meanwhile(path)
        size -= len(chunk)
        yield chunk
