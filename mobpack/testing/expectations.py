"""How a run fails what is expected of it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import UNSET

from mobpack.testing.cases import Expectations
from mobpack.testing.file_digests import ANY_CONTENT, OF_CONTENT
from mobpack_runtime.offline.drift import in_fixed_order, text_diff
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.schemas import schema_errors

Respell = Callable[[str], str]


def shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    return msgspec.json.format(msgspec.json.encode(value, order="sorted"), indent=2).decode()


def files_to_read(expect: Expectations) -> set[str]:
    return {name for name, digest in expect.files.items() if digest.startswith(OF_CONTENT)}


def check_values(
    expect: Expectations, report: RunReport, digests: Mapping[str, str], respell: Respell = str
) -> Iterator[str]:
    """`digests` are of `files_to_read`. `respell` is applied to texts before they are compared."""
    status = expect.status or "completed"
    error = report.error.message if report.error else ""
    if report.status != status:
        yield f"status: expected {status}, got {report.status}" + (f": {error}" if error else "")
        for question in report.questions:
            yield f"answers: there is none for {question.identity}, which asks {question.text!r}"
        for approval in report.approvals:
            yield (
                f"nobody is there to approve a call to {approval.tool} with {approval.arguments}; "
                "a case can list a tool in `approve` if it is one of the pack's own Python tools, "
                "and confined"
            )
        return  # all else would only repeat this
    if expect.error_contains not in error:
        yield f"error_contains: {expect.error_contains!r} is not in {error!r}"

    for step in expect.outputs:
        if step not in report.outputs:
            yield f"outputs.{step}: that step gave no output"
    if expect.result is not UNSET:
        yield from _compare("result", expect.result, report.result, respell)
    for step, expected in expect.outputs.items():
        if step in report.outputs:
            yield from _compare(f"outputs.{step}", expected, report.outputs[step], respell)

    written = {file.name: file.sha256 for file in report.files}
    for name, digest in expect.files.items():
        if name not in written:
            yield f"files.{name}: the run wrote no such file"
        elif digest.startswith(OF_CONTENT):
            if digest != digests.get(name):
                yield f"files.{name} differs: it has {digests.get(name) or 'no content to compare'}"
        elif digest not in (ANY_CONTENT, written[name]):
            yield f"files.{name} differs: its SHA-256 is {written[name]}"

    for text in expect.result_contains:
        if text not in shown(report.result):
            yield f"result_contains: {text!r} is not in the result"
    if expect.result_schema is not None:
        for problem in schema_errors(expect.result_schema, report.result):
            yield f"result_schema: {problem}"


def _compare(name: str, expected: Any, actual: Any, respell: Respell) -> Iterator[str]:
    expected_text = respell(shown(in_fixed_order(expected)))
    actual_text = respell(shown(in_fixed_order(actual)))
    if expected_text != actual_text:
        yield f"{name} differs:\n{text_diff(expected_text, actual_text, 'expected', 'actual')}"
    elif isinstance(expected, str) != isinstance(actual, str):
        yield f"{name}: expected {expected!r}, got {actual!r}"


def check_calls(
    expect: Expectations, called: set[str], *, calls: int, tokens: int
) -> Iterator[str]:
    for name in expect.tools_called:
        if name not in called:
            yield f"tools_called: {name} was never called"
    for name in sorted(called.intersection(expect.tools_not_called)):
        yield f"tools_not_called: {name} was called"
    for name, most, actual in (
        ("max_model_calls", expect.max_model_calls, calls),
        ("max_tokens", expect.max_tokens, tokens),
    ):
        if most is not None and actual > most:
            yield f"{name}: expected at most {most}, got {actual}"
