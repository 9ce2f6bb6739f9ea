"""Files through the command line and the Python functions."""

import json
import os
import stat

import pytest

import mobpack as api
from mobpack.api.mobs import default_store_path
from mobpack.cli.run_files import param_texts
from mobpack.testing import run_case
from tests.cli.commands import background, mobpack, mobpack_json
from tests.documents.samples import docx, paragraph, pdf
from tests.files.teams import TEAM, write_team
from tests.outside_data import OUTSIDE_DATA
from tests.polling import wait_until

DOCUMENTS = OUTSIDE_DATA / "documents"


def stored_contents():
    folder = default_store_path().with_name("runs.sqlite3-files")
    return [path for path in folder.rglob("*") if path.is_file() and path.name != "home"]


def test_a_run_lists_its_files_and_they_come_out_and_are_removed(team, doc, model, tmp_path):
    done = mobpack("run", team, "--file", f"doc={doc}")
    [run] = mobpack_json("runs")
    assert "copy/page.html" in done.stderr
    assert f"mobpack files {run['run_id']} --output DIR" in done.stderr
    assert "text/html" in mobpack("files", run["run_id"]).stdout
    [content] = stored_contents()  # the input, its text and the output are equal
    assert stat.S_IMODE(content.stat().st_mode) == 0o600
    assert stat.S_IMODE(content.parent.stat().st_mode) == 0o700

    copy = tmp_path / "out/copy/page.html"
    fetch = ("files", run["run_id"], "--output", tmp_path / "out")
    mobpack(*fetch)
    mobpack(*fetch)
    assert copy.read_text() == "Secret clause"
    copy.write_text("my edits")
    assert "--overwrite" in mobpack(*fetch, status=2).stderr
    assert copy.read_text() == "my edits"
    mobpack("resume", run["run_id"], "--output", tmp_path / "out", "--overwrite")
    assert copy.read_text() == "Secret clause"

    mobpack("rm", run["run_id"])
    left = [path for path in default_store_path().parent.rglob("*") if path.is_file()]
    assert not [path for path in left if b"Secret clause" in path.read_bytes()]


def test_a_file_in_the_way_loses_neither_itself_nor_the_report(team, doc, model, tmp_path):
    (tmp_path / "out/copy").mkdir(parents=True)
    (tmp_path / "out/copy/page.html").write_text("mine")
    done = mobpack("run", team, "--file", f"doc={doc}", "-o", tmp_path / "out", "--json", status=2)
    report = json.loads(done.stdout)
    assert report["status"] == "completed"
    assert f"mobpack files {report['run_id']}" in done.stderr
    assert (tmp_path / "out/copy/page.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "--file doc=PATH"),
        (["--param", "doc={doc}"], "takes a file itself"),
        (["--file", "{doc}"], "takes NAME=PATH"),
        (["--file", "doc=nowhere.txt"], "cannot read nowhere.txt"),
        (["--file", "doc=."], "is a folder"),
        (["--file", "dco={doc}"], "its file inputs are doc, extras"),
        (["--file", "doc={doc}", "--output", "{doc}/below"], "is not a folder"),
        pytest.param(
            ["--file", "doc={pdf}/grayscale-image.pdf"],
            "grayscale-image.pdf holds only pictures",
            marks=pytest.mark.outside_data,
        ),
        pytest.param(
            ["--file", "doc={pdf}/libreoffice-writer-password.pdf"],
            "password.pdf is encrypted",
            marks=pytest.mark.outside_data,
        ),
    ],
)
def test_bad_input_is_refused_before_anything_is_paid_for(team, doc, model, words, said):
    words = [word.format(doc=doc, pdf=DOCUMENTS / "pdf") for word in words]
    assert said in mobpack("run", team, *words, status=2).stderr
    assert (model.requests, api.runs(), stored_contents()) == ([], [], [])


def test_a_param_file_gives_its_text(tmp_path, doc, model):
    team = write_team(
        tmp_path / "t", TEAM.replace("save {{ files.doc.text }}", "{{ params.note }}")
    )
    (tmp_path / "note.txt").write_bytes("Grüße\r\n1".encode("utf-16"))
    given = ("--file", f"doc={doc}", "--param-file", f"note={tmp_path / 'note.txt'}")
    assert mobpack_json("run", team, *given)["result"] == "Grüße\n1"


def test_what_a_killed_process_was_reading_is_cleaned_up(team, doc, model, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with background("run", team, "--file", f"doc={pipe}") as running, pipe.open("wb") as sending:
        sending.write(bytes(3 << 20))
        wait_until(lambda: any(path.stat().st_size for path in stored_contents()))
        mobpack("prune")
        assert stored_contents()
        running.kill()
    mobpack("prune")
    assert stored_contents() == []


def test_a_stored_run_needs_no_original(team, doc, model, tmp_path):
    run_id = mobpack_json("run", team, "--file", f"doc={doc}", "--detach")["run_id"]
    doc.unlink()
    mobpack("resume", run_id, "--output", tmp_path / "out")
    assert (tmp_path / "out/copy/page.html").read_text() == "Secret clause"


def test_a_recorded_case_keeps_its_input_and_checks_its_output(team, doc, model):
    case = team / "tests/case.json"
    mobpack("run", team, "--file", f"doc={doc}", "--record", case)
    asked = len(model.requests)
    mobpack("run", team, "--file", f"doc={doc}", "--replay", case)
    doc.unlink()
    mobpack("test", team)
    assert len(model.requests) == asked

    written = json.loads(case.read_text())
    written["expect"]["files"] = {"copy/page.html": "0" * 64, "other.md": ""}
    case.write_text(json.dumps(written))
    failed = mobpack("test", team, status=1).stdout
    assert "files.copy/page.html differs" in failed
    assert "files.other.md: the run wrote no such file" in failed
    case.write_text(json.dumps(written | {"files": {"doc": ["../mobpack.toml"]}}))
    with pytest.raises(api.InputError, match="outside the case's folder"):
        run_case(team, case)


@pytest.mark.outside_data
def test_python_takes_a_path_and_writes_a_folder(team, model, tmp_path):
    report = api.run(team, files={"doc": DOCUMENTS / "docx/tables.docx"}, output=tmp_path / "out")
    assert api.files(report.run_id) == report.files
    content = api.read_file(report.run_id, "copy/page.html")
    assert b"Top left" in content
    assert (tmp_path / "out/copy/page.html").read_bytes() == content
    with pytest.raises(api.InputError, match="exists") as refusal:
        api.run(team, files={"doc": api.NewFile.of("a.txt", "other")}, output=tmp_path / "out")
    assert api.read_file(refusal.value.facts["run_id"], "copy/page.html") == b"other"


async def test_an_open_mob_takes_a_path(team, doc, model):
    async with api.open_mob(team) as mob:
        report = await mob.run(files={"doc": str(doc)})
        assert await api.read_file_async(report.run_id, "copy/page.html") == b"Secret clause"
    await api.mob_destroy_async("crew")
    assert stored_contents() == []


def test_a_param_file_that_is_a_document_gives_its_words_and_an_empty_one_is_refused(tmp_path):
    def given(name, content):
        (tmp_path / name).write_bytes(content)
        return param_texts([f"note={tmp_path / name}"])["note"]

    assert given("a.pdf", pdf("Rent is due")) == "Rent is due\n\n"
    assert given("a.docx", docx(paragraph("Rent is due"))) == "Rent is due\n\n"
    assert given("a.html", b"<p>As written</p>") == "<p>As written</p>"
    with pytest.raises(api.InputError, match=r"empty\.txt holds no text"):
        given("empty.txt", b"\r\n")
