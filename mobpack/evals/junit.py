"""A report as JUnit XML, which CI systems show: a suite for each side, a test for each trial."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mobpack.evals.reports import EvalReport, SideReport, Trial
from mobpack.evals.wording import visible

_TAGS = {"failed": "failure", "error": "error", "not_run": "skipped"}


def eval_junit(report: EvalReport) -> str:
    root = Element("testsuites", name="mobpack eval", time=f"{report.seconds:.3f}")
    root.extend(_suite(report, side) for side in report.sides)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(report: EvalReport, side: SideReport) -> Element:
    suite = Element(
        "testsuite",
        name=visible(side.name),
        tests=str(len(side.trials)),
        failures=str(side.failed),
        errors=str(side.errors),
        skipped=str(side.not_run),
        time=f"{sum(trial.seconds for trial in side.trials):.3f}",
    )
    properties = SubElement(suite, "properties")
    facts = {"pass_rate": side.pass_rate, "cost_usd": side.cost_usd, "judge": report.judge}
    for name, value in facts.items():
        if value is not None:
            SubElement(properties, "property", name=name, value=visible(str(value)))
    suite.extend(_test(report, side, trial) for trial in side.trials)
    return suite


def _test(report: EvalReport, side: SideReport, trial: Trial) -> Element:
    name = f"{trial.case} #{trial.repeat + 1}" if report.repeat > 1 else trial.case
    test = Element(
        "testcase", classname=visible(side.name), name=visible(name), time=f"{trial.seconds:.3f}"
    )
    if trial.status in _TAGS:
        lines = trial.problems or [report.stopped or "not run"]
        outcome = SubElement(
            test, _TAGS[trial.status], message=visible(lines[0].partition("\n")[0])
        )
        run = [f"run {trial.run_id}"] if trial.run_id else []
        outcome.text = visible("\n".join([*lines, *run]))
    if trial.result is not None:
        SubElement(test, "system-out").text = visible(trial.result)
    return test
