"""Small files in the config folder, each one value beside the version of its format."""

from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from mobpack.platform.atomic import atomic_file
from mobpack_signing.errors import InputError

T = TypeVar("T")


class _Header(Struct):
    format: int


def read_record(path: Path, version: int, field: str, kind: type[T]) -> T:
    """Raises InputError for another format, ValueError if it is damaged, and OSError."""
    text = path.read_text("utf-8-sig")
    try:
        if (found := msgspec.json.decode(text, type=_Header).format) != version:
            raise InputError(
                f"{path} has format {found}, and this mobpack reads format {version}. "
                "Upgrade mobpack.",
                code="newer_format",
            )
        value = msgspec.json.decode(text, type=dict[str, Raw]).get(field, b"null")
        return msgspec.json.decode(value, type=kind)
    except RecursionError as error:
        raise ValueError(error) from None


def write_record(
    path: Path, version: int, field: str, value: object, *, private: bool = False
) -> None:
    record = msgspec.json.encode({"format": version, field: value})
    with atomic_file(path, private=private) as file:
        file.write(msgspec.json.format(record) + b"\n")
