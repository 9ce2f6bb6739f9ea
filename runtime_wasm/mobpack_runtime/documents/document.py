"""What extraction gives, and how a reader puts it together."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from mobpack_runtime.limits.documents import MAX_HEADING_CHARS


class Place(Struct, frozen=True, omit_defaults=True):
    """Where in its file a part is. Plain text has no places, so all of these may be empty."""

    page: int | None = None  # from 1
    headings: tuple[str, ...] = ()  # from the outermost to the part's own
    sheet: str | None = None


class Part(Struct, frozen=True):
    text: str
    place: Place = Place()


class Document(Struct, frozen=True):
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        """The parts' texts, with nothing between them. Lines end with a line feed alone."""
        return "".join(part.text for part in self.parts)


class Outline:
    """The headings above the point that a reader has reached."""

    def __init__(self) -> None:
        self._titles: dict[int, str] = {}  # by level

    def enter(self, level: int, title: str) -> Place:
        self._titles = {above: name for above, name in self._titles.items() if above < level}
        if title:
            self._titles[level] = title[:MAX_HEADING_CHARS]
        return Place(headings=tuple(self._titles.values()))


def spaced(parts: Iterable[Part]) -> Iterator[Part]:
    """The parts that hold anything, each ending with an empty line."""
    for part in parts:
        if part.text.strip():
            yield Part(part.text.strip("\n").rstrip() + "\n\n", part.place)


def table_row(cells: Iterable[str]) -> str:
    """One line, in which an empty cell keeps its column."""
    texts = [" ".join(cell.split()).replace("|", "\\|") for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return f"| {' | '.join(texts)} |" if texts else ""
