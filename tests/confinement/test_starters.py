"""The project's own teams run confined, with no grant but `python`."""

import pytest

import mobpack
from mobpack.confinement.linux.plan import PLAN_VARIABLE
from mobpack.tools.python.processes import Child
from tests.tools.python import test_example


@pytest.fixture
def launches(monkeypatch):
    seen = []
    start = Child.start

    async def watched(launch, *rest):
        seen.append(launch)
        return await start(launch, *rest)

    monkeypatch.setattr(Child, "start", watched)
    return seen


def review_a_document(folder):
    mobpack.init(folder / "team", "document-review")
    (doc := folder / "lease.md").write_text("# Rent\n\nIt is due monthly.\n\n# Pets\n\nNone.\n")
    report = mobpack.run(
        folder / "team",
        files={"doc": doc},
        model="rehearsal",
        allow=["python"],
        ask=lambda _: "all",
    )
    assert report.status == "completed", report.error
    assert sorted(file.name for file in report.files if file.size) == ["findings.csv", "report.md"]


def test_document_review(tmp_path, launches):
    review_a_document(tmp_path)
    assert {PLAN_VARIABLE in launch.variables for launch in launches} == {True}


def test_support_desk(monkeypatch, launches):
    test_example.test_the_support_desk_searches_calls_a_tool_and_waits_for_an_approval(monkeypatch)
    assert {PLAN_VARIABLE in launch.variables for launch in launches} == {True}
