"""The parts of a conversation, the same for every model API."""

from typing import Literal

from msgspec import UNSET, Raw, Struct, UnsetType

FILE_SCHEME = "file:"  # a path that starts so names the content of a run's file


class Text(Struct, tag="text", frozen=True):
    text: str


class Attachment(Struct, frozen=True, omit_defaults=True):
    """Base64 `data`, or the `path` of a pack asset, which is read before a model sees it."""

    media_type: str = ""
    data: str = ""
    path: str = ""


class Image(Attachment, tag="image", frozen=True):
    pass


class File(Attachment, tag="file", frozen=True):
    """An image or a PDF. A model API gets the former as an `Image`."""

    name: str = ""


class Reasoning(Struct, tag="reasoning", frozen=True):
    """Thinking, for display. What an API wants back is in `Message.native`."""

    text: str


class ToolCall(Struct, tag="tool_call", frozen=True):
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, so possibly invalid


class ToolResult(Struct, tag="tool_result", frozen=True, omit_defaults=True):
    call_id: str
    name: str
    content: str
    is_error: bool = False
    images: tuple[Image | File, ...] = ()  # stored as files of the run, and read for a model


Block = Text | Image | File | Reasoning | ToolCall | ToolResult


class Native(Struct, frozen=True):
    """What `api` must get back unchanged with this message, such as signed thinking."""

    api: str
    data: Raw


_ATTACHMENTS = frozenset({Image, File})


class Message(Struct, omit_defaults=True, gc=False):
    """A `tool` message holds results only. Several messages in a row may have the same role."""

    role: Literal["user", "assistant", "tool"]
    blocks: tuple[Block, ...]
    native: Native | None = None
    id: int | UnsetType = UNSET  # its number in the mob's journal, once stored
    is_note: bool = False  # the runtime's word to the model, which is no part of the transcript

    @classmethod
    def user(cls, text: str) -> "Message":
        return cls("user", (Text(text),))

    @property
    def text(self) -> str:
        blocks = self.blocks
        if len(blocks) == 1 and type(only := blocks[0]) is Text:  # as nearly all are
            return only.text
        return "".join([block.text for block in blocks if type(block) is Text])

    @property
    def has_attachments(self) -> bool:
        return not _ATTACHMENTS.isdisjoint(map(type, self.blocks))

    @property
    def has_result_images(self) -> bool:
        return self.role == "tool" and any(type(b) is ToolResult and b.images for b in self.blocks)

    @property
    def tool_calls(self) -> list[ToolCall]:
        if len(self.blocks) == 1 and type(self.blocks[0]) is Text:
            return []
        return [block for block in self.blocks if type(block) is ToolCall]


class Usage(Struct, frozen=True, omit_defaults=True):
    """Input includes tokens read from a cache and written to it; output includes reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None  # None where no price is known
