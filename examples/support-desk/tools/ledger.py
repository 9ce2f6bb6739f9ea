"""The sample ledger. A real desk would ask its billing system."""

import csv
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Charge:
    charge: str
    invoice: str
    date: str
    cents: int


def charges() -> list[Charge]:
    # A tool's working directory holds the pack's files.
    rows = csv.DictReader(Path("data/charges.csv").read_text("utf-8").splitlines())
    return [Charge(row["charge"], row["invoice"], row["date"], int(row["cents"])) for row in rows]
