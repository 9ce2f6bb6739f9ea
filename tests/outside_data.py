"""Where tests find what the repository does not hold."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Other projects' packs (`corpus/`) and the recipe for a real model server (`local-model/`).
OUTSIDE_DATA = Path(os.environ.get("MOBPACK_TEST_DATA", ROOT.parent / "shared"))

# Downloads that tests keep from one run to the next.
TEST_CACHE = Path(os.environ.get("MOBPACK_TEST_CACHE", ROOT / ".cache"))
