"""The images in tools' results, on their way to a model."""

from collections.abc import Awaitable, Callable

from msgspec import structs

from mobpack_runtime.messages import File, Image, Message, Text, ToolResult

_NOT_SHOWN = "\n[The model's provider refused the image, so it is not shown.]"


async def with_images_read(
    message: Message, read: Callable[[Image | File], Awaitable[Image | File | Text]]
) -> Message:
    """One that the run no longer has is left out."""
    blocks = []
    for block in message.blocks:
        if isinstance(block, ToolResult):
            found = [await read(image) for image in block.images]
            block = structs.replace(block, images=tuple(i for i in found if isinstance(i, Image)))
        blocks.append(block)
    return structs.replace(message, blocks=tuple(blocks))


def without_images(message: Message) -> Message:
    if not message.has_result_images:
        return message
    blocks = [
        structs.replace(block, content=block.content + _NOT_SHOWN, images=())
        if isinstance(block, ToolResult)
        else block
        for block in message.blocks
    ]
    return structs.replace(message, blocks=tuple(blocks))
