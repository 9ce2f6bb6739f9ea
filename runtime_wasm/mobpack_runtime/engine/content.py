"""Messages from outside, and the images in them."""

from base64 import b64decode, b64encode
from collections.abc import Sequence

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.messages import Block, Image, Message, Text
from mobpack_runtime.store.blobs import BLOB_SCHEME, BlobStore, keep_blob
from mobpack_runtime.team import Team

_MEDIA_TYPES = {"jpg": "image/jpeg"}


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
    content: str | Sequence[Block], blobs: BlobStore, limits: Limits, team: Team | None = None
) -> Message:
    """Image data goes to the blob store. Raises InputError."""
    blocks: list[Block] = []
    for block in [Text(content)] if isinstance(content, str) else content:
        if isinstance(block, Image) and block.data:
            try:
                data = b64decode(block.data, validate=True)
            except ValueError:
                raise InputError("an image's data must be base64") from None
            block = Image(block.media_type, path=await keep_blob(blobs, data))
        elif isinstance(block, Image) and type(await read_image(team, blobs, block)) is Text:
            raise InputError(f"there is no image {block.path!a} in the pack; give its data")
        elif not isinstance(block, Text | Image):
            raise InputError("a message holds only text and images")
        blocks.append(block)
    message = Message("user", tuple(blocks))
    check_text(message.text, limits)
    if not message.text.strip() and Image not in map(type, blocks):
        raise InputError("the message is empty")
    return message


async def read_image(team: Team | None, blobs: BlobStore, image: Image) -> Image | Text:
    """The image with its data, from the pack or the blob store. Raises MobpackError."""
    if image.data:
        return image
    data = None
    if image.path.startswith(BLOB_SCHEME):
        data = await blobs.get(image.path.removeprefix(BLOB_SCHEME))
    elif team is not None and team.pack is not None and image.path in team.pack.files:
        data = await team.pack.read(image.path)
    if data is None:
        return Text(f"[The image {image.path} is gone.]")  # a new version of the pack dropped it
    suffix = image.path.rpartition(".")[2].lower()
    media_type = image.media_type or _MEDIA_TYPES.get(suffix, f"image/{suffix}")
    return Image(media_type, b64encode(data).decode())
