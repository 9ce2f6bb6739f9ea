"""Files of cases, as programs and spreadsheets save them."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mobpack.evals.cells import params_in_cells
from mobpack.evals.reading import parse_cases
from mobpack_runtime.errors import InputError
from tests.evals.fuzz import SEEDS, TEAM, check

ROWS = [["Grüße, 1; 2", "Österreich", "Grüße"], ['a "b"\nc', "", "a\nc"]]


def saved(rows, delimiter=",", encoding="utf-8", above=""):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return (above + text.getvalue()).encode(encoding)


def read(data, name="cases.csv"):
    return [placed.case for placed in parse_cases(name, data, [TEAM])]


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"encoding": "utf-8-sig", "delimiter": ";", "above": "sep=;\r\n"},
        {"encoding": "utf-16", "delimiter": "\t"},
        {"encoding": "cp1252", "above": "Cases for March,,\r\n,,\r\n"},
    ],
)
def test_each_way_of_saving_a_sheet_gives_the_same_cases(form):
    header = [" Prompt", "country", "Result contains", "Notes", ""]
    first, second = read(saved([header, ROWS[0], [""] * 5, [*ROWS[1], "any"]], **form))
    assert first.params == {"prompt": "Grüße, 1; 2", "Country": "Österreich"}
    assert (second.params, second.expect.result_contains) == ({"prompt": 'a "b"\nc'}, ["a", "c"])


def test_json_lines_take_a_rubric_in_either_place_and_one_file_without_a_list():
    lines = '\ufeff{"rubric": "A\u2028"}\r\n\r\n{"files": {"d": "x"}, "expect": {"rubric": "B"}}'
    first, second = read(lines.encode(), "cases.jsonl")
    assert (first.whole_rubric, second.whole_rubric, second.file_lists) == ("A", "B", {"d": ["x"]})


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"prompt,expected\na,b", "line 1: no column 'expected' is known"),
        (b"prompt,Prompt\na,b", "line 1: the column 'Prompt' is there twice"),
        (b"prompt,result\na,b\nc,d,e", "line 3: cell 3 has no heading"),
        (b'prompt,result\na,"b\nc,d', 'line 2: a cell that starts with "'),
        (b"prompt,max_tokens\na,5.000", "line 2: max_tokens is '5.000'; write it with digits"),
        (b"id,prompt\n1,a\n1,b", "line 3: line 2 has the id '1' too"),
        (b"a,b\nc,d", "no row names the columns"),
        (b"prompt\n", "has no cases"),
        (b"PK\x03\x04", "save it as CSV"),
        (b'{}\n{"expect": {"contains": []}}', "line 2: Object contains unknown field `contains`"),
        (b'{"expect": {"result_schema": {"type": 1}}}', "line 1: result_schema is not a valid"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(data, problem):
    with pytest.raises(InputError, match=r"^cases\.csv") as raised:
        read(data)
    assert problem in str(raised.value)


def test_a_point_is_not_guessed_at_in_a_sheet_with_semicolons():
    (commas,) = parse_cases("a.csv", b"prompt,Country\n1.234,1.234", [TEAM])
    assert params_in_cells(TEAM, commas) == {"prompt": "1.234", "Country": 1.234}
    (semicolons,) = parse_cases("a.csv", b"prompt;Country\n1.234;1.234", [TEAM])
    with pytest.raises(InputError, match=r"Country is 1\.234, whose point may group thousands"):
        params_in_cells(TEAM, semicolons)


CELL = st.text('ab ,;\t"\né|').map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(CELL, CELL), min_size=1), st.sampled_from(",;\t"))
def test_cells_come_back_as_they_were_written(rows, delimiter):
    cases = read(saved([("prompt", "result"), *rows], delimiter))
    assert [(case.params["prompt"], case.expect.result) for case in cases] == rows


@given(st.sampled_from(SEEDS), st.integers(0, 99), st.integers(0, 9), st.binary(max_size=4))
def test_a_damaged_file_is_read_or_refused(seed, at, cut, junk):
    check(seed[:at] + junk + seed[at + cut :])


def test_a_column_of_files_lists_those_that_the_run_must_write():
    (case,) = read(b'prompt,files,expect.files.c.txt\na,"a.xlsx\nb.txt",abc')
    assert case.expect.files == {"a.xlsx": "", "b.txt": "", "c.txt": "abc"}
    with pytest.raises(InputError, match=r"files, .*answers\.STEP"):
        read(b"prompt,expected\na,b")
