"""Another Python than the one that runs the tests."""

import os
import subprocess
from pathlib import Path

from uv import find_uv_bin

from tests.outside_data import TEST_CACHE


def find_python(version):
    """One on PATH or from pyenv; or else uv downloads it."""
    from_pyenv = map(str, Path.home().glob(".pyenv/versions/3.*/bin"))
    environment = os.environ | {
        "PATH": os.pathsep.join([os.environ["PATH"], *from_pyenv]),
        "UV_PYTHON_INSTALL_DIR": str(TEST_CACHE / "pythons"),
    }
    script = "import sys; print(sys._base_executable)"
    command = [find_uv_bin(), "run", "--no-project", "-p", version, "python", "-c", script]
    return subprocess.check_output(command, env=environment, text=True).strip()
