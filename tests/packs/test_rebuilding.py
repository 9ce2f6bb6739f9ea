"""A rebuild copies what it can of the last pack, and gives the bytes of a clean build."""

import os
import random
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mobpack.packs import body, earlier, framed, search_index, selection
from mobpack.packs.building import build
from mobpack.packs.cutting import groups
from mobpack.packs.signing import sign, verify
from mobpack.platform.home import user_folder
from mobpack_runtime.limits import search as search_limits
from mobpack_signing.errors import InputError
from tests.packs.helpers import EDITS, PERMISSIVE, TEAM, knowledge_base, open_bytes, write_files


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    """A folder of 3 MB is laid out as a large one, and its files count as settled."""
    monkeypatch.setattr(framed, "_GAP_FROM_BYTES", 0)
    monkeypatch.setattr(framed, "_LARGE_FRAMES_FROM_BYTES", 0)
    monkeypatch.setattr(framed, "_LARGE_FRAME_BYTES", 64 << 10)
    monkeypatch.setattr(framed, "_SMALL_FRAME_BYTES", 32 << 10)
    monkeypatch.setattr(search_limits, "SMALL_SEGMENT_BYTES", 0)


@pytest.fixture
def work(monkeypatch):
    """The bytes that builds compress, read from the folder, and index."""
    done = {"compressed": 0, "read": 0, "indexed": 0}

    def count(owner, name, kind, size):
        real = getattr(owner, name)

        def counted(*arguments):
            done[kind] += size(*arguments)
            return real(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count(body, "_compressed", "compressed", lambda frames, _: sum(f.size for f in frames))
    count(selection, "_chunks", "read", lambda _, path, size: size)
    count(search_index.AssetIndex, "add", "indexed", lambda _, number, path, data: len(data))
    return done


def built(output="team.mobpack"):
    return Path(build("team", output).path).read_bytes()


def clean():
    shutil.rmtree(user_folder("cache") / "builds")
    return built("clean.mobpack")


def first_build(monkeypatch):
    """As if the files had been there a while. No later change can fall in the clock's same tick."""
    tick = Path("tick")
    tick.touch()
    newest = tick.stat().st_ctime_ns
    while tick.stat().st_ctime_ns == newest:
        tick.touch()
    with monkeypatch.context() as patch:
        patch.setattr(earlier, "_SETTLED_NS", 0)
        return built()


@pytest.mark.parametrize("searches", [False, True])
def test_each_edit_costs_a_part_of_the_work_and_gives_a_clean_builds_bytes(searches, work):
    knowledge_base(searches=searches)
    built()
    whole = dict(work)
    for name, edit in EDITS.items():
        edit()
        work.update(dict.fromkeys(work, 0))
        again = built()
        edited = Path("team/assets/table.dat").stat().st_size if "large" in name else 0
        assert work["compressed"] < edited + whole["compressed"] / 8
        assert work["indexed"] <= edited + whole["indexed"] / 8
    assert again == clean()
    verify("team.mobpack", PERMISSIVE)


@pytest.mark.parametrize("is_faithful", [True, False])
def test_a_file_that_kept_its_size_and_time_is_not_missed(is_faithful, work, monkeypatch):
    knowledge_base()
    first_build(monkeypatch)
    monkeypatch.setattr(earlier, "_SETTLED_NS", 0)
    monkeypatch.setattr(earlier, "keeps_time_of_change", lambda folder: is_faithful)
    if not is_faithful:  # nothing that the system says of a file changes
        stamps = earlier.Earlier.find(Path("team"))
        stamps.close()
        monkeypatch.setattr(earlier, "stamps_of", lambda selection: stamps._record.stamps)
    note = Path("team/assets/notes/7.md")
    before = note.stat()
    note.write_bytes(note.read_bytes().upper())
    os.utime(note, ns=(before.st_atime_ns, before.st_mtime_ns))
    work["read"] = 0
    again = built()
    assert (work["read"] < 200_000) == is_faithful
    assert again == clean()


def test_a_file_that_changed_just_before_a_build_is_read_again(work, monkeypatch):
    monkeypatch.setattr(earlier, "_SETTLED_NS", 10**15)
    knowledge_base()
    built()
    whole = work["read"]
    built()
    assert work["read"] >= 2 * whole


def flip(file, at):
    data = bytearray(Path(file).read_bytes())
    data[at] ^= 1
    Path(file).write_bytes(data)


MISHAPS = {
    "a flipped bit": lambda: flip("team.mobpack", 900_000),
    "cut short": lambda: os.truncate("team.mobpack", 900_000),
    "deleted": lambda: Path("team.mobpack").unlink(),
    "another file": lambda: Path("team.mobpack").write_bytes(bytes(9_000_000)),
    "a damaged record": lambda: flip(next(user_folder("cache").glob("builds/*")), 3_000),
}


def test_whatever_befalls_the_last_pack_or_its_record_the_next_is_right():
    knowledge_base()
    right = built()
    for name, mishap in MISHAPS.items():
        mishap()
        assert built() == right, name


def test_a_pack_that_was_signed_since_is_still_used_for_another_output(ana, work):
    knowledge_base()
    first = built()
    sign("team.mobpack", ana)
    work["compressed"] = 0
    assert built("other.mobpack") == first
    assert work["compressed"] < 20_000


def test_a_build_needs_no_cache_that_it_can_write_to():
    knowledge_base()
    user_folder("cache").parent.mkdir(parents=True, exist_ok=True)
    user_folder("cache").write_text("not a folder")
    assert built() == built()


def test_keys_and_tokens_are_found_in_a_rebuild(bo, monkeypatch):
    knowledge_base()
    write_files("team", {"assets/lead.md": "Use ghp_" + "aB3dE5fG7hJ9" * 3})
    first_build(monkeypatch)
    Path("team/assets/notes/7.md").write_bytes(Path(bo).read_bytes())
    with_key = built()
    assert [each.path for each in build("team", "team/own").left_out] == ["assets/notes/7.md"]
    Path("team/own").unlink()
    Path("team/assets/notes/7.md").unlink()
    assert with_key == clean()
    naming = TEAM.format(name="triage", more="").replace("skills/lead.md", "assets/lead.md")
    write_files("team", {"mobpack.toml": naming})
    with pytest.raises(InputError, match=r"assets/lead\.md"):
        built()


def test_a_line_in_a_large_file_changes_few_of_its_frames():
    def frames():
        data = built()
        places = open_bytes(data).archive.body.places
        return {data[start:end] for start, end in pairwise(places)}

    knowledge_base()
    before = frames()
    EDITS["a line in a large file"]()
    assert len(frames() - before) <= 3


@given(st.lists(st.integers(0, 30), max_size=80), st.integers(0, 80))
def test_groups_cover_all_within_the_limit_and_an_item_moves_only_the_cuts_near_it(sizes, at):
    names = [str(random.Random(number).random()) for number in range(len(sizes))]
    stretches = groups(names, sizes, 50)
    assert [name for stretch in stretches for name in names[stretch]] == names
    assert all(sum(sizes[stretch]) <= 50 for stretch in stretches)
    more = [*names[:at], "new", *names[at:]]
    firsts = {more[each.start] for each in groups(more, [*sizes[:at], 9, *sizes[at:]], 50)}
    for moved in map(names.index, (firsts ^ {names[each.start] for each in stretches}) - {"new"}):
        assert sum(sizes[moved + 1 : at] + sizes[at:moved][:-1]) <= 50
