"""Long answers, a part at a time."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from mobpack_runtime.agent.tools import ToolError
from mobpack_runtime.limits.tools import LISTED_ITEMS, PAGE_CHARS

Offset = Annotated[int, Meta(ge=0)]


def page_of_text(text: str, offset: int, max_result_chars: int) -> str:
    """Short enough that the page is not itself cut as an oversized result. Raises ToolError."""
    if offset > len(text):
        raise ToolError(f"the text has only {len(text)} characters", code="invalid_arguments")
    end = offset + max(min(PAGE_CHARS, max_result_chars // 2), 1)
    more = f"\n[{len(text) - end} more characters; go on at offset {end}]"
    return text[offset:end] + (more if end < len(text) else "")


def page_of_items(kind: str, items: Sequence[object], offset: int) -> dict[str, object]:
    end = offset + LISTED_ITEMS
    more = {"next_offset": end} if end < len(items) else {}
    return {kind: items[offset:end], "total": len(items), **more}
