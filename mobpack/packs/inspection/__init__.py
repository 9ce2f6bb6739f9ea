"""Looking at packs without trusting or running them."""

from mobpack.packs.inspection.changes import PackDiff, diff
from mobpack.packs.inspection.mermaid import mermaid
from mobpack.packs.inspection.survey import inspect

__all__ = ["PackDiff", "diff", "inspect", "mermaid"]
