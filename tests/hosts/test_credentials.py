"""NKeys and JWTs, against a broker that demands them."""

import base64
import json
import os

import nkeys
import pytest

import mobpack
from mobpack.hosts.broker import Broker
from tests.hosts.brokers import broker
from tests.hosts.placed_world import PlacedWorld
from tests.scenarios.test_roster import ask
from tests.scenarios.world import team

UNLIMITED = {"subs": -1, "data": -1, "payload": -1}


def new_key(kind):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), kind))


def public(key):
    return key.public_key.decode()


def jwt(issuer, subject, **claims):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    header = {"typ": "JWT", "alg": "ed25519-nkey"}
    body = {"iss": public(issuer), "sub": public(subject), "nats": claims | {"version": 2}}
    signed = b".".join(part(json.dumps(each).encode()) for each in (header, body))
    return (signed + b"." + part(issuer.sign(signed))).decode()


def by_nkey(user):
    """The broker's configuration, and the user's file."""
    return f"authorization {{ users = [{{ nkey = {public(user)} }}] }}", f"{user.seed.decode()}\n"


def by_jwt(user):
    operator = new_key(nkeys.PREFIX_BYTE_OPERATOR)
    system, account = new_key(nkeys.PREFIX_BYTE_ACCOUNT), new_key(nkeys.PREFIX_BYTE_ACCOUNT)
    limits = UNLIMITED | {"conn": -1, "disk_storage": -1, "streams": -1, "consumer": -1}
    configuration = f"""
        operator = {jwt(operator, operator, type="operator")}
        system_account = {public(system)}
        resolver = MEMORY
        resolver_preload {{
          {public(system)} = {jwt(operator, system, type="account")}
          {public(account)} = {jwt(operator, account, type="account", limits=limits)}
        }}
    """
    return configuration, (
        f"-----BEGIN NATS USER JWT-----\n{jwt(account, user, type='user', **UNLIMITED)}\n"
        "------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    )


@pytest.mark.parametrize(("variable", "make"), [("NATS_NKEY", by_nkey), ("NATS_CREDS", by_jwt)])
async def test_a_member_runs_behind_a_broker_that_checks_keys(
    tmp_path, monkeypatch, variable, make
):
    configuration, secret = make(new_key(nkeys.PREFIX_BYTE_USER))
    (tmp_path / "broker.conf").write_text(configuration)
    monkeypatch.setenv(variable, str(file := tmp_path / "secret"))
    with broker(tmp_path, "-c", tmp_path / "broker.conf") as url:
        file.write_text(make(new_key(nkeys.PREFIX_BYTE_USER))[1])
        with pytest.raises(mobpack.MobpackError, match="Authorization"):
            await Broker(url).connect()

        file.write_text(secret, encoding="utf-8-sig", newline="\r\n")  # as Notepad saves it
        world = PlacedWorld(url)
        mob = await world.open(team(), "through")
        await mob.spawn(mobpack.MemberSpec("a", "w", placement=world.hosts[0].id))
        assert (await ask(mob, "a", "hi")).output == "through"
        await world.stop(hosts_too=True)


@pytest.mark.parametrize("variable", ["NATS_NKEY", "NATS_CREDS"])
async def test_a_file_of_the_wrong_kind_is_named_and_no_secret_is(
    tmp_path, monkeypatch, nats_url, variable
):
    user = new_key(nkeys.PREFIX_BYTE_USER)
    other = by_jwt if variable == "NATS_NKEY" else by_nkey
    (tmp_path / "other").write_text(other(user)[1])
    (tmp_path / "empty").touch()
    for value in tmp_path / "other", tmp_path / "empty", user.seed.decode():
        monkeypatch.setenv(variable, str(value))
        with pytest.raises(mobpack.InputError, match=variable) as raised:
            await Broker(nats_url).connect()
        assert user.seed.decode() not in str(raised.value)
