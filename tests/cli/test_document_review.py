"""The starter `document-review`, on real files and by each way of running it."""

import csv
import io
import json
import re
import runpy
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mobpack as api
from mobpack.packs.starters import _STARTERS_FOLDER
from mobpack_runtime.documents import extract
from tests.cli.commands import background, mobpack, mobpack_json
from tests.model_server import Answer, ModelServer, last_text
from tests.outside_data import OUTSIDE_DATA
from tests.polling import wait_until
from tests.server.support import Served

DOCUMENTS = OUTSIDE_DATA / "documents"
PAPER = DOCUMENTS / "pdf/pdflatex-outline.pdf"
FOCUS = "Risques <b>légaux</b>"
MODEL = "openai/test"
NAMES = ("findings.csv", "report.md")
split = runpy.run_path(_STARTERS_FOLDER / "document-review/tools/sections.py")["split"]


def number_in(body):
    return int(re.search(r'number="(\d+)"', last_text(body))[1])


def reviewing(body):
    finding = {
        "quote": "Hello, here is some text" if number_in(body) == 2 else "invented",
        "problem": '=HYPERLINK("x");@A1\n![a](b)',
        "suggestion": "- é",
        "severity": "high",
    }
    findings = [finding] if number_in(body) in (2, 3) else []
    return {"summary": f"Résumé {number_in(body)}", "findings": findings}


@contextmanager
def model_server(monkeypatch, script=reviewing):
    with ModelServer(script) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def team(tmp_path):
    api.init(tmp_path / "team", "document-review")
    return tmp_path / "team"


def files_of(run_id, folder):
    mobpack("files", run_id, "--output", folder)
    return {name: (folder / name).read_bytes() for name in NAMES}


@pytest.mark.outside_data
def test_python_the_server_and_a_killed_command_give_the_same_files(team, tmp_path, monkeypatch):
    with model_server(monkeypatch):
        report = api.run(
            team, files={"doc": PAPER}, model=MODEL, allow=["python"], ask=lambda _: FOCUS
        )
        expected = files_of(report.run_id, tmp_path / "python")
        with Served(team, "--allow", "python", "--model", MODEL, "--drain", "0") as server:
            upload = server.http.post(f"/v1/uploads?name={PAPER.name}", content=PAPER.read_bytes())
            doc = {"upload_id": upload.json()["upload_id"]}
            run_id = server.rpc("run/start", files={"doc": doc})["run_id"]
            (question,) = wait_until(lambda: server.rpc("run/get", run_id=run_id)["questions"])
            server.rpc(
                "run/answer", run_id=run_id, question_id=question["question_id"], value=FOCUS
            )
            assert server.rpc("run/wait", run_id=run_id)["status"] == "completed"
            served = {n: server.http.get(f"/v1/runs/{run_id}/files/{n}").content for n in NAMES}
    assert served == expected

    def stalling(body):
        return reviewing(body) if number_in(body) <= 2 else Answer(hang=True)

    given = ("--allow", "python", "--model", MODEL, "--file", f"doc={PAPER}")
    with model_server(monkeypatch, stalling) as first:
        parked = mobpack_json("run", team, *given, status=4)
        answer = f"{parked['questions'][0]['question_id']}={FOCUS}"
        with background("resume", parked["run_id"], "--allow", "python", "--answer", answer) as cli:
            wait_until(lambda: len(first.requests) == 10)
            cli.kill()
    with model_server(monkeypatch) as second:
        mobpack("resume", parked["run_id"], "--allow", "python")
    assert sorted(map(number_in, second.requests)) == [*range(3, 11)]
    assert files_of(parked["run_id"], tmp_path / "killed") == expected

    assert expected["findings.csv"].startswith(b"\xef\xbb\xbfSection,")
    _, *rows = csv.reader(io.StringIO(expected["findings.csv"].decode("utf-8-sig")))
    problem = "'=HYPERLINK(\"x\");'@A1 ![a](b)"
    assert rows[1] == [
        "2",
        "1 Foo",
        "high",
        "Hello, here is some text",
        problem,
        "'- é",
        "Résumé 2",
    ]
    assert "not in the section" in rows[2][3]
    assert [row[1] for row in rows[::9]] == ["Contents", "9 Baz"]
    assert r"Risques \<b\>légaux\</b\>" in expected["report.md"].decode()
    assert r"!\[a\](b)" in expected["report.md"].decode()


@pytest.mark.outside_data
def test_it_is_clean_and_rehearses_on_a_word_file(team):
    assert api.validate(team).diagnostics == []
    doc = DOCUMENTS / "docx/tables.docx"
    report = api.run(
        team, files={"doc": doc}, model="rehearsal", allow=["python"], ask=lambda _: "all"
    )
    assert tuple(file.name for file in report.files) == NAMES
    assert "Bottom right" in json.dumps(report.outputs["sections"])


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        (
            "Lease\n\n# Terms\n\n## Rent\n\n1 Due\nMonthly.\n\n## End\n\nNever.",
            ["Lease", "Rent", "End"],
        ),
        ("1. Rent\nDue on\n15 March Street\n1.1 Late\n2. End\nNever.", ["1. Rent", "2. End"]),
        ("§ 1 Miete\nJa.\nArticle 2\nOui.\n1. Then stop.", ["§ 1 Miete", "Article 2"]),
        ("RENT\nMonthly.\nEND\nNever.", ["RENT", "END"]),
        ("# A\n" + "Some words. " * 600 + "\n# B\nb", ["A (1 of 2)", "A (2 of 2)", "B"]),
    ],
    ids=["marked", "numbered", "named", "capitals", "long"],
)
def test_sections_start_at_the_document_s_own_headings(text, titles):
    assert [section["title"] for section in split(text)] == titles


def check_whole(text):
    pieces = [section["text"] for section in split(text)]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(0 < len(piece) <= 6_000 for piece in pieces)


@given(st.lists(st.sampled_from(["# A", "1 B", "2. C 3", "D", "\n", "\n", "\x0c", "é" * 4_000])))
def test_no_text_is_lost(parts):
    check_whole("".join(parts))


@pytest.mark.parametrize(
    "name", ["pdf/habibi.pdf", "pdf/libreoffice-form.pdf", "docx/comments.docx"]
)
@pytest.mark.outside_data
def test_no_text_of_a_real_file_is_lost(name):
    with (DOCUMENTS / name).open("rb") as file:
        check_whole(extract(name, file, max_chars=1_000_000).text)
