"""What a recording leaves out of the environment's variables, and who may read it."""

import json
import stat
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mobpack
from mobpack.testing import RecordingModel, ScriptedModel, reply, run_case, save_case, tool_call
from mobpack.testing.secrets import secrets_in
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.offline.recording import without_secrets
from mobpack_runtime.store.memory import MemoryStore
from tests.cli.commands import write_team

SHAPES = {
    "url": "postgres://app:{}@db.example:5432/shop?user=a@b",
    "no user": "redis://:{}@cache.example/0",
    "second url": "amqp://one.example,amqp://app:{}@two.example",
    "query": "jdbc:postgresql://db.example/shop?user=app&password={}&ssl=true",
    "odbc": "Server=db.example;Uid=app;Pwd={};Encrypt=yes",
    "odbc braces": "Server=db.example;PWD={{{}}};",
    "libpq": "host=db.example password={} dbname=shop",
    "libpq quotes": "host=db.example password = '{}' dbname=shop",
    "go": "app:{}@tcp(db.example:3306)/shop",
    "oracle": "jdbc:oracle:thin:app/{}@db.example:1521/shop",
    "json": '{{"host": "db.example", "password": "{}"}}',
}
LONG = "Zq8" * 9


def record(tmp_path, quoted):
    """A case in which a tool gives `quoted`, and the model repeats it. It must replay."""
    team = write_team(tmp_path / "team")

    async def look(arguments, context):
        return quoted

    tools = [Tool("look", "Look.", {"type": "object"}, look)]
    recorder = RecordingModel(ScriptedModel(writer=[reply(tool_call("look")), quoted, "done"]))
    report = mobpack.run(team, "go", model=recorder, tools=tools, storage=MemoryStore())
    assert report.outputs["first"] == quoted
    case = tmp_path / "case.json"
    save_case(case, recorder.recording, report, None, {"prompt": "go"})
    run_case(team, case, tools=tools).assert_passed()
    return case


@pytest.mark.parametrize("password", ["zq", "Zq8-pässword-of-length"], ids=["short", "long"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_password_inside_any_variable_is_taken_out(tmp_path, monkeypatch, shape, password):
    value = SHAPES[shape].format(password)
    monkeypatch.setenv("ANYTHING", value)
    saved = record(tmp_path, f"{value} or {json.dumps(value)}").read_text()
    assert "zq" not in saved.lower()
    assert ".example" in saved


@pytest.mark.parametrize(
    ("name", "value", "quoted"),
    [
        ("DATABASE_URL", "postgres://app:Zq8%40x%2Fy@db/shop", "login with Zq8@x/y failed"),
        ("DATABASE_URL", "postgres://app:x@Zq8y@db/shop", "x@Zq8y"),
        ("DATABASE_URL", "postgres://app:x/y#Zq8@db/shop", "x/y#Zq8"),
        ("DATABASE", "Server=db;Password=two Zq8 words;", "two Zq8 words"),
        ("REMOTE", f"https://{LONG}@git.example/shop", LONG),
        ("FEED", f"https://feed.example/?api_key={LONG}&page=2", LONG),
        ("STORAGE", f"AccountName=shop;AccountKey={LONG}==;", f"{LONG}=="),
        ("CHAT_WEBHOOK_URL", f"https://chat.example/{LONG}", f"https://chat.example/{LONG}"),
        ("PGPASSWORD", "Zq8Zq8", "Zq8Zq8"),
    ],
    ids=range(9),
)
def test_a_credential_is_taken_out_where_it_stands_alone(
    tmp_path, monkeypatch, name, value, quoted
):
    monkeypatch.setenv(name, value)
    assert "Zq8" not in record(tmp_path, quoted).read_text()


def test_ordinary_words_and_addresses_stay(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://postgres:text@db/shop")
    monkeypatch.setenv("PROFILE", "http://site.example:8080/@ana?sort_key=name")
    text = "postgres text http://site.example:8080/@ana?sort_key=name"
    assert json.loads(record(tmp_path, text).read_text())["expect"]["outputs"]["first"] == text


def test_only_its_owner_reads_a_case(tmp_path):
    case = record(tmp_path, "hello")
    assert stat.S_IMODE(case.stat().st_mode) == 0o600
    case.chmod(0o644)
    assert stat.S_IMODE(record(tmp_path, "again").stat().st_mode) == 0o600


@given(st.text(min_size=1))
def test_any_password_that_a_url_encodes_is_found(password):
    encoded = quote(password, safe="")
    url = f"mysql://app:{encoded}@db/shop"
    assert f":{encoded}@" not in without_secrets(url, secrets_in({"URL": url}))
