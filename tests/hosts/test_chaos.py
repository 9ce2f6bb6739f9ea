import subprocess
import sys

import pytest

from tests.cli.test_crashes import check_nothing_was_lost_or_repeated
from tests.outside_data import ROOT

# Whatever the script leaves running ends with its namespaces.
APART = ["unshare", "--map-root-user", "--mount", "--net", "--pid", "--kill-child", "--mount-proc"]


@pytest.mark.parametrize(
    "rounds", [3, pytest.param(50, marks=[pytest.mark.soak, pytest.mark.timeout(1800)])]
)
def test_kills_and_cut_links_lose_nothing_and_repeat_no_tool_call(tmp_path, rounds):
    command = [*APART, sys.executable, "-m", "tests.hosts.chaos", tmp_path, str(rounds)]
    subprocess.run(command, cwd=ROOT, check=True)
    check_nothing_was_lost_or_repeated(tmp_path)
