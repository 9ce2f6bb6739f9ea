import gzip
import io
import json
import random
import tarfile
import tomllib
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from mobpack.packs.building import build
from mobpack.packs.keys import load_private_key
from mobpack.platform.pack_reading import complete
from mobpack_signing.digest import content_digest, is_executable
from tests.outside_data import OUTSIDE_DATA
from tests.packs.helpers import (
    DEFINITION,
    FILES,
    TEAM,
    cli,
    cli_json,
    contents,
    entry,
    make_team,
    meerkat_pack,
    open_bytes,
    packed_paths,
    read_files,
    refusal,
    saved,
    tar_files,
    write_files,
)

LOOSE = ("--trust-policy", "permissive")
SEED = "09" * 32
PUBLIC_KEY = "fd1724385aa0c75b64fb78cd602fa1d991fdebf76b13c58ed702eac835e9f618"
DIGEST = "194b7a8cab6625ad6b5ae5905caad72ea6939448cc5e161fd72286cf729c4b0c"
SIGNATURE = (
    "e2de7d709ad413bd23ae2ba8f75da0253d18697ddb5e9789b672817008e38753"
    "c64d86bd8de79eeae2e826f7d9ad1ff46f26a103081d615e100223c6c7fae104"
)
HASHES = {
    "skills/browser-guide.md": "059efb2d82f3fbcdf54a7bb0851cab8af04a84d714f72c84b70be4381bbe8897",
    "definition.json": "116f8e51a36dd366572171347acae5a87b591033f158f940c2922d91bd9b238a",
    "manifest.toml": "455d2c88cd412671932dfc74afc34cc31ce702384122c52ae490a46d9f4a2a2c",
}


@pytest.fixture
def signed_files(ana):
    report = build(make_team(form="meerkat"), "team.mobpack", sign=ana, format="meerkat")
    return tar_files(Path(report.path).read_bytes())


def test_meerkats_digest_and_signature_vector_is_reproduced():
    assert content_digest((path, sha, False) for path, sha in HASHES.items()) == DIGEST
    key = load_private_key(saved(f"  {SEED}\r\n".encode(), "seed"))
    assert (key.public_key, key.sign(bytes.fromhex(DIGEST)).hex()) == (PUBLIC_KEY, SIGNATURE)


def test_only_hooks_are_executable_in_the_digest():
    files = {"hooks/run.sh": b"echo run\n", "skills/a.md": b"#!x"}
    records = [(p, sha256(data).hexdigest(), is_executable(p, data)) for p, data in files.items()]
    expected = "5e4625cc1ea2ec8ddcd920a2d998211d0fe3a224cad428eadcd8c58b5b326526"
    assert content_digest(records) == expected


@pytest.mark.outside_data
def test_the_pack_that_meerkat_signed_verifies_and_we_sign_it_alike():
    folder = OUTSIDE_DATA / "corpus/browser-safe-signed"
    pack = saved(meerkat_pack(read_files(folder)))
    assert refusal("verify", pack) == "unknown_signer"
    store = saved(f'[signers]\n"browser-smoke" = "{PUBLIC_KEY}"\n'.encode(), "trusted-signers.toml")
    cli("trust", "add", store)
    report = cli_json("verify", pack)
    assert (report["digest"], report["signers"][0]["name"]) == (DIGEST, "browser-smoke")

    assert build(folder, "ours.mobpack").digest == DIGEST
    build(folder, "again.mobpack", sign=saved(SEED.encode(), "seed"), format="meerkat")
    written = tar_files(Path("again.mobpack").read_bytes())["signature.toml"]
    assert tomllib.loads(written.decode())["signature"] == SIGNATURE


def test_what_we_write_follows_meerkats_rules(ana):
    files = {"hooks/run.sh": "echo", "z/" + "long" * 40: "x"}
    report = build(make_team(files=files, form="meerkat"), "a", sign=ana, format="meerkat")
    data = Path("a").read_bytes()
    assert data[3:8] == bytes(5)  # no name and no time in the gzip header
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        modes = {member.name: (member.mode, member.mtime, member.uid) for member in archive}
    assert list(modes) == [*sorted([*FILES, *files]), "signature.toml"]
    assert (modes["hooks/run.sh"], modes["manifest.toml"]) == ((0o755, 0, 0), (0o644, 0, 0))
    said = tomllib.loads(tar_files(data)["signature.toml"].decode())
    assert (said["signer_id"], said["digest"], said["timestamp"][-1]) == ("ana", report.digest, "Z")
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(said["public_key"]))
    key.verify(bytes.fromhex(said["signature"]), bytes.fromhex(report.digest))
    assert build("team", "b").digest == report.digest


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_every_tar_dialect_and_path_spelling_reads_alike(format):
    files = FILES | {"assets/" + "dossier é/" * 12 + "a.txt": b"deep"}
    spelt = {"./" + path.replace("skills/", "skills\\"): data for path, data in files.items()}
    folders = [entry(".", tarfile.DIRTYPE), entry("empty", tarfile.DIRTYPE)]
    pack = open_bytes(meerkat_pack(dict(reversed(spelt.items())), *folders, format=format))
    assert contents(pack) == files
    assert pack.digest == open_bytes(meerkat_pack(files)).digest


def test_files_of_a_large_pack_are_read_in_any_order():
    chance = random.Random(1)
    files = {f"assets/{n}": chance.randbytes(900_000) + bytes(3_000_000) for n in range(7)}
    pack = open_bytes(meerkat_pack(files | FILES))
    assert len(pack.archive.body.starts) > 4
    for path in chance.sample(sorted(files), len(files)):
        assert complete(pack.read(path)) == files[path]


