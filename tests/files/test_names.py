"""No name leaves its folder, or lands on another."""

import hashlib
import random
from pathlib import PureWindowsPath

import pytest

from mobpack.platform.output_folder import local_names, write_files
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.files import RunFile
from mobpack_runtime.files.names import UniqueNames, check_output_path, folded, safe_name
from mobpack_runtime.files.sources import pieces_of

PARTS = ["a", "A", ".", "..", "/", "\\", " ", "nul", "COM1", "C:", "é", "e\u0301", "\0", "\n", "*"]
PARTS += ["\udcff", "\u202e", "界" * 90, ".txt", "-2"]


def test_any_names_become_safe_and_distinct():
    chance = random.Random(1)
    names = UniqueNames()
    claimed = [
        names.claim(safe_name("".join(chance.choices(PARTS, k=chance.randrange(6)))))
        for _ in range(3000)
    ]
    assert len(set(map(folded, claimed))) == len(claimed)
    for name in claimed:
        check_output_path(f"out/{name}")
        assert PureWindowsPath(name).name == name == name.rstrip(". ")
        assert name.partition(".")[0].strip().lower() not in ("nul", "com1")


def test_names_that_a_system_lacks_or_confuses_are_changed():
    assert local_names(["ab:c", "ab_c/d", "NUL.txt", "R.md", "r.md", "x./y"]) == {
        "ab:c": "ab_c-2",
        "ab_c/d": "ab_c/d",
        "NUL.txt": "_NUL.txt",
        "R.md": "R.md",
        "r.md": "r-2.md",
        "x./y": "x/y",
    }


async def write(folder, *names, content=b"new", overwrite=True):
    files = [RunFile(name, 3, "text/plain", hashlib.sha256(b"new").hexdigest()) for name in names]
    await write_files(files, lambda _: pieces_of(content), folder, overwrite=overwrite)


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "a\\..\\x", "", "C:x"])
async def test_a_name_that_leads_out_is_refused_before_any_is_written(tmp_path, name):
    with pytest.raises(InputError):
        await write(tmp_path / "out", "fine", name)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["to-folder/mine", "to-file", "to-nothing"])
async def test_no_link_is_followed(tmp_path, name):
    out = tmp_path / "out"
    out.mkdir()
    (tmp_path / "mine").write_text("mine")
    for link, target in {"to-folder": ".", "to-file": "mine", "to-nothing": "absent"}.items():
        (out / link).symlink_to(tmp_path / target)
    with pytest.raises(InputError, match="is a link"):
        await write(out, name)
    assert (tmp_path / "mine").read_text() == "mine"
    assert not (tmp_path / "absent").exists()


async def test_a_content_that_is_not_as_listed_is_not_kept(tmp_path):
    with pytest.raises(MobpackError, match="not as the run listed it"):
        await write(tmp_path / "out", "a", content=b"other")
    assert list((tmp_path / "out").iterdir()) == []
