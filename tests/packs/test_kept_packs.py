import os
import random
import shutil
import threading
from functools import partial
from pathlib import Path

import pytest

from mobpack.api.mobs import Host, open_runtime
from mobpack.api.runs import run_async
from mobpack.packs.building import build
from mobpack.packs.kept_packs import PacksInFolder
from mobpack.packs.opening import open_pack
from mobpack.packs.trust import add_key, revoke_key, trust_policy
from mobpack_runtime.providers.scripted import ScriptedModel
from mobpack_runtime.runs.pack_references import referenced_packs
from mobpack_runtime.team import load_team
from mobpack_signing.errors import InputError, RefusedError
from tests.packs.helpers import PERMISSIVE, PROMPT, cli, cli_json, make_team, write_files

ASSET = random.Random(0).randbytes(10 << 20)
FATES = {
    "deleted": os.remove,
    "replaced": lambda path: build(make_team("other", name="other"), path),
    "edited in place": lambda path: Path(path).write_bytes(b"something else"),
}


def kept_packs(trust=None):
    return PacksInFolder("kept_packs", trust or trust_policy())


async def keep(reference, trust=None):
    pack = await open_pack(reference, trust)
    kept = kept_packs(trust)
    await kept.keep(pack)
    await kept.keep(pack)
    pack.close()
    kept.wait()
    kept.close()
    return pack.digest


async def read_kept(digest, path):
    pack = await kept_packs().reopen(digest)
    try:
        await load_team(pack)
        await kept_packs().keep(pack)
        return await pack.read(path)
    finally:
        pack.close()


def kept_kinds():
    return sorted(path.suffix for path in Path("kept_packs").glob("v1/*/[!.]*"))


def bytes_kept():
    files = [path.stat() for path in Path("kept_packs").rglob("*") if path.is_file()]
    return sum({status.st_ino: status.st_size for status in files}.values())


@pytest.fixture
def large(ana):
    return build(make_team(files={"assets/big": ASSET}), "large.mobpack", sign=ana).path


async def test_a_pack_that_is_kept_is_not_read_again_unless_its_copy_has_gone(ana, monkeypatch):
    pack = await open_pack(build(make_team(), "small.mobpack", sign=ana).path)
    kept = kept_packs()
    await kept.keep(pack)
    with monkeypatch.context() as patched:
        patched.setattr(type(pack.source), "read", lambda *_: pytest.fail("it was read again"))
        await kept.keep(pack)
    next(Path("kept_packs").glob("v1/*/*.mobpack")).unlink()
    await kept.keep(pack)
    assert kept_kinds() == [".mobpack"]
    pack.close()
    kept.close()


async def keep_until_killed(pack, monkeypatch):
    """As if the process ended before its copying thread had done anything."""
    start = threading.Thread.start

    def start_idle(thread):
        if thread.name == "mobpack-keep-pack":
            thread.run = lambda: None
        start(thread)

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", start_idle)
        return await keep(pack)


@pytest.mark.parametrize("fate", FATES)
async def test_a_kept_pack_outlives_its_file(signed, fate):
    digest = await keep(signed)
    FATES[fate](signed)
    assert await read_kept(digest, "skills/lead.md") == PROMPT
    assert kept_kinds() == [".mobpack"]


@pytest.mark.parametrize("fate", FATES)
async def test_a_large_pack_is_copied_whole_in_the_background(large, fate):
    digest = await keep(large)
    FATES[fate](large)
    assert await read_kept(digest, "assets/big") == ASSET
    assert kept_kinds() == [".pieces"]


@pytest.mark.parametrize("fate", FATES)
async def test_a_run_that_dies_before_the_copy_ends_still_resumes(large, fate, monkeypatch):
    digest = await keep_until_killed(large, monkeypatch)
    assert next(Path("kept_packs").rglob("*.part")).stat().st_size < 10_000
    FATES[fate](large)
    assert await read_kept(digest, "skills/lead.md") == PROMPT
    if fate == "edited in place":
        with pytest.raises(RefusedError):
            await read_kept(digest, "assets/big")
    else:
        assert await read_kept(digest, "assets/big") == ASSET


async def test_a_process_that_leaves_a_run_unfinished_first_ends_the_copy(large, monkeypatch):
    awaited, start, join = threading.Event(), threading.Thread.start, threading.Thread.join

    def start_slow(thread):
        """The copy makes no headway until somebody waits for it."""
        if thread.name == "mobpack-keep-pack":
            copy = thread.run
            thread.run = lambda: awaited.wait(60) and copy()
            thread.join = lambda: (awaited.set(), join(thread))
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_slow)
    report = await run_async(large, "go", model="rehearsal", storage="store", detach=True)
    FATES["edited in place"](large)
    pack = await PacksInFolder("store-packs", trust_policy()).reopen(report.digest)
    assert await pack.read("assets/big") == ASSET
    pack.close()


async def test_the_next_run_finishes_the_copy(large, monkeypatch):
    await keep_until_killed(large, monkeypatch)
    pack = await kept_packs().reopen(await keep(large))
    assert kept_kinds() == [".pieces"]
    assert await pack.source.read(0, pack.source.size) == Path(large).read_bytes()
    pack.close()


