import os
import random
import tarfile
import tracemalloc
from pathlib import Path

import pytest
import zstandard

from mobpack.packs.building import build
from mobpack.packs.opening import open_pack, open_unverified
from mobpack.packs.trust import trust_policy
from mobpack.packs.unpacking import check_windows_names
from mobpack.platform.pack_reading import NativePlatform, complete
from mobpack_runtime import pack as reader
from mobpack_runtime.pack import MemorySource, PackError, VerifiedPack, tar
from mobpack_runtime.team import load_team
from mobpack_signing.errors import InputError
from tests.packs.helpers import (
    FILES,
    PROMPT,
    cli,
    entry,
    flip_in_asset,
    forge,
    make_team,
    meerkat_pack,
    names_here,
    open_bytes,
    plain_tar,
    read_files,
    refusal,
    saved,
    write_files,
)

LOOSE = ("--trust-policy", "permissive")
BAD_PATHS = [
    ["../x"],
    ["a/../../x"],
    ["..\\x"],
    ["/x"],
    ["C:x"],
    ["C:/x"],
    ["a/c:x"],
    ["line\nbreak"],
    ["escape\x1b[2J"],
    ["gpj.\u202eexe"],
    ["Skills/other.md"],
    ["skills/LEAD.md"],
    ["é", "e\u0301"],
    ["a", "a/b"],
    [".mobpack/index.json"],
    ["SIGNATURE.toml"],
    ["d/" * 32 + "x"],
    ["x" * 256],
    [("x" * 200 + "/") * 6 + "x"],
]


class CountingSource(MemorySource):
    def __init__(self, data):
        super().__init__(data)
        self.reads = []

    async def read(self, offset, length):
        assert offset + length <= self.size
        self.reads.append(length)
        return await super().read(offset, length)


def big_asset(size):
    return {"assets/big.bin": random.Random(size).randbytes(size)}


@pytest.mark.parametrize("make", [forge, meerkat_pack])
@pytest.mark.parametrize("paths", BAD_PATHS, ids=lambda paths: ascii(paths)[:30])
def test_a_bad_path_is_refused_before_anything_is_written(make, paths):
    pack = saved(make(FILES | dict.fromkeys(paths, b"x")))
    assert refusal("unpack", pack, "-o", "deep/out", *LOOSE) == "bad_path"
    assert names_here() == [pack]


@pytest.mark.parametrize("name", ["../x", "/x", "C:x", " ", "a\\u001bb"])
def test_a_pack_name_that_is_a_path_is_refused(name):
    files = FILES | {"manifest.toml": f'[mobpack]\nname = "{name}"\nversion = "1"'.encode()}
    assert refusal("unpack", saved(meerkat_pack(files)), "-o", "out", *LOOSE) == "bad_path"
    assert refusal("verify", saved(forge(files)), *LOOSE) == "bad_path"


@pytest.mark.parametrize("path", ["nul", "a/CON.txt", "com1", "a:b", "what?", "dot./x", "space "])
def test_names_that_windows_would_misread_are_refused_there(path):
    check_windows_names(["console.md", "a b/null.txt", ".hidden"])
    with pytest.raises(PackError):
        check_windows_names([path])


def smuggle(info):
    return lambda body: body[: -len(tar.END)] + info.tobuf() + tar.END


