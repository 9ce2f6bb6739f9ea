"""The sentences that a terminal and a page both use."""

import re
from collections.abc import Sequence

from mobpack.evals.reports import EvalReport, SideReport
from mobpack.prices.wording import dollars

COLUMNS = (
    "Pass rate",
    "95% interval",
    "Passed",
    "Failed",
    "Errors",
    "Not run",
    "Cost",
    "Median time",
)

# What XML cannot hold, and what could reorder the text round it.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_NAMES_SHOWN = 10


def visible(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def percent(share: float) -> str:
    """Never 100% while something failed, or 0% while something passed."""
    if 0 < share < 1:
        share = min(max(share, 0.001), 0.999)
    return f"{share:.1%}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Sequence[str]) -> str:
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def cells_of(side: SideReport) -> list[str]:
    """Under `COLUMNS`."""
    return [
        "-" if side.pass_rate is None else percent(side.pass_rate),
        "-" if side.interval is None else " to ".join(map(percent, side.interval)),
        *(f"{number:,}" for number in (side.passed, side.failed, side.errors, side.not_run)),
        dollars(side.cost_usd),
        "-" if side.median_seconds is None else f"{side.median_seconds:.2f} s",
    ]


def verdict(report: EvalReport) -> str:
    """On the difference between two sides; empty for one."""
    comparison = report.comparison
    if comparison is None:
        return ""
    first, second = (side.name for side in report.sides)
    if not comparison.cases:
        return "No case was graded on both sides, so they cannot be compared."
    if not (comparison.better or comparison.worse):
        return (
            f"{first} and {second} did equally well on each of {count(comparison.cases, 'case')}."
        )
    chance = "p < 0.001" if comparison.p_value < 0.001 else f"p = {comparison.p_value:.3f}"
    meaning = "may be noise" if comparison.may_be_noise else "is unlikely to be noise"
    return (
        f"{second} did better than {first} on {count(len(comparison.better), 'case')} and worse on "
        f"{len(comparison.worse):,}, of {comparison.cases:,}. The difference of "
        f"{100 * comparison.difference:+.1f} points {meaning} ({chance})."
    )


def remarks(report: EvalReport) -> list[str]:
    repeats = f", {report.repeat:,} times each," if report.repeat > 1 else ""
    cost = (
        "; the cost is unknown" if report.cost_usd is None else f" and {dollars(report.cost_usd)}"
    )
    lines = [
        f"{count(report.cases, 'case')}{repeats} took {report.seconds:,.1f} s, "
        f"{count(report.tokens, 'token')}{cost}."
    ]
    if report.judge is not None:
        lines.append(f"Rubrics were judged by a model, {report.judge}, which can be wrong.")
    if any(side.errors for side in report.sides):
        lines.append("Errors are not wrong answers, so the pass rate leaves them out.")
    if report.kept:
        lines.append(f"Kept from an earlier attempt: {count(report.kept, 'result')}.")
    if report.stopped:
        lines.append(f"It stopped early: {report.stopped}.")
    return lines
