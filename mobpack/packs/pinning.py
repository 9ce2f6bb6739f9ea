"""Keeping a source folder's `mobpack.lock` in step with its dependencies."""

import os
from collections.abc import Collection

from mobpack.packs.source import Source, read_source
from mobpack.packs.source.lockfile import write_lock
from mobpack_runtime.errors import InputError
from mobpack_runtime.team.definition.extension import LockedPackage
from mobpack_runtime.team.definition.layout import MOBPACK_TOML


def lock(
    folder: str | os.PathLike[str],
    *,
    upgrade: bool = False,
    run_builds: bool = False,
    allow: Collection[str] = (),
) -> tuple[LockedPackage, ...]:
    """Resolve the folder's dependencies and write its lock. Versions stay, unless `upgrade`.

    `run_builds` admits packages that have only source, whose build scripts then run confined.
    `allow` takes grants for them, such as `net:HOST` or `python:unconfined`. Raises MobpackError.
    """
    source = read_source(folder)
    if not source.team.extension.dependencies:
        return ()
    return _relock(source, upgrade=upgrade, grants=allow if run_builds else None)


def read_locked_source(folder: str | os.PathLike[str]) -> Source:
    """`read_source`, having locked the dependencies if they changed. Raises MobpackError."""
    source = read_source(folder)
    if source.team.extension.dependencies and source.team.extension.locked is None:
        _relock(source, upgrade=False, grants=None)
        return read_source(folder)
    return source


def _relock(
    source: Source, *, upgrade: bool, grants: Collection[str] | None
) -> tuple[LockedPackage, ...]:
    from mobpack.confinement.policy import Granted
    from mobpack.tools.python.environments import resolve

    if source.form != MOBPACK_TOML:
        raise InputError(
            f"{source.folder}: only a {MOBPACK_TOML} can have its dependencies locked",
            code="not_locked",
        )
    needed = source.team.extension.dependencies
    earlier = source.lock.packages if source.lock and not upgrade else ()
    packages = resolve(needed, earlier, builds=None if grants is None else Granted.of(grants))
    write_lock(source.folder, needed, packages)
    return packages