@pytest.mark.parametrize(
    "data",
    [
        meerkat_pack(FILES, entry("link", tarfile.SYMTYPE, linkname="skills")),
        meerkat_pack(FILES, entry("link", tarfile.LNKTYPE, linkname="manifest.toml")),
        meerkat_pack(FILES, entry("device", tarfile.CHRTYPE)),
        meerkat_pack(FILES, entry("global", tarfile.XGLTYPE)),
        meerkat_pack(FILES, entry("../folder", tarfile.DIRTYPE)),
        meerkat_pack(FILES, entry("./manifest.toml")),
        meerkat_pack(FILES, entry("not-utf8-\udcff")),
        meerkat_pack(FILES, entry("a", pax_headers={"size": "9"}), format=tarfile.PAX_FORMAT),
        meerkat_pack(after=b"hidden"),
        meerkat_pack() + gzip.compress(b"second member"),
        meerkat_pack()[:-3],
    ],
    ids=[
        "symlink",
        "hard link",
        "device",
        "global PAX",
        "folder outside",
        "duplicate",
        "invalid UTF-8",
        "two sizes",
        "after the tar",
        "after the gzip",
        "cut short",
    ],
)
def test_what_could_escape_the_digest_is_refused(data):
    assert refusal("unpack", saved(data), "-o", "out", *LOOSE) in ("bad_path", "altered")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("skills/lead.md", b"fix", b"fox"),
        ("signature.toml", b"timestamp", b"time"),
        ("signature.toml", b'"ana"', b'" "'),
        ("signature.toml", b'signature = "', b'signature = "00'),
    ],
)
def test_a_changed_file_or_signature_is_refused_under_either_policy(signed_files, path, old, new):
    signed_files[path] = signed_files[path].replace(old, new)
    assert refusal("verify", saved(meerkat_pack(signed_files)), *LOOSE) == "bad_signature"


def test_the_unsigned_id_and_time_are_never_believed(signed_files):
    signed_files["signature.toml"] = signed_files["signature.toml"].replace(b'"ana"', b'"boss"')
    [signer] = cli_json("verify", saved(meerkat_pack(signed_files)))["signers"]
    assert (signer["name"], signer["signed_at"]) == ("ana", None)


def test_a_known_id_with_another_key_is_refused_under_either_policy(ana, bo):
    build(make_team(), "team.mobpack", sign=bo, signer="ana", format="meerkat")
    assert refusal("verify", "team.mobpack", *LOOSE) == "wrong_key"


def test_revocation_applies_to_meerkats_signatures(signed_files):
    cli("trust", "revoke", "ana")
    assert refusal("verify", "team.mobpack", *LOOSE) == "revoked"


def test_sign_keeps_meerkats_format_and_never_drops_anothers_signature(ana, bo):
    pack = saved(meerkat_pack())
    digest = cli_json("sign", pack, "--key", ana)["digest"]
    assert "one signature" in cli("sign", pack, "--key", bo, status=2).stderr
    assert "cannot expire" in cli("sign", pack, "--key", ana, "--expires", "1d", status=2).stderr
    report = cli_json("verify", pack)
    assert (report["format"], report["digest"]) == ("meerkat", digest)


@pytest.mark.parametrize("container", ["mobpack", "meerkat"])
def test_a_stale_signature_file_is_not_packed(signed_files, container):
    report = build(write_files("extracted", signed_files), "again.mobpack", format=container)
    assert packed_paths(report.path) == FILES.keys()
    assert [each.path for each in report.left_out] == ["signature.toml"]


def test_a_team_that_relies_on_what_meerkat_ignores_is_refused_by_name():
    make_team(files={"mobpack.toml": TEAM.format(name="triage", more="") + "count = 3\n"})
    assert "profiles.lead.count" in cli("build", "team", "--format", "meerkat", status=2).stderr
    assert not Path("team.mobpack").exists()


def test_a_pack_that_we_could_not_read_back_is_not_written():
    make_team(files={"assets/zeros": bytes(48 << 20)})
    assert "repetitive" in cli("build", "team", "--format", "meerkat", status=2).stderr


def test_a_hex_seed_is_imported_and_never_taken_for_a_public_key(home):
    seed = saved(SEED.encode(), "signing.key")
    assert "keygen --from" in cli("trust", "add", seed, status=2).stderr
    assert cli_json("keygen", "--from", seed, "-o", "new.key")["public_key"] == PUBLIC_KEY
    cli("trust", "add", saved(PUBLIC_KEY.upper().encode(), "signing.pub"))
    cli("verify", build(make_team(), "team.mobpack", sign="new.key").path)


def test_powers_come_from_the_definition_and_not_from_what_a_pack_declares():
    profile = DEFINITION["profiles"]["lead"] | {"tools": {"shell": True}}
    definition = json.dumps(DEFINITION | {"profiles": {"lead": profile}}).encode()
    pack = saved(meerkat_pack(FILES | {"definition.json": definition}))
    assert "shell" in cli_json("inspect", pack)["powers"]


def test_a_step_schema_is_never_read_from_the_host():
    Path("host.json").write_text("{}")
    step = {"role": "lead", "message": "Go", "expected_schema_ref": "host.json"}
    definition = json.dumps(DEFINITION | {"flows": {"main": {"steps": {"one": step}}}}).encode()
    pack = saved(meerkat_pack(FILES | {"definition.json": definition}))
    assert "host.json" in cli("verify", pack, *LOOSE, status=2).stderr


def test_bad_defaults_stop_build_sign_and_verify_alike(ana):
    files = FILES | {"config/defaults.toml": b'max_tokens = "many"'}
    pack = saved(meerkat_pack(files))
    write_files("team", files)
    for command in (("build", "team"), ("sign", pack, "--key", ana), ("verify", pack, *LOOSE)):
        assert "config/defaults.toml" in cli(*command, status=2).stderr
