import re
import subprocess
import sys

from e2e.pyodide_node import run_pytest
from tests.outside_data import ROOT


def test_every_scenario_passes_on_pyodide_too():
    collect = [sys.executable, "-m", "pytest", "--collect-only", "-q", "tests/scenarios"]
    listing = subprocess.run(collect, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    outcome = run_pytest("tests/scenarios")
    assert outcome.status == 0, outcome.output
    assert outcome.passed == int(re.search(r"(\d+) tests collected", listing)[1])


def test_formats_and_patterns_are_judged_the_same_on_pyodide():
    outcome = run_pytest("tests/team/test_format_values.py", "tests/team/test_patterns.py")
    assert outcome.status == 0 and outcome.passed, outcome.output
