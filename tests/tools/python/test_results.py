"""What tools return, beyond what JSON holds."""

import datetime
import json
from base64 import b64decode, b64encode

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, TypeAdapter

import mobpack
from mobpack_runtime.providers.scripted import tool_call
from mobpack_runtime.tools.python.serving.arguments import typed
from mobpack_runtime.tools.python.serving.results import Result
from tests.model_server import Answer, ModelServer, error
from tests.tools.python.helpers import results, team, wheel
from tests.tools.python.test_run_files import CODE, GRANTS

PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
DAY = pd.Timestamp("2030-01-02")
SALES = pd.DataFrame({"city": ["Köln", "Köln", "Wien"], "id": [2**60 + 1, 2, 3], "sum": 0.1})


def as_json(value, folder=None):
    return json.loads(Result(folder, "f").as_json(value), parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (SALES[:1], [{"city": "Köln", "id": 2**60 + 1, "sum": 0.1}]),
        (SALES[["id"]][2:], [{"index": 2, "id": 3}]),
        (SALES.groupby("city").count()[1:], [{"city": "Wien", "id": 1, "sum": 1}]),
        (SALES[:0], {"columns": ["city", "id", "sum"], "data": []}),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {"columns": ["a", "a"], "data": [[1, 2]]}),
        (
            pd.DataFrame(
                {"a": [np.nan], "b": [pd.NaT], "c": [DAY], "d": [DAY - DAY], "e": -np.inf}
            ),
            [{"a": None, "b": None, "c": "2030-01-02T00:00:00", "d": "PT0S", "e": "-Infinity"}],
        ),
        (SALES["city"].value_counts(), {"Köln": 2, "Wien": 1}),
        (
            pd.Series([1, None], [DAY, DAY.replace(day=3)], "Int64"),
            {"2030-01-02T00:00:00": 1, "2030-01-03T00:00:00": None},
        ),
        (pd.Series([1, 2], ["a", "a"]), {"index": ["a", "a"], "data": [1, 2]}),
        (SALES[2:].groupby(["city", "id"]).size(), {"index": [["Wien", 3]], "data": [1]}),
        (np.array(["2030-01-02"], "M8[ns]"), ["2030-01-02T00:00:00"]),
    ],
)
def test_a_table_keeps_its_labels_and_values(value, expected):
    assert as_json(value) == expected


@given(st.timedeltas(datetime.timedelta(days=-99_999), datetime.timedelta(days=99_999)))
def test_a_duration_is_read_back_alike_by_us_and_by_pydantic(span):
    text = as_json(span)
    assert typed(text, type(span)) == TypeAdapter(type(span)).validate_python(text) == span


def test_bytes_within_a_model_become_a_file(tmp_path):
    class Chart(BaseModel):
        picture: bytes

    kept = as_json(Chart(picture=PNG), tmp_path)["picture"]
    assert kept["file"].endswith(".png")
    assert (tmp_path / kept["file"]).read_bytes() == PNG


def draw(tmp_path, monkeypatch, *answers):
    calls = [("f", {"code": f"{{'chart': {PNG!r}}}"}), ("f", {"code": "b'\\0\\1'"})]
    with ModelServer([Answer(calls=calls), *answers]) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        report = mobpack.run(team(tmp_path, CODE), "go", allow=["python"])
    assert report.status == "completed", report.error
    return report, server.requests[-1]["messages"]


def test_bytes_are_a_file_of_the_run_and_the_model_sees_an_image(tmp_path, monkeypatch):
    report, (*_, chart, raw, shown) = draw(tmp_path, monkeypatch, "done")
    files = {file.media_type: file for file in report.files}
    picture = files.pop("image/png")
    (other,) = files.values()
    assert json.loads(chart["content"])["chart"] == {
        "file": f"out/{picture.name}",
        "size": len(PNG),
    }
    assert json.loads(raw["content"]) == {"file": f"out/{other.name}", "size": 2}
    _, image = shown["content"]
    assert image["image_url"]["url"] == f"data:image/png;base64,{b64encode(PNG).decode()}"


def test_a_model_that_takes_no_image_goes_on_without_it(tmp_path, monkeypatch):
    further = Answer(calls=[("f", {"code": "1"})])
    _, messages = draw(tmp_path, monkeypatch, error(400, "no images"), further, "done")
    assert "image_url" not in str(messages)
    assert "refused the image" in str(messages)


@pytest.mark.parametrize("grant", GRANTS)
def test_a_packed_script_has_the_tool_s_own_environment(tmp_path, index, grant):
    index.files |= wheel("plain", "1.0")
    script = "import importlib.util, kit, plain\n"
    script += "print(plain.VERSION, importlib.util.find_spec('msgspec'), 'é')"
    files = {"scripts/job.py": script}
    folder = team(tmp_path, CODE, files=files, dependencies=["plain"], include=["scripts/"])
    calls = [
        tool_call("f", code=f"subprocess.check_output([{python}, 'scripts/job.py'], text=True)")
        for python in ("sys.executable", "'python'")
    ]
    assert results(folder, *calls, allow=[grant]) == ["1.0 None é\n"] * 2
