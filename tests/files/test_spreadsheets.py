import csv
import io
import random

import pytest

from mobpack_runtime.files.spreadsheets import without_formulas


@pytest.mark.parametrize(
    "text",
    [
        'a,b\r\n-1.5,"+3,000"\r\n-2e-3,-\r\n',
        "a;b\n-1,5;12%\n",
        'a,b\n"x = y, - one (1)\n- two (2)",me@example.com\n',
    ],
)
def test_numbers_and_prose_stay(text):
    assert without_formulas(text) == text


def test_no_cell_is_a_formula_whichever_separator_opens_it():
    chance = random.Random(1)
    parts = ["=1+1", "+SUM(A1)", "-cmd|x", "@F(1)", ",", ";", "\t", "\n", '"', " ", "a", "\r\n"]
    for _ in range(3000):
        written = io.StringIO()
        rows = [["".join(chance.choices(parts, k=3)) for _ in range(2)] for _ in range(2)]
        csv.writer(written, delimiter=chance.choice(",;\t")).writerows([["h", "i"], *rows])
        text = without_formulas(written.getvalue())
        for separator in ",;\t":
            for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator):
                assert not any(cell.startswith(tuple("=+-@")) for cell in row), text
