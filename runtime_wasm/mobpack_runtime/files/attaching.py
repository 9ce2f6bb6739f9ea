"""Showing files to a model: an image or a PDF itself, or else its text."""

from collections.abc import Mapping

from mobpack_runtime.documents.media_types import PDF
from mobpack_runtime.errors import InputError
from mobpack_runtime.files import IN, StoredFile
from mobpack_runtime.files.contents import Held
from mobpack_runtime.limits.definitions import MAX_ATTACHED_BYTES
from mobpack_runtime.limits.files import MAX_FILES_NAMED
from mobpack_runtime.messages import FILE_SCHEME, Block, File, Text

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def check_attachable(path: str, media_type: str, size: int) -> None:
    """Raises InputError."""
    if media_type not in (PDF, *IMAGE_TYPES):
        raise InputError(
            f"{path} is {media_type}, and a file block takes a PDF or a PNG, JPEG, GIF or WebP "
            "image; give one of those, or have the team read the file's text",
            code="file_not_attachable",
            file=path,
        )
    if size > MAX_ATTACHED_BYTES:
        raise InputError(
            f"{path} has {size:,} bytes, and a file that goes to a model whole may have "
            f"{MAX_ATTACHED_BYTES:,}; make it smaller",
            code="file_too_large",
            file=path,
            limit=MAX_ATTACHED_BYTES,
        )


def block_for(path: str, file: StoredFile) -> File:
    """Raises InputError."""
    check_attachable(path, file.media_type, file.size)
    return File(file.media_type, path=FILE_SCHEME + file.sha256, name=path.rpartition("/")[2])


async def introduce(
    files: Mapping[str, Held], *, has_file_tools: bool, has_python_tools: bool, max_chars: int
) -> tuple[Block, ...]:
    """What follows a message that came with files. Raises MobpackError.

    A member that has no tool to read them gets their text. Pictures go to the model itself.
    """
    lines = [
        f"- {path} ({held.file.media_type}, {held.file.size:,} bytes)"
        for path, held in list(files.items())[:MAX_FILES_NAMED]
    ]
    if len(files) > MAX_FILES_NAMED:
        lines.append(f"- and {len(files) - MAX_FILES_NAMED:,} more")
    if has_file_tools:
        lines.append("Read them with read_file or search_files.")
    blocks: list[Block] = [Text("\n".join(["\n\n[Files given]", *lines]))]
    room = max_chars
    for path, held in files.items():
        try:
            if held.file.media_type in IMAGE_TYPES:
                blocks.append(block_for(path, held.file))
            elif not has_file_tools:
                block = await _text_or_scan(path, held, room)
                room -= len(block.text) if isinstance(block, Text) else 0
                blocks.append(block)
        except InputError:
            if not has_python_tools:  # one of those may be what reads it
                raise
    return tuple(blocks)


async def _text_or_scan(path: str, held: Held, room: int) -> Text | File:
    name = path.removeprefix(IN)
    try:
        text = await held.text(name)
    except InputError as error:
        if error.code == "document_scanned" and held.file.media_type == PDF:
            return block_for(path, held.file)
        raise
    if len(text) > room:
        raise InputError(
            f"the text of {name} does not fit in one message (max_message_chars); give less, or "
            "give the member tools.files so that it reads in parts",
            code="message_too_large",
            file=name,
        )
    return Text(f"\n\n[Start of {path}]\n{text}\n[End of {path}]")
