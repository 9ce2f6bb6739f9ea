"""What a case expects of the files that a run writes."""

import io
import zipfile
from datetime import datetime

from click.testing import CliRunner
from openpyxl import Workbook

from mobpack.cli import main
from mobpack.testing import run_case

TEAM = """
[mobpack]
name = "sheets"
version = "1"
[profiles.clerk]
model = "openai/test"
instructions = "Count."
[tools.write]
function = "tools/write.py:write"
[flows.main.steps.write]
tool = "write"
"""
TOOL = """
from pathlib import Path

def write() -> str:
    "Write them."
    for name, data in {files!r}.items():
        Path("out", name).write_bytes(data)
    return "Written."
"""


def files(cell, year):
    book = Workbook()
    book.active.append([cell])
    book.properties.created = datetime(year, 1, 1)
    sheet = io.BytesIO()
    book.save(sheet)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr(zipfile.ZipInfo("in.xlsx", (year, 1, 1, 0, 0, 0)), sheet.getvalue())
    return {"a.xlsx": sheet.getvalue(), "b.zip": archive.getvalue(), "c.txt": cell.encode()}


def test_a_new_case_ignores_when_a_file_was_written_but_not_what_it_holds(tmp_path):
    (tmp_path / "mobpack.toml").write_text(TEAM)
    (tmp_path / "tools").mkdir()
    tool = tmp_path / "tools" / "write.py"
    case = tmp_path / "tests" / "case.json"
    tool.write_text(TOOL.format(files=files("one", 2020)))
    words = ["run", tmp_path, "-m", "rehearsal", "--allow", "python", "--record", case]
    done = CliRunner().invoke(main, [*map(str, words), "-o", str(tmp_path / "out")])
    assert done.exit_code == 0, done.output
    tool.write_text(TOOL.format(files=files("one", 2021)))
    run_case(tmp_path, case, allow=["python"]).assert_passed()
    tool.write_text(TOOL.format(files=files("two", 2020)))
    failures = run_case(tmp_path, case, allow=["python"]).failures
    assert [text.split()[0] for text in failures] == ["files.a.xlsx", "files.b.zip", "files.c.txt"]
