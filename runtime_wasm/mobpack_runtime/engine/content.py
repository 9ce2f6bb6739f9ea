"""Messages from outside, and the images and files in messages."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import FILE_SCHEME, Block, File, Image, Message, Text
from mobpack_runtime.store.blobs import BLOB_SCHEME, BlobStore, keep_blob
from mobpack_runtime.team import Team

if TYPE_CHECKING:
    from mobpack_runtime.files.contents import Contents

_MEDIA_TYPES = {"jpg": "image/jpeg"}


class Attachments(Struct, frozen=True):
    """Where the data of a mob's images and files may lie."""

    team: Team | None
    blobs: BlobStore
    contents: Callable[[], "Contents"]


def check_text(text: str, limits: Limits) -> None:
    """Raises InputError."""
    if len(text) > limits.max_message_chars:
        raise InputError(
            f"a message may have {limits.max_message_chars} characters (max_message_chars), "
            f"not {len(text)}",
            code="message_too_large",
        )
    try:
        text.encode()
    except UnicodeError:
        raise InputError("the message is not valid Unicode; send it as UTF-8") from None


async def user_message(
    content: str | Sequence[Block], attachments: Attachments, limits: Limits
) -> Message:
    """Image data goes to the blob store. Raises InputError."""
    blocks: list[Block] = []
    for block in [Text(content)] if isinstance(content, str) else content:
        if isinstance(block, Image) and block.data:
            try:
                data = b64decode(block.data, validate=True)
            except ValueError:
                raise InputError("an image's data must be base64") from None
            block = Image(block.media_type, path=await keep_blob(attachments.blobs, data))
        elif isinstance(block, Image) and type(await read_attachment(attachments, block)) is Text:
            raise InputError(f"there is no image {block.path!a} in the pack; give its data")
        elif not isinstance(block, Text | Image):
            raise InputError("a message holds only text and images; send a file beside it")
        blocks.append(block)
    message = Message("user", tuple(blocks))
    check_text(message.text, limits)
    if not message.text.strip() and Image not in map(type, blocks):
        raise InputError("the message is empty")
    return message


async def read_attachment(attachments: Attachments, block: Image | File) -> Image | File | Text:
    """The block with its data. Raises MobpackError."""
    if block.data:
        return block
    data = await _data_of(attachments, block)
    if data is None:  # a new version of the pack dropped it, or a run replaced it
        kind = f"file {block.name}" if isinstance(block, File) else f"image {block.path}"
        return Text(f"[The {kind} is gone.]")
    suffix = block.path.rpartition(".")[2].lower()
    media_type = block.media_type or _MEDIA_TYPES.get(suffix, f"image/{suffix}")
    if isinstance(block, File) and not media_type.startswith("image/"):
        return File(media_type, b64encode(data).decode(), name=block.name)
    return Image(media_type, b64encode(data).decode())


async def _data_of(attachments: Attachments, block: Image | File) -> bytes | None:
    path = block.path
    if path.startswith(BLOB_SCHEME):
        return await attachments.blobs.get(path.removeprefix(BLOB_SCHEME))
    if isinstance(block, File) and path.startswith(FILE_SCHEME):
        return await attachments.contents().whole(path.removeprefix(FILE_SCHEME))
    pack = attachments.team and attachments.team.pack
    return await pack.read(path) if pack and path in pack.files else None
