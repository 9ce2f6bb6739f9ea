"""Trimming removes what is old or abandoned, and nothing that is in use."""

import os
import tempfile
import time

import pytest

from mobpack.platform.caches import UNPACKED_PREFIX, trim_caches
from mobpack.platform.folder_use import FolderUse
from mobpack.platform.home import user_folder
from mobpack.web.cache import using_cache

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def entry(path, *, days=0, is_folder=False):
    path = user_folder("cache") / path
    file = path / "file" if is_folder else path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(bytes(100))
    then = time.time() - days * DAY
    os.utime(path, (then, then))
    return path


def entries(name, days):
    return [
        entry(f"downloads/v1/{name}.mobpack", days=days),
        entry(f"host-packs/{name}.mobpack", days=days),
        entry(f"python/{name}", days=days, is_folder=True),
        entry(f"web/downloads/{name}", days=days),
        entry(f"web/built/{name}", days=days, is_folder=True),
    ]


def test_a_model_goes_once_it_is_old_and_no_engine_has_it():
    model = entry("models/small", days=40, is_folder=True)
    use = FolderUse(model)
    assert trim_caches(0) == 0
    use.close()
    assert trim_caches(30 * DAY) == 0
    assert trim_caches(0) == 100


def test_old_entries_go_and_recent_ones_stay():
    old = entries("old", days=31)
    recent = entries("recent", days=29)
    assert trim_caches(30 * DAY) == 500
    assert [path.exists() for path in old + recent] == [False] * 5 + [True] * 5


def test_what_is_in_use_stays_however_old():
    download, hosted, environment, *_ = paths = entries("used", days=31)
    use = FolderUse(environment)
    with download.open("rb"), hosted.open("rb"), using_cache():
        assert trim_caches(0) == 0
    use.close()
    assert trim_caches(30 * DAY) == 400  # the environment was used just now
    assert [path for path in paths if path.exists()] == [environment]


def test_an_unpacked_pack_goes_once_its_process_has(tmp_path):
    folder = entry(tmp_path / f"{UNPACKED_PREFIX}x", is_folder=True)
    use = FolderUse(folder)
    assert trim_caches(30 * DAY) == 0
    use.close()
    assert trim_caches(30 * DAY) == 100
    assert not folder.exists()