@pytest.mark.parametrize(
    "fault",
    [
        {"edit_body": smuggle(entry("extra"))},
        {"edit_body": smuggle(entry("link", tarfile.SYMTYPE, linkname="skills"))},
        {"edit_body": lambda body: body + tar.member("after-the-end", b"x")},
        {"edit_body": lambda body: tar.header("../renamed", 0)[:100] + body[100:]},
        {"edit_body": lambda body: body.replace(b"0000644", b"0004755", 1)},
        {"edit_body": lambda body: body.replace(PROMPT + b"\0", PROMPT + b"!")},
        {"edit_body": lambda body: body.replace(b"cause", b"CAUSE")},
        {"edit_frame": lambda frame: frame + zstandard.compress(tar.member("hidden", b"x"))},
        {"edit_index": lambda index: index["files"][2].update(offset=512)},
        {"edit_index": lambda index: index["files"][2].update(size=1 << 30)},
        {"edit_index": lambda index: index.update(digest="0" * 64)},
        {"edit_index": lambda index: index.update(name="other")},
    ],
    ids=[
        "unlisted file",
        "unlisted link",
        "after the end",
        "renamed header",
        "setuid",
        "in the padding",
        "prompt",
        "second frame",
        "overlap",
        "past the end",
        "digest",
        "name unlike the manifest's",
    ],
)
def test_verify_sign_and_unpack_refuse_what_tar_would_not_extract_as_signed(fault, ana):
    cli("verify", saved(forge(key=ana)))
    data = forge(key=ana, **fault)
    assert refusal("verify", saved(data)) == "altered"
    assert refusal("unpack", saved(data), "-o", "out") == "altered"
    assert refusal("sign", saved(data), "--key", ana) == "altered"
    assert Path("forged.mobpack").read_bytes() == data
    assert names_here() == ["ana.key", "ana.key.pub", "forged.mobpack"]


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data + zstandard.compress(tar.member("extra", b"x")),
        lambda data: data[:-1],
        lambda data: zstandard.compress(plain_tar(data).replace(b"cause", b"CAUSE")),
    ],
    ids=["appended", "cut short", "edited and repacked"],
)
async def test_an_altered_pack_is_refused_on_opening(signed, change):
    with pytest.raises(PackError, match="altered"):
        await open_pack(saved(change(Path(signed).read_bytes())))


def test_bytes_hidden_in_the_gap_before_the_files_are_refused(ana):
    data = bytearray(
        Path(build(make_team(files=big_asset(9 << 20)), "a", sign=ana).path).read_bytes()
    )
    data[open_bytes(bytes(data)).archive.body.places[0] - 1] = 1
    assert refusal("verify", saved(data)) == "altered"


@pytest.mark.parametrize("make", [forge, meerkat_pack])
def test_an_untrusted_pack_is_refused_before_anything_in_it_is_parsed(make):
    garbage = dict.fromkeys(FILES, b"\xff not text")
    assert refusal("verify", saved(make(garbage))) == "unsigned"


def test_a_newer_format_is_refused_by_name_and_left_alone(ana):
    data = forge(edit_index=lambda index: index.update(format=2, files="elsewhere"))
    assert "Upgrade mobpack" in cli("sign", saved(data), "--key", ana, status=3).stderr
    assert Path("forged.mobpack").read_bytes() == data


@pytest.mark.parametrize("data", [b"", b"x", b"PK\3\4 a zip", meerkat_pack({"other": b"x"})])
def test_other_files_are_no_packs(data):
    assert refusal("verify", saved(data), *LOOSE) == "not_a_pack"


def test_a_missing_pack_is_bad_input():
    assert "no pack or source folder at gone" in cli("verify", "gone", status=2).stderr


async def test_a_team_loads_from_one_small_read_however_large_its_assets(ana):
    files = big_asset(12 << 20) | {"a-model.bin": random.Random(0).randbytes(3 << 20)}
    build(make_team(files=files, form="meerkat"), "team.mobpack", sign=ana)
    source = CountingSource(Path("team.mobpack").read_bytes())
    pack = await reader.open_pack(source, trust_policy(), NativePlatform())
    assert (await load_team(pack)).skills == {"lead": PROMPT.decode()}
    assert source.reads == [128 << 10]
    assert await pack.read("assets/big.bin") == files["assets/big.bin"]
    assert len(source.reads) <= 5


async def test_an_asset_is_checked_when_it_is_read(ana):
    build(make_team(files=big_asset(300_000)), "team.mobpack", sign=ana)
    flip_in_asset("team.mobpack")
    pack = await open_pack("team.mobpack")
    assert await pack.read("skills/lead.md") == PROMPT
    with pytest.raises(PackError, match=r"assets/big\.bin does not match"):
        await pack.read("assets/big.bin")
    with pytest.raises(InputError, match="no file"):
        await pack.read("assets/other")
    pack.close()


