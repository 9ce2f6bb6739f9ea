"""Coverage-guided fuzzing: `python -m tests.fuzzing TARGET CORPUS [libFuzzer's flags]`."""

import sys
from pathlib import Path

import atheris

from tests.fuzzing.targets import TARGETS

name, corpus, *flags = sys.argv[1:]
with atheris.instrument_imports(include=TARGETS[name].guided_by):
    check, seeds = TARGETS[name].prepare()
    for number, seed in enumerate(seeds):
        check(seed)  # which imports what is loaded late
        Path(corpus, f"seed-{number}").write_bytes(seed)
limits = ["-seed=1", "-timeout=10", "-rss_limit_mb=700", f"-artifact_prefix={corpus}/"]
atheris.Setup([sys.argv[0], corpus, *limits, *flags], check)
atheris.Fuzz()
