"""Word, by way of HTML: the body, its tables, footnotes and comments, with changes accepted."""

from typing import BinaryIO

import mammoth

from mobpack_runtime.documents import problems
from mobpack_runtime.documents.document import Part
from mobpack_runtime.documents.markup import html_parts
from mobpack_runtime.documents.word_margins import margin_parts
from mobpack_runtime.documents.word_numbering import LEVELS, with_numbers

_NUMBERED = [f"p:ordered-list({depth + 1}) => p:fresh" for depth in range(LEVELS)]
_BULLETS = [
    f"p:unordered-list({depth + 1}) => {'ul > li > ' * depth}ul > li:fresh"
    for depth in range(LEVELS)
]
_HEADINGS = [  # first, because a numbered heading is also an item of a list
    f"p[style-name='heading {level}'] => h{level}:fresh" for level in range(1, 7)
]
_STYLES = "\n".join(
    [
        *_HEADINGS,
        "p[style-name='Title'] => h1:fresh",
        "comment-reference => sup",
        *_NUMBERED,
        *_BULLETS,
    ]
)
_BACK_LINK = "\u2191</a>"  # after each note


def word_parts(name: str, file: BinaryIO) -> list[Part]:
    """A part for each heading, and one for what precedes the first; then headers and footers.

    Raises InputError.
    """
    pictures = []

    def leave_unread(picture: object) -> dict[str, str]:
        pictures.append(picture)
        return {}

    converted = mammoth.convert_to_html(
        with_numbers(file),
        style_map=_STYLES,
        include_embedded_style_map=False,
        external_file_access=False,
        convert_image=mammoth.images.img_element(leave_unread),
    )
    parts = html_parts(converted.value.replace(_BACK_LINK, "</a>"))
    if pictures and not parts:
        raise problems.scanned(name)
    return [*parts, *margin_parts(file)]
