"""What `web build` and a page must agree on."""

import hashlib

import msgspec

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.pack_tools import MAX_PAGE_FILE_BYTES
from mobpack_runtime.team import Team
from mobpack_runtime.tools.python.feature import pack_of


def dependencies_key(team: Team) -> str:
    """Equal for two packs only if the same wheels serve both."""
    needed = sorted(team.extension.dependencies), team.extension.locked
    return hashlib.sha256(msgspec.json.encode(needed)).hexdigest()


def check_fits_a_page(team: Team) -> None:
    """Raises InputError."""
    if sum(file.size for file in pack_of(team).files.values()) > MAX_PAGE_FILE_BYTES:
        raise InputError(
            f"in a page, Python tools hold their pack's files in memory, and {team.name} has "
            f"more than {MAX_PAGE_FILE_BYTES >> 20} MiB; make it smaller",
            code="too_large",
        )
