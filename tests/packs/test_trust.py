import base64
import json
import os
import subprocess
import time
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

import msgspec
import pytest
from cryptography.hazmat.primitives import serialization

from mobpack.packs.building import build
from mobpack.packs.keys import keygen, load_public_key
from mobpack.packs.signer import PackSigner
from mobpack.packs.signing import sign, verify
from mobpack.packs.trust import add_key, trust_policy
from mobpack.platform.pack_reading import NativePlatform, complete
from mobpack_signing import ed25519, envelope
from mobpack_signing.errors import InputError
from mobpack_signing.trust import TrustError, TrustPolicy
from tests.packs.helpers import (
    FILES,
    cli,
    cli_json,
    forge,
    make_team,
    open_bytes,
    refusal,
    saved,
    tar_files,
    with_envelopes,
)

LOOSE = ("--trust-policy", "permissive")


def test_five_packs_give_one_success_and_four_different_messages(signed, ana, bo):
    cli("keygen", "-o", "cy.key")
    cli("trust", "revoke", "cy.key.pub")
    packs = {
        "not signed": build("team", "unsigned").path,
        "unknown key": build("team", "unknown", sign=bo).path,
        "revoked key": build("team", "revoked", sign="cy.key").path,
        "altered": saved(forge(key=ana, edit_body=lambda body: body.replace(b"fix", b"fox"))),
    }
    assert "signer  ana (SHA256:" in cli("verify", signed).stdout
    for words, pack in packs.items():
        said = cli("verify", pack, status=3).stderr
        assert [each for each in packs if each in said] == [words]


def test_a_refusal_names_the_command_that_allows_the_pack(bo):
    build(make_team(), "team.mobpack", sign=bo)
    assert "--key KEY.pub" in cli("verify", "team.mobpack", status=3).stderr
    cli("verify", "team.mobpack", "--key", "bo.key.pub")
    assert refusal("verify", "team.mobpack") == "unknown_signer"
    loose = cli("verify", "team.mobpack", *LOOSE)
    assert "warning" in loose.stderr and "not trusted" in loose.stdout


def test_a_signer_is_shown_by_the_readers_name_and_never_by_its_claim(ana, bo):
    build(make_team(), "team.mobpack", sign=bo, signer="ana")
    assert refusal("verify", "team.mobpack") == "unknown_signer"
    assert cli_json("verify", "team.mobpack", *LOOSE)["signers"] == []
    cli("trust", "add", "bo.key.pub", "--name", "contractor")
    assert [s["name"] for s in cli_json("verify", "team.mobpack")["signers"]] == ["contractor"]


def test_a_threshold_counts_distinct_trusted_keys(signed, ana, bo):
    cli("sign", signed, "--key", ana, "--signer", "someone else")
    repeated = saved(with_envelopes(Path(signed).read_bytes(), lambda found: found * 2))
    assert refusal("verify", repeated, "--threshold", 2) == "threshold_not_met"
    assert cli_json("sign", signed, "--key", bo)["signatures"] == 2
    assert refusal("verify", signed, "--threshold", 2) == "threshold_not_met"
    both = cli_json("verify", signed, "--threshold", 2, "--key", "bo.key.pub")
    assert [signer["name"] for signer in both["signers"]] == ["ana", "bo"]


def test_revocation_beats_the_key_option_the_permissive_policy_and_adding_again(signed):
    cli("trust", "revoke", "ana.key.pub")
    assert refusal("verify", signed, "--key", "ana.key.pub", *LOOSE) == "revoked"
    assert refusal("trust", "add", "ana.key.pub") == "revoked"
    assert [key["status"] for key in cli_json("trust", "list")] == ["revoked"]


def test_a_new_key_carries_a_pack_past_the_revocation_of_the_old_one(signed, bo):
    cli("sign", signed, "--key", bo)
    cli("trust", "add", "bo.key.pub")
    cli("trust", "revoke", "ana")
    report = cli_json("verify", signed)
    assert [signer["name"] for signer in report["signers"]] == ["bo"]
    assert "revoked" in report["warnings"][0]
    assert refusal("verify", signed, "--threshold", 2, *LOOSE) == "revoked"


def test_a_removed_key_is_unknown_again(signed):
    [key] = cli_json("trust", "list")
    cli("trust", "remove", key["fingerprint"])
    assert refusal("verify", signed) == "unknown_signer"
    cli("trust", "remove", "ana.key.pub", status=2)
    cli("trust", "revoke", "nobody", status=2)