@pytest.mark.parametrize("how", ["built", "built, and each run dies", "a folder"])
async def test_versions_share_their_content_and_the_last_to_go_frees_it(how, ana, monkeypatch):
    make_team(files={"assets/big": ASSET})
    digests = []
    for edition in range(4):
        write_files(
            "team", {"skills/lead.md": f"{edition}" * 999 * edition, f"assets/{edition}": "x"}
        )
        pack = "team" if how == "a folder" else build("team", "large.mobpack", sign=ana).path
        dies = "dies" in how and edition < 3
        digests.append(await (keep_until_killed(pack, monkeypatch) if dies else keep(pack)))
    assert kept_kinds() == [".pieces"] * 4
    assert bytes_kept() < len(ASSET) * 1.02

    async def drop_all_but(*needed):
        async def referenced():
            return needed

        before = bytes_kept()
        assert await kept_packs().drop_unreferenced(referenced) == before - bytes_kept()

    await drop_all_but(digests[1])
    assert await read_kept(digests[1], "assets/big") == ASSET
    await drop_all_but()
    assert bytes_kept() == 0


async def test_a_damaged_piece_is_refused_and_not_passed_on(large, ana):
    first = await keep(large)
    piece = max(Path("kept_packs").rglob("*.pieces/*"), key=lambda path: path.stat().st_size)
    piece.write_bytes(piece.read_bytes()[::-1])
    write_files("team", {"skills/lead.md": "Another"})
    second = await keep(build("team", large, sign=ana).path)
    assert await read_kept(second, "assets/big") == ASSET
    with pytest.raises(RefusedError):
        await read_kept(first, "assets/big")


async def test_a_large_pack_that_was_kept_as_one_file_still_opens(large, monkeypatch):
    digest = await keep_until_killed(large, monkeypatch)
    part = next(Path("kept_packs").rglob("*.part"))
    shutil.copy(large, part.with_suffix(".mobpack"))
    part.unlink()
    part.with_suffix(".link").unlink()
    assert await keep(large) == digest and kept_kinds() == [".mobpack"]
    assert await read_kept(digest, "assets/big") == ASSET


async def test_without_hard_links_the_copy_is_still_made(large, monkeypatch):
    def refuse(*arguments):
        raise OSError("another file system")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    digest = await keep(large)
    Path(large).unlink()
    assert await read_kept(digest, "assets/big") == ASSET


async def test_a_folder_is_kept_and_needs_no_signature():
    digest = await keep(make_team())
    shutil.rmtree("team")
    assert await read_kept(digest, "skills/lead.md") == PROMPT


async def test_an_unsigned_file_needs_the_permissive_policy_again():
    digest = await keep(build(make_team(), "team.mobpack").path, PERMISSIVE)
    with pytest.raises(RefusedError, match="not signed"):
        await kept_packs().reopen(digest)
    (await kept_packs(PERMISSIVE).reopen(digest)).close()


async def test_a_revocation_stops_a_resume_until_another_key_signs(signed, bo):
    made_earlier = kept_packs()
    digest = await keep(signed)
    assert await keep("team") == digest
    revoke_key("ana")
    with pytest.raises(RefusedError, match="revoked"):
        await made_earlier.reopen(digest)
    add_key("bo.key.pub")
    await keep(build("team", signed, sign=bo).path)
    assert await read_kept(digest, "skills/lead.md") == PROMPT


def test_a_run_records_its_packs_digest(signed):
    digest = cli_json("verify", signed)["digest"]
    cli("run", signed, "--prompt", "Go", "--model", "rehearsal")
    assert digest in cli("runs", "--json").stdout


async def test_only_the_pack_of_that_digest_is_given_back(signed, ana):
    digest = await keep(signed)
    build(make_team("other", name="other"), next(Path("kept_packs").rglob("*.mobpack")), sign=ana)
    for asked in (digest, "0" * 64, ".."):
        with pytest.raises(InputError, match="not kept"):
            await kept_packs().reopen(asked)


async def test_a_pack_is_dropped_once_no_run_mob_or_process_needs_it():
    host = Host(storage=Path("store"), default_llm_client=ScriptedModel("ok"))
    kept = PacksInFolder("store-packs", trust_policy())

    async def left_after_dropping():
        await kept.drop_unreferenced(partial(referenced_packs, runtime.store))
        return {folder.name for folder in Path("store-packs/v1").iterdir()}

    teams = {}
    async with open_runtime(host) as runtime:
        for name in "idle", "destroyed":
            teams[name] = await load_team(await open_pack(make_team(name, name=name)))
            mob = await runtime.open_mob(teams[name], name)
        await mob.destroy()
        assert await left_after_dropping() == {team.pack.digest for team in teams.values()}
    async with open_runtime(host) as runtime:
        assert await left_after_dropping() == {teams["idle"].pack.digest}
        await (await runtime.mob("idle")).destroy()
        assert await left_after_dropping() == set()
    for team in teams.values():
        team.pack.close()