def test_unpack_writes_everything_or_nothing(ana):
    files = big_asset(300_000) | {"hooks/start": "#!/bin/sh\n"}
    build(make_team(files=files, form="meerkat"), "team.mobpack", sign=ana)
    for folder in ("empty", "stays-empty"):
        Path(folder).mkdir()
    for folder in ("new", "empty"):
        cli("unpack", "team.mobpack", "-o", folder)
        assert read_files(folder) == read_files("team")
    assert os.access("new/hooks/start", os.X_OK)
    assert not Path("new/manifest.toml").stat().st_mode & 0o111

    write_files("mine", {"notes": "mine"})
    cli("unpack", "team.mobpack", "-o", "mine", status=2)
    flip_in_asset("team.mobpack")
    before = sorted(Path().rglob("*"))
    for folder in ("stays-empty", "not/yet"):
        assert refusal("unpack", "team.mobpack", "-o", folder) == "altered"
    assert sorted(Path().rglob("*")) == before


def declare_zeros(frames):
    def edit(index):
        index["frames"] += [{"packed": 150, "size": 4 << 20}] * frames

    return forge(edit_index=edit) + bytes(150 * frames)


@pytest.mark.parametrize(
    "make",
    [
        lambda: zstandard.compress(bytes(64 << 20)),
        lambda: declare_zeros(1_000),
        lambda: declare_zeros(10_000),
        lambda: meerkat_pack(FILES | {"zeros": bytes(64 << 20)}),
        lambda: meerkat_pack(after=bytes(64 << 20)),
    ],
    ids=["as the index", "in frames", "past the total", "gzip", "after the tar"],
)
def test_a_decompression_bomb_is_refused_in_little_memory(make):
    data = make()
    tracemalloc.start()
    try:
        with pytest.raises(PackError) as refused:
            open_bytes(data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert refused.value.code == "too_large"
    assert peak < 30e6


@pytest.mark.parametrize("path", ["manifest.toml", "signature.toml"])
@pytest.mark.parametrize("text", [b"a." * 100_000 + b"a = 1", b"a = " + b"[" * 100_000], ids=len)
def test_toml_that_is_nested_without_end_is_refused(path, text):
    pack = saved(meerkat_pack(FILES | {path: text}))
    assert "nested too deeply" in cli("inspect", pack, status=3).stderr


def test_a_frame_cannot_expand_past_what_the_index_says():
    with pytest.raises(PackError, match="not the size"):
        open_bytes(forge(edit_frame=lambda frame: zstandard.compress(bytes(64 << 20))))


def test_a_repetitive_asset_is_no_bomb_when_a_trusted_key_signed_it(ana):
    build(make_team(files={"assets/zeros": bytes(48 << 20)}), "team.mobpack")
    assert refusal("verify", "team.mobpack", *LOOSE) == "too_large"
    cli("sign", "team.mobpack", "--key", ana)
    cli("verify", "team.mobpack")


def test_too_many_files_are_refused(monkeypatch):
    monkeypatch.setattr("mobpack_runtime.limits.packs.MAX_FILES", 2)
    for make in (forge, meerkat_pack):
        assert refusal("verify", saved(make()), *LOOSE) == "too_large"
    make_team()
    assert "limit of 2" in cli("build", "team", status=2).stderr


async def test_a_folder_opens_unsigned_with_the_digest_that_it_builds_to():
    pack = await open_pack(make_team(files={".env": "SECRET"}, form="meerkat"))
    assert pack.from_folder and not pack.signers and not pack.warnings
    assert pack.digest == build("team", "team.mobpack").digest
    write_files("team", {"skills/lead.md": "edited during the run"})
    assert await pack.read("skills/lead.md") == PROMPT


async def test_an_unverified_pack_lists_its_signatures_and_cannot_be_run(signed, bo):
    cli("sign", signed, "--key", bo)
    pack = await open_unverified(signed)
    statuses = [(each.name, each.claimed_name, each.status) for each in pack.signatures]
    assert statuses == [("ana", "ana", "trusted"), ("", "bo", "unknown")]
    with pytest.raises(TypeError):
        await load_team(pack)
    with pytest.raises(TypeError):
        VerifiedPack(object(), pack.source, pack.archive, ("a", "1"), [], [], False)
    assert complete(pack.read("skills/lead.md")) == PROMPT
    pack.close()
