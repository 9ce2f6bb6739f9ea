"""Two packs of one name share a store."""

import json

import pytest

from mobpack.api.mobs import default_store_path, open_team
from mobpack.platform.sqlite_store import SqliteStore
from mobpack_runtime.engine.pack_identity import identity_key, stored_identity
from tests.server.support import PACK, RpcError, Served, cli, write_pack


def run(pack, *words, **options):
    return cli("run", pack, "--prompt", "hi", "--model", "rehearsal", "--json", *words, **options)


@pytest.fixture
def namesake(tmp_path):
    return write_pack(tmp_path / "namesake", PACK.replace("Work.", "Pry."))


def test_a_server_reaches_its_earlier_versions_and_no_namesake(pack, namesake):
    own = json.loads(run(pack).stdout)["run_id"]
    other = json.loads(run(namesake, "--mob", "theirs").stdout)["run_id"]
    write_pack(pack, PACK.replace("Work.", "Work harder."))
    with Served(pack, "--drain", "0", "--model", "rehearsal") as server:
        assert [listed["run_id"] for listed in server.rpc("run/list")["runs"]] == [own]
        with pytest.raises(RpcError, match="there is no run"):
            server.rpc("run/get", run_id=other)
        with pytest.raises(RpcError, match="there is no mob"):
            server.rpc("mob/members", mob_id="theirs")
        assert "worker" in cli("mob", "members", "theirs").stdout


def test_a_named_mob_stays_with_its_path(pack, namesake):
    run(pack, "--mob", "crew")
    assert "another path" in run(namesake, "--mob", "crew", status=2).stderr
    assert "--mob" in cli("serve", namesake, "--mcp", input="", status=2).stderr
    run(write_pack(pack, PACK.replace("Work.", "Work harder.")), "--mob", "crew")


def test_a_signed_pack_is_known_by_its_signer(pack, namesake, tmp_path):
    def signed(folder, key, name):
        cli("build", folder, "-o", tmp_path / name)
        cli("sign", tmp_path / name, "--key", tmp_path / key)
        return tmp_path / name, "--key", tmp_path / f"{key}.pub", "--mob", "crew"

    for key in "ours", "theirs":
        cli("keygen", "-o", tmp_path / key)
    run(pack, "--mob", "crew")
    run(*signed(pack, "ours", "first.mobpack"))
    assert "other signers" in run(namesake, "--mob", "crew", status=2).stderr
    assert "other signers" in run(*signed(namesake, "theirs", "other.mobpack"), status=2).stderr
    run(*signed(namesake, "ours", "second.mobpack"))
    run(pack, "--mob", "crew")


async def test_a_mob_that_kept_no_path_belongs_to_any_unsigned_pack_of_its_name(pack, namesake):
    run(pack, "--mob", "crew")
    store = SqliteStore(default_store_path())
    await store.commit([], {identity_key("crew"): None})
    identity = await stored_identity(store, "crew")
    await store.close()
    async with open_team(namesake, None) as edited, open_team(pack, None) as first:
        assert identity.is_of(edited)
        assert not identity.followed_by(edited).is_of(first)
