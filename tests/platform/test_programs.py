"""Programs that are fetched at their first use, from an index on loopback."""

import hashlib
import io
import subprocess
import zipfile

import pytest
from packaging.tags import platform_tags

from mobpack.platform.caches import trim_caches
from mobpack.platform.programs import Program, on_path
from mobpack.tools.python import environments
from mobpack_runtime.errors import MobpackError
from tests.tools.python.conftest import index  # noqa: F401

PLATFORM = next(platform_tags())
FILE = f"greeter-1.0-py3-none-{PLATFORM}.whl"


def wheel_saying(words):
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w") as archive:
        archive.writestr("greeter-1.0.data/scripts/greeter", f"#!/bin/sh\necho {words}")
        metadata = "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n"
        archive.writestr("greeter-1.0.dist-info/METADATA", metadata)
        archive.writestr("greeter-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    return written.getvalue()


WHEEL = wheel_saying("hello")
GREETER = Program("greeter", "1.0", {PLATFORM: hashlib.sha256(WHEEL).hexdigest()})


def test_only_the_pinned_wheel_is_taken_and_only_once(index, monkeypatch):  # noqa: F811
    index.files[FILE] = wheel_saying("something else")
    with pytest.raises(MobpackError, match=r"(?s)cannot download greeter 1\.0.*sha256"):
        GREETER.fetched(print)
    assert list(GREETER.path.parent.parent.iterdir()) == []

    index.files[FILE] = WHEEL
    monkeypatch.delenv("PIP_INDEX_URL")  # which leaves uv's
    said = []
    GREETER.fetched(said.append)
    index.requests.clear()
    trim_caches(older_than_seconds=0)

    assert subprocess.check_output(GREETER.fetched(said.append)) == b"hello\n"
    assert said == ["Downloading greeter 1.0"]
    assert index.requests == []


def test_a_carried_wheel_needs_no_index(index, tmp_path):  # noqa: F811
    (tmp_path / FILE).write_bytes(WHEEL)

    assert subprocess.check_output(GREETER.fetched(print, carried=tmp_path)) == b"hello\n"
    assert index.requests == []


def test_a_uv_that_is_too_old_gives_way_to_the_pinned_one(tmp_path, monkeypatch):
    (tmp_path / "uv").write_text("#!/bin/sh\necho uv 0.4.30")
    (tmp_path / "uv").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(environments, "find_spec", lambda _: None)

    (locked,) = environments.resolve(["tzdata==2026.6"])

    assert on_path("uv", (0, 4)) == str(tmp_path / "uv")
    assert locked.name == "tzdata"
    assert Program.named("uv").path.is_file()
