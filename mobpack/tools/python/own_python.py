"""The Python that a tool gets as `sys.executable`, and first on its PATH."""

import os
import sysconfig
import venv
from collections.abc import Sequence
from pathlib import Path


def make_python(place: Path, packages: Path | None, folders: Sequence[Path]) -> Path:
    """A virtual environment that imports what the tool itself can. Raises OSError."""
    venv.create(place, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": str(place), "platbase": str(place)})
    lines = [f"import site; site.addsitedir({str(packages)!a})"] if packages else []
    lines.append(f"import sys; sys.path += {list(map(str, folders))!a}")
    Path(paths["purelib"], "pack.pth").write_text("\n".join(lines))
    return Path(paths["scripts"], "python.exe" if os.name == "nt" else "python")
