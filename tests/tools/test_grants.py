import json

import pytest

import mobpack
from mobpack.packs import trust
from mobpack.packs.building import build
from mobpack.packs.keys import keygen
from mobpack.packs.opening import open_pack
from mobpack.packs.signing import sign
from mobpack.tools.grants import add_grant, list_grants, remove_grant, stored_powers
from mobpack_runtime.providers.scripted import tool_call
from mobpack_runtime.team import load_team
from tests.tools.helpers import cli, play, source

SHELL = "tools.shell = true\n"
BY_URL = 'tools.mcp_servers = [{ name = "docs", url = "https://docs.example/mcp" }]\n'
BY_COMMAND = 'tools.mcp_servers = [{ name = "docs", command = "sh" }]\n'


@pytest.fixture
def pack(tmp_path):
    for name in ("ana", "bob"):
        trust.add_key(keygen(tmp_path / name).public_file, name=name)
    made = []

    def make(settings=SHELL, key="ana", name="solo"):
        made.append(tmp_path / f"{len(made)}.mobpack")
        folder = source(made[-1].with_suffix(""), settings, name=name)
        build(folder, made[-1], sign=key and tmp_path / key)
        return made[-1]

    return make


async def team_of(path, policy=None):
    pack = await open_pack(path, policy)
    try:
        return await load_team(pack)
    finally:
        pack.close()


async def test_an_update_by_the_same_key_keeps_the_grant_and_a_new_power_needs_one(pack):
    add_grant(await team_of(pack()), ["shell", "shell:unattended"])
    update = pack(SHELL + 'instructions = "New."')
    (answer,), _ = await play(update, tool_call("shell", command="echo hi"))
    assert answer["output"] == "hi\n"
    with pytest.raises(mobpack.RefusedError, match=r"pass allow=\['mcp:docs'\]$"):
        await play(pack(SHELL + BY_COMMAND))


async def test_another_key_name_or_no_signature_gets_nothing(pack):
    granted = pack()
    add_grant(await team_of(granted), ["shell"])
    permissive = trust.trust_policy(policy="permissive")
    assert stored_powers(await team_of(granted)) == {"shell"}
    for other in pack(key="bob"), pack(name="other"), pack(key=None), granted.with_suffix(""):
        assert stored_powers(await team_of(other, permissive)) == set()


@pytest.mark.parametrize("withdraw", [trust.revoke_key, trust.remove_key])
async def test_a_key_that_is_no_longer_trusted_gets_nothing(pack, tmp_path, withdraw):
    sign(both := pack(), tmp_path / "bob")
    add_grant(await team_of(both), ["shell"], signer="ana")
    withdraw("ana")
    assert stored_powers(await team_of(both)) == set()


async def test_a_revocation_counts_even_for_a_pack_that_is_open(pack):
    team = await team_of(pack())
    add_grant(team, ["shell"])
    trust.revoke_key("ana")
    assert stored_powers(team) == set()


async def test_a_grant_for_a_url_does_not_cover_a_command_of_that_name(pack):
    by_url, by_command = await team_of(pack(BY_URL)), await team_of(pack(BY_COMMAND))
    add_grant(by_url, by_url.powers)
    assert "mcp:docs" in stored_powers(by_url) and "mcp:docs" not in stored_powers(by_command)
    add_grant(by_command, ["mcp:docs"])
    assert "mcp:docs" in stored_powers(by_command)


async def test_a_grant_needs_one_key_and_powers_that_mean_something(pack, tmp_path):
    with pytest.raises(mobpack.RefusedError, match="no trusted key"):
        add_grant(await team_of(pack().with_suffix("")), ["shell"])
    with pytest.raises(mobpack.InputError, match=r"no use for 'shel'\. Choose from: shell, "):
        add_grant(await team_of(pack()), ["shel"])
    sign(both := pack(), tmp_path / "bob")
    with pytest.raises(mobpack.InputError, match="signer="):
        add_grant(await team_of(both), ["shell"])
    assert list_grants() == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"format": 1', '"format": 2', "Upgrade"), ("{", "", "damaged"), ("solo", "duo", "damaged")],
)
async def test_a_newer_or_damaged_grant_is_refused_untouched(pack, home, old, new, message):
    team = await team_of(pack())
    add_grant(team, ["shell"])
    (file,) = (home / "config" / "grants").iterdir()
    file.write_text(text := file.read_text().replace(old, new))
    for use in stored_powers, lambda t: add_grant(t, ["shell"]), lambda t: remove_grant(t.name):
        with pytest.raises(mobpack.InputError, match=message):
            use(team)
    assert file.read_text() == text


def test_the_command_adds_lists_and_withdraws(pack):
    path = pack()
    run = ("run", path, "-p", "go", "-m", "rehearsal")
    assert "signed by ana" in cli("allow", "add", path, "shell", "shell:unattended").stdout
    cli(*run)
    cli("allow", "remove", "solo", "shell:unattended")
    (grant,) = json.loads(cli("allow", "list", "--json").stdout)
    assert (grant["pack"], grant["signer"], grant["powers"]) == ("solo", "ana", ["shell"])
    assert "granted nothing" in cli("allow", "remove", "solo").stdout
    cli(*run, status=3)
    assert "no grant names" in cli("allow", "remove", "solo", status=2).stderr
