"""Prints the table of all features; or give `targets`, or the names of some benchmarks."""

import subprocess
import sys

TARGETS = [
    "packing",
    "orchestration",
    "streaming",
    "browser",
    "first_site",
    "pack_tools",
    "tool_files",
    "search",
    "ranking",
    "files",
    "gateway",
    "guests",
    "hosts",
    "local_model",
    "eval",
]

for asked in sys.argv[1:] or ["features"]:
    for name in TARGETS if asked == "targets" else [asked]:
        print(f"\n## {name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
