import subprocess
import sys

import pytest

from tests.fuzzing.targets import TARGETS
from tests.outside_data import ROOT

SECONDS_FOR_ALL = 180  # a new target takes its share, so that `make soak` grows no longer


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_passes_on_its_seeds_whole_and_cut_short(name):
    check, seeds = TARGETS[name].prepare()
    assert seeds
    for seed in seeds:
        for length in len(seed), len(seed) // 2, 0:
            check(seed[:length])


@pytest.mark.soak
@pytest.mark.parametrize("name", TARGETS)
def test_atheris_finds_nothing(name, tmp_path):
    share = f"-max_total_time={SECONDS_FOR_ALL // len(TARGETS)}"
    command = [sys.executable, "-m", "tests.fuzzing", name, tmp_path, share]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    assert "DONE" in done.stderr
