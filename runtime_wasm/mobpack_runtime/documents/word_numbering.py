"""The numbers of Word's clauses and headings, which a file does not hold but says how to count.

People cite them, so they are written into the text before its reader sees it.
"""

import re
from io import BytesIO
from typing import BinaryIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from msgspec import Struct

from mobpack_runtime.limits.documents import MAX_HEADING_CHARS

LEVELS = 9
_BODY = "word/document.xml"
_NUMBERING = "word/numbering.xml"
_STYLES = "word/styles.xml"
_MAX_STYLE_DEPTH = 20
_MAX_SPELLED = 3_999  # in letters or Roman numerals
_ROMAN = {
    "m": 1000,
    "cm": 900,
    "d": 500,
    "cd": 400,
    "c": 100,
    "xc": 90,
    "l": 50,
    "xl": 40,
    "x": 10,
    "ix": 9,
    "v": 5,
    "iv": 4,
    "i": 1,
}


class _Level(Struct):
    start: int = 1
    format: str = "bullet"
    pattern: str = ""  # such as "%1.%2"
    only_digits: bool = False  # even for the levels above
    style: str | None = None


class _List(Struct):
    levels: dict[int, _Level]
    counts: dict[int, int]  # shared by the lists that have one definition
    restarts: dict[int, int]  # each level's first number, until it is used


def with_numbers(file: BinaryIO) -> BinaryIO:
    """The file, or a copy without its pictures in which numbered paragraphs start with theirs."""
    with ZipFile(file) as archive:
        names = archive.namelist()
        if _NUMBERING not in names or _BODY not in names:
            return file
        styles = archive.read(_STYLES) if _STYLES in names else b"<styles/>"
        counter = _Counter(*map(ElementTree.fromstring, (archive.read(_NUMBERING), styles)))
        body = ElementTree.fromstring(archive.read(_BODY))
        _write_numbers(body, counter)
        copy = BytesIO()
        with ZipFile(copy, "w") as written:
            written.writestr(_BODY, ElementTree.tostring(body, encoding="utf-8"))
            for name in set(names) - {_BODY}:
                if name.endswith((".xml", ".rels")):
                    written.writestr(name, archive.read(name))
    return copy


def _write_numbers(body: Element, counter: "_Counter") -> None:
    for choice in body.findall(".//{*}AlternateContent/{*}Choice"):
        choice.clear()  # its fallback holds the same paragraphs
    for paragraph in body.findall(".//{*}p"):
        properties = paragraph.find("{*}pPr")
        if properties is None or properties.find("{*}rPr/{*}del") is not None:
            continue
        if label := counter.next_label(properties):
            namespace = paragraph.tag.removesuffix("p")
            run = Element(f"{namespace}r")
            ElementTree.SubElement(run, f"{namespace}t").text = f"{label} "
            paragraph.insert(1, run)


class _Counter:
    def __init__(self, numbering: Element, styles: Element) -> None:
        self._styles = {_attribute(style, "styleId"): style for style in styles}
        definitions = {
            _attribute(each, "abstractNumId"): each for each in numbering.findall("{*}abstractNum")
        }
        linked = {_value(each, "styleLink"): each for each in definitions.values()}
        counts: dict[Element, dict[int, int]] = {}
        self._lists: dict[str | None, _List] = {}
        for number in numbering.findall("{*}num"):
            if (definition := definitions.get(_value(number, "abstractNumId"))) is None:
                continue
            if link := _value(definition, "numStyleLink"):
                definition = linked.get(link, definition)
            levels = definition.findall("{*}lvl")[:LEVELS] + number.findall("{*}lvlOverride/{*}lvl")
            self._lists[_attribute(number, "numId")] = _List(
                levels={int(_attribute(level, "ilvl") or 0): _level(level) for level in levels},
                counts=counts.setdefault(definition, {}),
                restarts={
                    int(_attribute(override, "ilvl") or 0): int(start)
                    for override in number.findall("{*}lvlOverride")
                    if (start := _value(override, "startOverride"))
                },
            )

    def next_label(self, properties: Element) -> str:
        """Empty for a paragraph that has a bullet or is in no list."""
        list_id = self._inherited(properties, "numPr/{*}numId")
        if list_id is None or (numbered := self._lists.get(list_id)) is None:
            return ""
        style = _value(properties, "pStyle")
        of_style = (at for at, level in numbered.levels.items() if style and level.style == style)
        depth = int(self._inherited(properties, "numPr/{*}ilvl") or next(of_style, 0))
        if (level := numbered.levels.get(depth)) is None:
            return ""
        counts = numbered.counts
        for above in range(min(depth, LEVELS)):
            counts.setdefault(above, numbered.levels.get(above, _Level()).start)
        counts[depth] = numbered.restarts.pop(depth, counts.get(depth, level.start - 1) + 1)
        for below in range(depth + 1, LEVELS):
            counts.pop(below, None)

        def spell(found: re.Match[str]) -> str:
            at = int(found[1]) - 1
            format = "decimal" if level.only_digits else numbered.levels.get(at, level).format
            return _spelled(counts.get(at, 0), format)

        return "" if level.format == "bullet" else re.sub("%([1-9])", spell, level.pattern)

    def _inherited(self, properties: Element, path: str) -> str | None:
        """From a paragraph's own properties, or else from its style or one that it is based on."""
        value = _value(properties, path)
        style_id = _value(properties, "pStyle")
        for _ in range(_MAX_STYLE_DEPTH):
            if value is not None or style_id is None or style_id not in self._styles:
                break
            value = _value(self._styles[style_id], f"pPr/{{*}}{path}")
            style_id = _value(self._styles[style_id], "basedOn")
        return value


def _level(element: Element) -> _Level:
    return _Level(
        start=int(_value(element, "start") or 0),
        format=_value(element, "numFmt") or "decimal",
        pattern=(_value(element, "lvlText") or "")[:MAX_HEADING_CHARS],
        only_digits=element.find("{*}isLgl") is not None,
        style=_value(element, "pStyle"),
    )


def _spelled(number: int, format: str) -> str:
    """In digits, for the formats of other scripts and those that use words."""
    if format in ("none", "bullet"):
        return ""
    if not format.endswith(("Letter", "Roman")) or not 0 < number <= _MAX_SPELLED:
        return f"{number:02}" if format == "decimalZero" else str(number)
    text = ""
    if format.endswith("Letter"):
        rounds, letter = divmod(number - 1, 26)
        text = chr(ord("a") + letter) * (rounds + 1)
    else:
        for letters, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if format.startswith("upper") else text


def _value(parent: Element, path: str) -> str | None:
    child = parent.find(f"{{*}}{path}")
    return None if child is None else _attribute(child, "val")


def _attribute(element: Element, name: str) -> str | None:
    """It has its element's namespace, of which Word has two."""
    return element.get(element.tag[: element.tag.find("}") + 1] + name)
