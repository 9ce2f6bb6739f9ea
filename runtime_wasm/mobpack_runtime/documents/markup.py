"""HTML as the text that a reader sees, with headings, lists and tables marked as in Markdown."""

import re
from html.parser import HTMLParser

from mobpack_runtime.documents.document import Outline, Part, Place, spaced, table_row
from mobpack_runtime.limits.documents import MAX_LIST_DEPTH

_UNSEEN = {"script", "style", "template"}
_LEVELS = {f"h{level}": level for level in range(1, 7)}
_LISTS = {"ul", "ol", "menu"}
_PARAGRAPHS = {"p", "pre", "table", "blockquote", "hr", "title", "dl", *_LEVELS}
_LINES = {
    *("div", "li", "dt", "dd", "br", "tr", "td", "th", "caption", "option", "summary", "details"),
    *("section", "article", "header", "footer", "nav", "aside", "main", "address", "form"),
    *("figure", "figcaption", "fieldset", "legend", "button", "center", "body"),
    *_LISTS,
    *_PARAGRAPHS,
}
_MAX_COLSPAN = 100
_SPACES = re.compile(r"[ \t\n\f]+")


def html_parts(html: str) -> list[Part]:
    """A part for each heading, and one for what precedes the first."""
    reader = _Reader()
    reader.feed(html)
    reader.close()
    return list(spaced(reader.parts))


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[Part] = []
        self._outline = Outline()
        self._place = Place()
        self._lines: list[str] = []  # of the part
        self._pieces: list[str] = []  # of the line, or of the cell
        self._cells: list[str] = []  # of the row
        self._columns = 0  # that the open cell spans; 0 outside a cell
        self._tables = 0  # a table in a table is part of the outer one's cell
        self._numbers: list[int | None] = []  # of each open list's next item; None for bullets
        self._marker = ""  # of a list item that has no text yet
        self._level = 0  # of the open heading
        self._unseen = 0
        self._preformatted = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _UNSEEN:
            self._unseen += 1
        if self._unseen:
            return
        values = dict(attrs)
        self._boundary(tag)
        if tag == "table":
            self._tables += 1
        elif tag in ("td", "th") and self._tables == 1:
            self._columns = min(_number(values.get("colspan")), _MAX_COLSPAN) or 1
        elif tag == "img" and values.get("alt"):
            self._pieces.append(f" [{values['alt']}] ")
        elif tag in _LISTS:
            self._numbers.append(_number(values.get("start")) if tag == "ol" else None)
        elif self._columns:
            return
        elif tag == "li":
            self._marker = self._next_marker()
        elif tag == "pre":
            self._preformatted = True
        elif tag in _LEVELS:
            self._level = _LEVELS[tag]

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen -= tag in _UNSEEN
            return
        if tag == "table" and self._tables:
            self._tables -= 1
        elif tag in _LISTS and self._numbers:
            self._numbers.pop()
        self._boundary(tag)
        if tag == "pre":
            self._preformatted = False
        elif tag in _LEVELS:
            self._level = 0
        elif tag in _LISTS and not self._numbers:
            self._end_paragraph()

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._pieces.append(data)

    def close(self) -> None:
        super().close()
        self._end_row()
        self._end_line()
        self._end_part()

    def _boundary(self, tag: str) -> None:
        if tag not in _LINES:
            return
        if (tag == "tr" and self._tables == 1) or (tag == "table" and not self._tables):
            self._end_row()
        elif tag in ("td", "th") and self._tables == 1:
            self._end_cell()
        if self._columns or (self._level and tag == "br"):
            self._pieces.append(" ")
            return
        self._end_line()
        if tag in _PARAGRAPHS and not self._numbers:
            self._end_paragraph()

    def _next_marker(self) -> str:
        indent = "  " * min(len(self._numbers) - 1, MAX_LIST_DEPTH)
        number = self._numbers[-1] if self._numbers else None
        if number is None:
            return f"{indent}- "
        self._numbers[-1] = number + 1
        return f"{indent}{number}. "

    def _take_text(self) -> str:
        text = "".join(self._pieces)
        self._pieces.clear()
        return text.strip("\n") if self._preformatted else _SPACES.sub(" ", text).strip()

    def _end_cell(self) -> None:
        if self._columns:
            self._cells += [self._take_text()] + [""] * (self._columns - 1)
            self._columns = 0

    def _end_row(self) -> None:
        self._end_cell()
        if row := table_row(self._cells):
            self._lines.append(row)
        self._cells.clear()

    def _end_line(self) -> None:
        if not (text := self._take_text()):
            return
        if self._level:
            self._end_part()
            self._place = self._outline.enter(self._level, text)
            self._marker = "#" * self._level + " "
            self._level = 0
        self._lines.append(self._marker + text)
        self._marker = ""

    def _end_paragraph(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def _end_part(self) -> None:
        self.parts.append(Part("\n".join(self._lines), self._place))
        self._lines.clear()


def _number(attribute: str | None) -> int:
    """1 unless the attribute is a plain number."""
    return int(attribute) if attribute and re.fullmatch("[0-9]{1,9}", attribute) else 1
