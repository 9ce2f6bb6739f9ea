"""Looking at packs without trusting or running them."""

from mobpack.inspection.changes import PackDiff, diff
from mobpack.inspection.mermaid import mermaid
from mobpack.inspection.survey import inspect

__all__ = ["PackDiff", "diff", "inspect", "mermaid"]
