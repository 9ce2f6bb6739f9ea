"""A report as one page, with no script and no request."""

from importlib import resources

import jinja2

from mobpack.evals import wording
from mobpack.evals.reports import EvalReport, Trial


def eval_html(report: EvalReport) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = (resources.files("mobpack.evals") / "report.html").read_text("utf-8")
    page = environment.from_string(template).render(
        report=report, rows=_rows(report), wording=wording
    )
    return wording.visible(page)


def _rows(report: EvalReport) -> list[list[list[Trial]]]:
    """Each case's trials on each side. Mixed outcomes come first, then other failures."""
    repeat = report.repeat
    rows = [
        [side.trials[number * repeat : (number + 1) * repeat] for side in report.sides]
        for number in range(report.cases)
    ]

    def rank(row: list[list[Trial]]) -> tuple[bool, bool]:
        outcomes = {trial.status for trials in row for trial in trials}
        return not {"passed", "failed"} <= outcomes, outcomes.isdisjoint({"failed", "error"})

    return sorted(rows, key=rank)
