"""Limits on an evaluation."""

MAX_CASES_BYTES = 256 << 20
MAX_TRIALS = 1_000_000  # cases, times repeats, times sides
CONCURRENT_TRIALS = 8
MAX_CONCURRENT_TRIALS = 200  # each run holds three files open
ERRORS_IN_A_ROW = 20  # on one side; after these no further case starts
MAX_QUOTED_CHARS = 2_000  # of a result or a problem in a report
MAX_PROBLEMS = 20  # of one trial
JUDGE_ATTEMPTS = 2
MAX_COMPARED_BYTES = 64 << 20  # of a written document or archive, unpacked; then any content passes
MAX_COMPARED_DEPTH = 3  # of archives inside archives
