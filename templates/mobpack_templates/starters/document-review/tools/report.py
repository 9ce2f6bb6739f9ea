"""Writing the reviews up. What the document, the user or the model says stays text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypedDict

from sections import Section

SEVERITIES = ("high", "medium", "low")
COLUMNS = ("Section", "Title", "Severity", "Quote", "Problem", "Suggestion", "Summary")
NOT_VERBATIM = " (these exact words are not in the section)"

MARKUP = re.compile(r"[\\`*_\[\]<>|#~&$]|^[-+=]|(?<=^\d)[.)]|(?<=^\d\d)[.)]")
# Some countries' spreadsheets split at a semicolon, so a cell may start there too.
FORMULA = re.compile(r'(^|;)(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])')
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Finding(TypedDict):
    quote: str
    problem: str
    suggestion: str
    severity: Literal["high", "medium", "low"]


class Review(TypedDict):
    summary: str
    findings: list[Finding]


Reviewed = list[tuple[Section, Review]]


def write_report(document: str, focus: str, sections: list[Section], reviews: list[Review]) -> str:
    """Write report.md and findings.csv, and sum them up."""
    reviewed = list(zip(sections, reviews, strict=True))
    counts = Counter(finding["severity"] for review in reviews for finding in review["findings"])
    tally = ", ".join(f"{counts[severity]} {severity}" for severity in SEVERITIES)
    summary = f"Sections reviewed: {len(sections)}. Findings: {tally}."
    head = [f"# Review of {escaped(Path(document).name)}", f"Focus: {escaped(focus)}", summary]
    report = "\n\n".join([*head, *paragraphs(reviewed)]) + "\n"
    Path("out/report.md").write_text(report, encoding="utf-8", newline="\n")
    # Without the byte order mark, Excel garbles every accent.
    with Path("out/findings.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        writer.writerows([FORMULA.sub(r"\1'", one_line(c)) for c in row] for row in rows(reviewed))
    return f"{summary} See report.md and findings.csv."


def paragraphs(reviewed: Reviewed) -> Iterator[str]:
    urgent = [
        f"- **{escaped(section['title'])}**: {escaped(finding['problem'])}"
        for section, review in reviewed
        for finding in review["findings"]
        if finding["severity"] == "high"
    ]
    if urgent:
        yield "## Read these first"
        yield "\n".join(urgent)
    for section, review in reviewed:
        yield f"## {escaped(section['title'])}"
        yield escaped(review["summary"])
        for finding in worst_first(review):
            yield f"**{finding['severity'].capitalize()}:** {escaped(finding['problem'])}"
            if quote := checked_quote(finding, section):
                yield f"> {escaped(quote)}"
            yield f"Suggestion: {escaped(finding['suggestion'])}"
        if not review["findings"]:
            yield "No findings."


def rows(reviewed: Reviewed) -> Iterator[list[str]]:
    """One for each finding, and one for a section that has none."""
    for section, review in reviewed:
        place = [str(section["number"]), section["title"]]
        for finding in worst_first(review):
            found = [checked_quote(finding, section), finding["problem"], finding["suggestion"]]
            yield [*place, finding["severity"], *found, review["summary"]]
        if not review["findings"]:
            yield [*place, "none", "", "", "", review["summary"]]


def worst_first(review: Review) -> list[Finding]:
    return sorted(review["findings"], key=lambda finding: SEVERITIES.index(finding["severity"]))


def checked_quote(finding: Finding, section: Section) -> str:
    """A model may misquote. Spaces and punctuation are ignored, since a PDF breaks words."""
    quote = one_line(finding["quote"])
    return quote if letters_of(quote) in letters_of(section["text"]) else quote + NOT_VERBATIM


def letters_of(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def one_line(text: str) -> str:
    return " ".join(CONTROL.sub(" ", text).split())


def escaped(text: str) -> str:
    """For Markdown, in which it could otherwise be a link, an image or HTML."""
    return MARKUP.sub(r"\\\g<0>", one_line(text))
