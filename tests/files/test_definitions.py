"""What `validate`, `build` and each model API make of files."""

from base64 import b64encode

import msgspec
import pytest

import mobpack
from mobpack_runtime.messages import File, Message
from mobpack_runtime.providers import anthropic, chat, gemini, responses
from mobpack_runtime.providers.codec import Target
from mobpack_runtime.providers.model import ModelRequest
from tests.files.teams import TEAM, write_team

MESSAGE = 'message = "save {{ files.doc.text }}"'
PDF = b"%PDF-1.7 a pack's own"
ASSET = 'message = [{ type = "file", path = "forms/a.pdf" }]'


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("files.doc.text", "files.docs.text", "no file input 'docs'; did you mean 'doc'"),
        ("files.doc.text", "files.doc", "write 'files.doc.text'"),
        ("files.doc.text", "files.doc.txet", "did you mean 'text'"),
        ("files.doc.text", "files.extras.text", "write 'files.extras.0.text'"),
        (MESSAGE, 'for_each = "files.doc"\nmessage = "x"', "is not a list"),
        (MESSAGE, 'for_each = "files.extras"\nmessage = "{{ item }}"', "write 'item.text'"),
        (MESSAGE, 'message = [{ type = "file" }]', "path: is missing"),
        (MESSAGE, ASSET, "there is no file 'forms/a.pdf'"),
        (MESSAGE, 'message = [{ type = "file", path = "out/a.csv" }]', "takes a PDF"),
        (MESSAGE, 'message = [{ type = "file", path = "{{ steps.x }}" }]', "no step 'x'"),
        ('note = { type = "string" }', 'note.properties.a.format = "file"', "an input of its own"),
        ('doc = { type = "string"', 'doc = { type = "array"', 'must be "string"'),
    ],
)
def test_a_mistake_is_named_with_its_remedy(tmp_path, old, new, said):
    checked = mobpack.validate(write_team(tmp_path / "t", TEAM.replace(old, new)))
    assert not checked.valid
    [problem] = map(str, checked.diagnostics)
    assert said in problem
    assert "mobpack.toml" in problem


def test_a_pack_s_own_in_or_out_is_pointed_out(tmp_path):
    team = write_team(
        tmp_path / "t", TEAM.replace('version = "1"', 'version = "1"\ninclude = ["out/"]')
    )
    (team / "out").mkdir()
    (team / "out/old.txt").write_text("x")
    assert [found.code for found in mobpack.validate(team).diagnostics] == ["reserved_folder"]
    assert any("out/old.txt" in line for line in mobpack.build(team, tmp_path / "p").warnings)


def test_meerkat_s_format_refuses_each_by_name(tmp_path):
    block = 'message = [{ type = "file", path = "{{ params.doc }}" }]'
    with pytest.raises(mobpack.InputError) as refusal:
        team = write_team(tmp_path / "t", TEAM.replace(MESSAGE, block))
        mobpack.build(team, tmp_path / "p", format="meerkat")
    for name in ("input_schema.properties.doc", "worker.tools.files", "no file block"):
        assert name in str(refusal.value)


def test_a_pack_s_pdf_reaches_the_api_or_is_refused_by_name(tmp_path, doc, model, monkeypatch):
    team = write_team(tmp_path / "t", TEAM.replace(MESSAGE, ASSET))
    (team / "forms").mkdir()
    (team / "forms/a.pdf").write_bytes(PDF)
    model.script = ["Seen."]
    assert mobpack.run(team, files={"doc": doc}).result == "Seen."
    assert b64encode(PDF).decode() in str(model.requests[-1])
    monkeypatch.setenv("OLLAMA_HOST", model.env["OPENAI_BASE_URL"])
    report = mobpack.run(team, files={"doc": doc}, model="ollama/test")
    assert "ollama takes no PDF, so it cannot be shown a.pdf" in report.error.message
    assert len(model.requests) == 1


URL = "data:application/pdf;base64,AAAA"
SOURCE = {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}


@pytest.mark.parametrize(
    ("codec", "part"),
    [
        (chat, {"type": "file", "file": {"filename": "a.pdf", "file_data": URL}}),
        (responses, {"type": "input_file", "filename": "a.pdf", "file_data": URL}),
        (anthropic, {"type": "document", "source": SOURCE, "title": "a.pdf"}),
        (gemini, {"inlineData": {"mimeType": "application/pdf", "data": "AAAA"}}),
    ],
)
def test_each_api_gets_a_pdf_in_its_own_shape(codec, part):
    message = Message("user", (File("application/pdf", "AAAA", name="a.pdf"),))
    request = ModelRequest(model="m", messages=[message])
    body = codec.encode(request, Target("p", "m", "http://localhost")).body
    assert msgspec.json.encode(part).removesuffix(b"}") in msgspec.json.encode(body)
