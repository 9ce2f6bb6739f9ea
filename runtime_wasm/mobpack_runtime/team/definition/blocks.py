"""Diagnostics for the blocks of a step's message."""

from binascii import a2b_base64
from typing import Any

from mobpack_runtime.team.definition.diagnostics import Location, Report
from mobpack_runtime.team.definition.documents import convert
from mobpack_runtime.team.definition.types import Definition, Part
from mobpack_runtime.team.definition.walking import blocks_of

_IMAGE_TYPES = {
    "png": "image/png",
    "jpg": "image/jpeg",
    "jpeg": "image/jpeg",
    "gif": "image/gif",
    "webp": "image/webp",
}


class TextBlock(Part, frozen=True):
    type: str
    text: str


class ImageBlock(Part, frozen=True):
    type: str
    path: str = ""
    data: str = ""
    media_type: str = ""
    source: str = "inline"  # Meerkat writes it beside `data`


class FileBlock(Part, frozen=True, forbid_unknown_fields=True):
    type: str
    path: str = ""  # a template


def media_type_of(path: str) -> str | None:
    return _IMAGE_TYPES.get(path.rpartition(".")[2].lower())


def check_blocks(definition: Definition, report: Report) -> None:
    for at, block in blocks_of(definition):
        match block.get("type"):
            case "text":
                convert(block, TextBlock, at, report)
            case "image":
                _check_image(block, at, report)
            case "file":
                from mobpack_runtime.team.definition.file_checks import check_file_block

                check_file_block(convert(block, FileBlock, at, report).path, at, report)
            case "audio" | "video":
                pass  # named among what cannot run here
            case _:
                report.error("invalid_value", (*at, "type"), "must be text, image or file")


def _check_image(block: dict[str, Any], at: Location, report: Report) -> None:
    image = convert(block, ImageBlock, at, report)
    if bool(image.path) == bool(image.data):
        report.error("invalid_image", at, "give either a path, or base64 data with its media_type")
    elif not (image.media_type or media_type_of(image.path)):
        report.error("invalid_image", (*at, "media_type"), "is missing; add one such as image/png")
    try:
        a2b_base64(image.data, strict_mode=True)
    except ValueError:
        report.error("invalid_image", (*at, "data"), "must be base64 on one line")
