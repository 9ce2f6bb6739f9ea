"""What `rm`, `prune` and `mob destroy` print."""

from mobpack.cli.output import note, print_json, say, size_text
from mobpack_runtime.runs.removal import Removed


def show_removed(removed: Removed, as_json: bool, mob: str | None = None) -> None:
    if as_json:
        print_json(removed)
    else:
        count = len(removed.run_ids)
        runs = "1 run" if count == 1 else f"{count:,} runs"
        line = f"Destroyed mob {mob}, with {runs}." if mob else f"Removed {runs}."
        if removed.freed_bytes:
            line += f" Freed {size_text(removed.freed_bytes)} of packs and caches."
        say(line)
    for reason in removed.kept:
        note(f"Kept: {reason}")
