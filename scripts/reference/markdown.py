"""The little Markdown that the generated pages need."""

from collections.abc import Iterable, Sequence

NOTICE = "<!-- `make generate` writes this page from the code. -->"


def page_of(title: str, parts: Iterable[str]) -> str:
    return "\n\n".join([f"# {title}", NOTICE, *filter(None, parts)]) + "\n"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    body = [_row(row) for row in rows]
    return "\n".join([_row(headings), "|---" * len(headings) + "|", *body]) if body else ""


def one_line(text: str) -> str:
    return " ".join(text.split())


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(one_line(cell).replace("|", r"\|") for cell in cells) + " |"
