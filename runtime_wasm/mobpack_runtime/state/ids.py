"""Ids, and where a mob's records lie.

A mob that an agent creates has its parent's id, then "+", then an id of its own.
"""

import os
import re

from mobpack_runtime.errors import InputError

ID_CHARS = 12

_CHILD_MARK = "+"
_MOB_NAME = re.compile(r"\w[\w.-]{0,63}")
_MADE_UP_ID = re.compile("[0-9a-f]{12}")


def new_id() -> str:
    return os.urandom(ID_CHARS // 2).hex()


def id_for(name: str | None) -> str:
    """The id of the mob with this name, or a new one. Raises InputError."""
    if name is None:
        return new_id()
    if not _MOB_NAME.fullmatch(name):
        raise InputError(
            f"a mob's name has up to 64 letters, digits, '.', '_' and '-', not {name!a}"
        )
    return name


def is_unnamed(mob_id: str) -> bool:
    """Whether nobody chose a name for the mob, as when it was made for one run."""
    return _MADE_UP_ID.fullmatch(root_id(mob_id)) is not None


def new_child_id(parent_id: str) -> str:
    return parent_id + _CHILD_MARK + new_id()


def root_id(mob_id: str) -> str:
    return mob_id.partition(_CHILD_MARK)[0]


def is_within(mob_id: str, ancestor_id: str) -> bool:
    """A mob is within itself."""
    return mob_id == ancestor_id or mob_id.startswith(ancestor_id + _CHILD_MARK)


def mob_prefix(mob_id: str) -> str:
    """Every stream and document of a mob has a name that starts so."""
    return f"mob/{mob_id}/"


def descendants_prefix(mob_id: str) -> str:
    return f"mob/{mob_id}{_CHILD_MARK}"


def lock_name(mob_id: str) -> str:
    """One lock covers a mob and all below it."""
    return f"mob/{root_id(mob_id)}"