def test_a_signature_stops_counting_when_it_expires(signed, ana):
    cli("sign", signed, "--key", ana, "--expires", "2d")
    data = Path(signed).read_bytes()
    assert open_bytes(data, trust_policy(), clock=lambda: time.time() + 86_400).signers
    with pytest.raises(TrustError, match="expired"):
        open_bytes(data, trust_policy(), clock=lambda: time.time() + 3 * 86_400)
    for wrong in ("2001-01-01", "soon", "90"):
        cli("sign", signed, "--key", ana, "--expires", wrong, status=2)


def test_a_key_can_be_limited_to_pack_names(signed, ana):
    cli("trust", "add", "ana.key.pub", "--pack", "billing-*")
    cli("trust", "add", "ana.key.pub", "--name", "renamed")
    assert refusal("verify", signed) == "wrong_pack"
    meerkat = build("team", "meerkat.mobpack", sign=ana, format="meerkat")
    assert refusal("verify", meerkat.path) == "wrong_pack"
    cli("verify", build(make_team("other", name="billing-eu"), "b.mobpack", sign=ana).path)


def test_a_limited_key_cannot_pass_a_team_off_under_another_name(ana):
    cli("trust", "add", "ana.key.pub", "--pack", "billing")
    pack = saved(forge(key=ana, edit_index=lambda index: index.update(name="billing")))
    assert refusal("verify", pack) == "altered"


def test_an_old_release_cannot_be_rolled_back_to(signed, ana):
    meerkat = build("team", "meerkat.mobpack", sign=ana, format="meerkat")
    cli("trust", "add", "ana.key.pub", "--signed-after", "2020-01-01")
    cli("verify", signed)
    assert refusal("verify", meerkat.path) == "too_old"  # its time is not signed
    add_key("ana.key.pub", signed_after=datetime.now(UTC) + timedelta(minutes=1))
    assert refusal("verify", signed) == "too_old"


