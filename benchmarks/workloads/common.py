"""What both sides of the orchestration benchmark share."""

import json
import resource
import sys
from pathlib import Path

ANSWER = "Checkout errors rose after the deploy; roll back, then compare the traces. " * 3
ANSWER = ANSWER[:200]


def report(cases):
    """Run the case that the command line names, and print what it cost."""
    case, size, folder = sys.argv[1:]
    seconds = cases[case](int(size), Path(folder) / "store.sqlite3")
    store = sum(
        file.stat().st_size for file in Path(folder).glob("store.sqlite3*") if file.is_file()
    )
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"seconds": seconds, "store": store / 1e6, "memory": memory}))
