"""Not every API takes an image within a tool's result, and each takes one from the user."""

from collections.abc import Sequence

from mobpack_runtime.messages import Block, Message, Text, ToolResult


def with_images_apart(messages: Sequence[Message]) -> list[Message]:
    """The images follow the last result of a reply, since nothing may come between those."""
    changed = []
    waiting: list[Block] = []
    for at, message in enumerate(messages):
        changed.append(message)
        for block in message.blocks:
            if type(block) is ToolResult and block.images:
                label = f"[From the result of {block.name} (call {block.call_id}), not the user:]"
                waiting += [Text(label), *block.images]
        is_last_result = at + 1 == len(messages) or messages[at + 1].role != "tool"
        if waiting and is_last_result:
            changed.append(Message("user", tuple(waiting)))
            waiting = []
    return changed