def test_a_signature_is_a_standard_envelope_around_an_in_toto_statement(signed):
    files = tar_files(Path(signed).read_bytes())
    found = json.loads(files[".mobpack/signatures.jsonl"])
    payload = base64.b64decode(found["payload"])
    assert found["payloadType"] == "application/vnd.in-toto+json"
    message = b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload)
    key = serialization.load_pem_public_key(Path("ana.key.pub").read_bytes())
    key.verify(base64.b64decode(found["signatures"][0]["sig"]), message)
    statement = json.loads(payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert [subject["digest"] for subject in statement["subject"]] == [
        {"mobpack": cli_json("verify", signed)["digest"]},
        {"sha256": sha256(files[".mobpack/index.json"]).hexdigest()},
    ]


@pytest.mark.parametrize("edit", [(b'"ana"', b'"eve"'), (b'"signedAt":"2', b'"signedAt":"3')])
def test_the_signer_and_the_time_are_signed(signed, edit):
    def change(envelopes):
        assert edit[0] in envelopes[0].payload
        envelopes[0].payload = envelopes[0].payload.replace(*edit)
        return envelopes

    pack = saved(with_envelopes(Path(signed).read_bytes(), change))
    assert refusal("verify", pack, *LOOSE) == "bad_signature"


def test_a_signature_cannot_be_moved_to_another_pack(signed, ana):
    envelopes = open_bytes(Path(signed).read_bytes()).archive.envelopes
    pack = saved(with_envelopes(forge(FILES | {"more": b"x"}), lambda found: envelopes))
    assert refusal("verify", pack, *LOOSE) == "bad_signature"
    assert refusal("sign", pack, "--key", ana) == "altered"


def test_a_newer_kind_of_signature_is_refused_by_name(ana, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(envelope, "PREDICATE_TYPE", "urn:mobpack:signature:v2")
        pack = saved(forge(key=ana))
    assert refusal("verify", pack) == "newer_format"


def test_sign_refuses_a_pack_whose_team_does_not_load(ana):
    data = forge({path: FILES[path] for path in ("manifest.toml", "definition.json")})
    assert "skills/lead.md" in cli("sign", saved(data), "--key", ana, status=2).stderr
    assert Path("forged.mobpack").read_bytes() == data


def test_a_key_that_anyone_can_sign_for_never_counts():
    neutral = (1).to_bytes(32, "little")
    check = NativePlatform().verify_signature
    assert not complete(ed25519.holds(check, neutral, neutral + bytes(32), b"anything"))
    assert "weak" in cli("trust", "add", saved(neutral.hex().encode(), "x.pub"), status=2).stderr


def test_the_list_of_weak_points_is_the_whole_small_subgroup():
    field = 2**255 - 19
    d = -121665 * pow(121666, -1, field)

    def doubled(y):
        xx = (y * y - 1) * pow(d * y * y + 1, -1, field)
        return (y * y + xx) * pow(1 - d * xx * y * y, -1, field) % field

    weak = ed25519._SMALL_ORDER_Y
    assert len(weak) == 5  # eight points, of which three pairs share a y
    assert {doubled(doubled(doubled(y))) for y in weak} == {1}


def test_nothing_is_trusted_because_of_the_working_directory(bo):
    build(make_team(), "team.mobpack", sign=bo)
    Path(".rkat").mkdir()
    Path(".rkat/trusted-signers.toml").write_text(
        f'[signers]\nbo = "{load_public_key("bo.key.pub")}"'
    )
    assert refusal("verify", "team.mobpack") == "unknown_signer"
    cli("trust", "add", ".rkat/trusted-signers.toml")
    cli("verify", "team.mobpack")


@pytest.mark.parametrize("text", ['{"format": 2, "key": []}', "{ damaged"])
def test_a_revocation_that_cannot_be_read_stops_everything(signed, bo, home, text):
    cli("trust", "revoke", "bo.key.pub")
    [record] = home.rglob("*.revoked.json")
    record.write_text(text)
    assert record.name in cli("verify", signed, status=2).stderr
    cli("trust", "revoke", "bo.key.pub", status=2)
    assert record.read_text() == text


def test_a_policy_round_trips_through_json(ana, bo):
    cli("trust", "add", "ana.key.pub", "--pack", "a*", "--signed-after", "2020-01-01")
    cli("trust", "revoke", "bo.key.pub")
    policy = trust_policy(threshold=2)
    assert msgspec.json.decode(msgspec.json.encode(policy), type=TrustPolicy) == policy


def test_keys_are_private_and_never_overwritten(ana):
    assert Path(ana).stat().st_mode & 0o777 == 0o600
    before = Path(ana).read_bytes()
    cli("keygen", "-o", ana, status=2)
    assert Path(ana).read_bytes() == before
    Path("other.pub").symlink_to("nowhere")
    cli("keygen", "-o", "other", status=2)
    assert not Path("other").exists() and not Path("nowhere").exists()


def test_a_key_with_a_passphrase(signed, monkeypatch):
    cli("keygen", "-o", "locked.key", "--passphrase", input="pass wörd\npass wörd\n")
    signing = ("sign", signed, "--key", "locked.key")
    assert "MOBPACK_KEY_PASSPHRASE" in cli(*signing, status=2).stderr
    monkeypatch.setenv("MOBPACK_KEY_PASSPHRASE", "wrong")
    assert "passphrase is wrong" in cli(*signing, status=2).stderr
    monkeypatch.setenv("MOBPACK_KEY_PASSPHRASE", "pass wörd")
    cli(*signing)
    cli("verify", signed, "--key", "locked.key.pub", "--threshold", 2)


@pytest.mark.parametrize("passphrase", ["", "a phrase"])
def test_an_existing_openssh_key_signs_and_keeps_its_fingerprint(passphrase, monkeypatch):
    monkeypatch.setenv("MOBPACK_KEY_PASSPHRASE", passphrase)
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", passphrase, "-f", "id"], check=True)
    build(make_team(), "team.mobpack", sign="id")
    [signer] = cli_json("verify", "team.mobpack", "--key", "id.pub")["signers"]
    listed = subprocess.check_output(["ssh-keygen", "-lf", "id.pub"], text=True)
    assert signer["fingerprint"] == listed.split()[1]


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n"])
def test_a_key_comes_from_the_environment(ana, monkeypatch, line_break):
    monkeypatch.setenv("RELEASE_KEY", Path(ana).read_text().replace("\n", line_break))
    Path(ana).unlink()
    make_team()
    cli("build", "team", "--sign", "env:RELEASE_KEY")
    cli("verify", "team.mobpack")
    assert "UNSET" in cli("sign", "team.mobpack", "--key", "env:UNSET", status=2).stderr


def test_the_wrong_kind_of_key_is_explained_and_never_printed(signed, ana):
    subprocess.run(["ssh-keygen", "-qt", "ecdsa", "-N", "", "-f", "curve"], check=True)
    text = Path(ana).read_text()
    for arguments, words in [
        (("sign", signed, "--key", "ana.key.pub"), "is a public key"),
        (("sign", signed, "--key", "curve"), "not an Ed25519 key"),
        (("sign", signed, "--key", signed), "not a private key"),
        (("sign", signed, "--key", "missing"), "cannot read"),
        (("sign", signed, f"--key={text}"), "a key's text"),
        (("trust", "add", ana), "is a private key"),
        (("trust", "revoke", "--", text), "a key's text"),
        (("trust", "add", "curve.pub"), "not an Ed25519 key"),
    ]:
        said = cli(*arguments, status=2).output
        assert words in said and text.splitlines()[1] not in said


def while_signing(monkeypatch, act):
    """Do `act` once, after the next `sign` has read its pack and before it has replaced it."""
    seal = PackSigner.envelope

    def interrupted(*arguments):
        monkeypatch.setattr(PackSigner, "envelope", seal)
        act()
        return seal(*arguments)

    monkeypatch.setattr(PackSigner, "envelope", interrupted)


def test_of_two_signers_at_once_one_is_told_to_sign_again(signed, bo, monkeypatch):
    def second():
        with pytest.raises(InputError, match="Sign it again"):
            sign(signed, "cy.key")

    keygen("cy.key")
    while_signing(monkeypatch, second)
    assert sign(signed, bo).signatures == 2
    assert sign(signed, "cy.key").signatures == 3


def test_signing_does_not_undo_a_build_that_ends_meanwhile(signed, ana, bo, monkeypatch):
    while_signing(monkeypatch, lambda: build(make_team(name="newer"), signed, sign=ana))
    with pytest.raises(InputError, match="Sign it again"):
        sign(signed, bo)
    assert verify(signed).name == "newer"


@pytest.mark.parametrize("failing", [1, 2])
def test_a_keygen_that_fails_leaves_nothing_in_the_way(monkeypatch, failing):
    calls = []

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) == failing:
            raise OSError("the disk is full")

    monkeypatch.setattr(os, "fsync", fsync)
    cli("keygen", "-o", "me.key", status=2)
    cli("keygen", "-o", "me.key")


def test_a_key_s_name_may_start_with_a_tilde():
    cli("trust", "revoke", "~no-such-user", status=2)
    cli("keygen", "-o", "~me.key")
    cli("trust", "add", "~me.key.pub")
    cli("build", make_team(), "--sign", "~me.key")
    cli("verify", "team.mobpack")


def test_keys_that_powershell_saved_as_utf_16_work(bo):
    for file in Path(bo), Path(f"{bo}.pub"):
        file.write_text(file.read_text(), "utf-16", newline="\r\n")
    cli("build", make_team(), "--sign", bo)
    cli("verify", "team.mobpack", "--key", f"{bo}.pub")


@pytest.mark.parametrize("form", ["pem", "openssh"])
def test_a_file_of_several_keys_is_not_taken_for_its_first(ana, bo, form):
    texts = [Path(f"{key}.pub").read_bytes() for key in (bo, ana)]
    if form == "openssh":
        as_line = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        texts = [serialization.load_pem_public_key(text).public_bytes(*as_line) for text in texts]
    Path("both.pub").write_bytes(b"\n".join(texts))
    for verb in "add", "revoke":
        assert "holds 2 keys" in cli("trust", verb, "both.pub", status=2).stderr


def test_converting_an_encrypted_key_asks_for_its_passphrase(monkeypatch):
    old = keygen("old.key", passphrase="word")
    monkeypatch.setattr("mobpack.cli.commands.keygen.ask_passphrase", lambda: "word")
    assert cli_json("keygen", "--from", "old.key", "-o", "new")["fingerprint"] == old.fingerprint


@pytest.mark.parametrize("option", ["--name", "--pack"])
def test_a_name_that_is_not_utf_8_is_refused(bo, option):
    assert "UTF-8" in cli("trust", "add", f"{bo}.pub", option, "\udcff", status=2).stderr
