"""What one confined program may use, and the grants that this comes from."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Self

from msgspec import Struct

from mobpack.platform.home import user_folder
from mobpack_runtime.errors import InputError
from mobpack_runtime.team.definition.powers import UNCONFINED

KERNEL_FOLDERS = (Path("/proc"), Path("/dev"))  # of which a confined program has its own
STORE_FOLDERS = ("-files", "-packs")  # after the name of a store, which makes them when needed
PATH_GRANTS = ("read:", "write:")


class Granted(Struct, frozen=True, kw_only=True):
    """What the operator has given to all the programs of one team."""

    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    hosts: frozenset[str] = frozenset()  # every `net:` grant
    undeclared_hosts: frozenset[str] = frozenset()  # those that the team did not ask for
    unconfined: frozenset[str] = frozenset()  # powers, such as `python`
    hidden: tuple[Path, ...] = ()  # mobpack's own, even inside a granted folder

    @classmethod
    def of(
        cls, grants: Collection[str], powers: Collection[str] = (), store: Path | None = None
    ) -> Self:
        """`powers` are those that the team asks for. Raises InputError."""
        # Only these are the operator's own idea: a pack could name a server `x:unconfined`.
        extra = sorted({*grants} - {*powers})
        return cls(
            read=_paths(extra, "read:"),
            write=_paths(extra, "write:"),
            hosts=_hosts(grants),
            undeclared_hosts=_hosts(extra),
            unconfined=frozenset(
                each.removesuffix(UNCONFINED) for each in extra if each.endswith(UNCONFINED)
            ),
            hidden=tuple(path.resolve() for path in (*own_folders(), *_store_files(store))),
        )

    def may_read(self, path: Path) -> bool:
        return self.may_write(path) or _is_within(path, self.read)

    def may_write(self, path: Path) -> bool:
        return _is_within(path, self.write)


class Policy(Struct, frozen=True, kw_only=True):
    """Beside these, a program gets the system's programs, Python, and temporary files."""

    who: str  # for messages, such as "the shell of desk"
    power: str  # that it runs under, such as `shell`
    granted: Granted
    folder: Path  # its working directory
    # A workspace's entries are read-only but for `out/`. What is added beside them is kept in
    # memory, unless the workspace is in `write`.
    is_workspace: bool = False
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    stand_ins: Mapping[Path, Path] = {}  # a file to show, read-only, in the place of each of these
    hosts: frozenset[str] = frozenset()
    holds_secret: bool = False
    # Hosts and ports of the operator's own settings, which may be private.
    origins: frozenset[tuple[str, int]] = frozenset()
    variables: Mapping[str, str] = {}

    @property
    def reachable_hosts(self) -> frozenset[str]:
        """A secret was granted for the hosts declared beside it, not for another program's."""
        return self.hosts if self.holds_secret else self.hosts | self.granted.undeclared_hosts

    @property
    def is_confined(self) -> bool:
        return self.power not in self.granted.unconfined


def granted_path(grant: str) -> Path:
    """The file or folder of a `read:` or `write:` grant. Raises InputError."""
    name = grant.partition(":")[2]
    try:
        path = Path(name).expanduser().absolute()
        if name and path.exists() and not _is_within(path, KERNEL_FOLDERS):
            return path
    except (OSError, RuntimeError, ValueError):
        pass
    raise InputError(
        f"the grant {grant!r} names no file or folder to share; create it, or correct the path",
        code="bad_grant",
    )


def own_folders() -> tuple[Path, ...]:
    folders = user_folder("config"), user_folder("data"), user_folder("cache")
    return tuple(folder.resolve() for folder in folders)


def _paths(grants: Collection[str], prefix: str) -> tuple[Path, ...]:
    """Each as it was written, and where it leads before any program can change a link."""
    written = [granted_path(each) for each in grants if each.startswith(prefix)]
    return tuple(dict.fromkeys([*written, *(path.resolve() for path in written)]))


def _is_within(path: Path, folders: Collection[Path]) -> bool:
    return any(path.resolve().is_relative_to(folder.resolve()) for folder in folders)


def _store_files(store: Path | None) -> list[Path]:
    if store is None:
        return []
    endings = "", "-wal", "-shm", "-journal", "-locks", *STORE_FOLDERS
    return [Path(f"{store.absolute()}{ending}") for ending in endings]


def _hosts(grants: Collection[str]) -> frozenset[str]:
    names = (each.removeprefix("net:") for each in grants if each.startswith("net:"))
    return frozenset(name.lower() for name in names)
