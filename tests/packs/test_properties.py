import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mobpack.packs.building import build
from mobpack.packs.unpacking import unpack
from mobpack_runtime.pack import PackError
from mobpack_runtime.pack.paths import check_paths
from tests.packs.fuzz import Sample
from tests.packs.helpers import PERMISSIVE, make_team, read_files, tar_files

edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 8), st.binary(max_size=8)), min_size=1, max_size=3
)


@pytest.fixture(scope="module", params=["mobpack", "meerkat"])
def sample(request):
    return Sample(request.param)


def edited(data, changes):
    for where, length, new in changes:
        at = int(where * len(data))
        data = data[:at] + new + data[at + length :]
    return data


def test_no_flipped_bit_or_cut_gives_other_content_or_an_untyped_error(sample):
    assert sample.check(sample.data)
    chance = random.Random(0)
    for at, byte in enumerate(sample.data):
        flipped = bytes([byte ^ 1 << chance.randrange(8)])
        sample.check(sample.data[:at] + flipped + sample.data[at + 1 :])
        assert not sample.check(sample.data[:at])


@settings(max_examples=400)
@given(edits)
def test_no_edit_to_the_compressed_bytes_is_misread(sample, changes):
    sample.check(edited(sample.data, changes))


@settings(max_examples=400)
@given(st.integers(0, 3), edits)
def test_no_edit_beneath_the_compression_is_misread(sample, part, changes):
    sample.check(sample.recompressed(part, lambda data: edited(data, changes)))


@settings(max_examples=500)
@given(st.lists(st.text("aAé\u0301./\\:C\0\n ", max_size=6), max_size=4))
def test_accepted_paths_stay_inside_and_apart(paths):
    try:
        check_paths(paths)
    except PackError:
        return
    with tempfile.TemporaryDirectory() as folder:
        for path in paths:
            file = Path(folder, path.lower())
            assert file.resolve().is_relative_to(folder)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(exist_ok=False)


@settings(max_examples=25)
@given(
    st.dictionaries(
        st.text("ab é-", min_size=1, max_size=120),
        st.sampled_from(
            [0, 1, 511, 512, 513, 256 << 10, (256 << 10) + 1, (2 << 20) - 512, 2 << 20]
        ),
        max_size=4,
    ),
    st.sampled_from(["mobpack", "meerkat"]),
)
def test_any_folder_comes_back_the_same_from_unpack_and_from_tar(sizes, container):
    files = {f"assets/{name}": random.Random(size).randbytes(size) for name, size in sizes.items()}
    with tempfile.TemporaryDirectory() as scratch:
        team, pack, out = (Path(scratch, name) for name in ("team", "pack", "out"))
        build(make_team(team, files, form="meerkat"), pack, format=container)
        unpack(pack, out, PERMISSIVE)
        assert read_files(out) == read_files(team)
        assert read_files(team).items() <= tar_files(pack.read_bytes()).items()
