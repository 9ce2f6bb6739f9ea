import os
import random
import signal
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from mobpack.cli.commands import build as build_cli
from mobpack.packs import framed
from mobpack.packs.building import build
from mobpack.packs.signing import verify
from mobpack_signing.errors import InputError
from tests.packs.helpers import (
    FILES,
    PERMISSIVE,
    PROMPT,
    TEAM,
    cli,
    cli_json,
    make_team,
    names_here,
    packed_paths,
    plain_tar,
    read_files,
    tar_files,
    write_files,
)

FORMS = ["mobpack.toml", "mob.toml", "meerkat"]
LOOSE = ("--trust-policy", "permissive")


def assets(megabytes):
    chance = random.Random(megabytes)
    small = {f"assets/n/{n}.txt": chance.randbytes(n * 37).hex() for n in range(60)}
    return small | {"assets/big.bin": chance.randbytes(int(megabytes * 1e6)), "assets/empty": b""}


@pytest.mark.parametrize("megabytes", [0, 9])
def test_tar_opens_a_pack_before_and_after_signing_with_the_same_digest(ana, megabytes):
    files = assets(megabytes) | {"assets/" + "long é name/" * 12 + "x.txt": "deep"}
    built = build(make_team(files=files, form="meerkat"), "team.mobpack")
    for folder in ("before", "after"):
        Path(folder).mkdir()
        subprocess.run(["tar", "--zstd", "-xf", "team.mobpack", "-C", folder], check=True)
        found = read_files(folder)
        assert found.pop(".mobpack/index.json")
        assert bool(found.pop(".mobpack/signatures.jsonl")) == (folder == "after")
        assert found == read_files("team")
        assert cli_json("sign", "team.mobpack", "--key", ana)["digest"] == built.digest
    assert verify("team.mobpack").digest == built.digest
    assert build("after", "again.mobpack").digest == built.digest


@pytest.mark.parametrize("megabytes", [0, 9])
@pytest.mark.parametrize("form", FORMS)
def test_unpacking_and_rebuilding_elsewhere_gives_the_same_bytes(form, megabytes, bo, monkeypatch):
    files = assets(megabytes) | {"assets/old.key": Path(bo).read_bytes(), ".env": "A=1"}
    build(make_team(files=files, form=form), "first.mobpack")
    cli("unpack", "first.mobpack", "-o", "other/place", *LOOSE)
    for path in Path("other").rglob("*"):
        os.utime(path, (86_400, 86_400))
        path.chmod(0o700)
    monkeypatch.setattr(os, "cpu_count", lambda: 7)
    build("other/place", "second.mobpack")
    assert Path("first.mobpack").read_bytes() == Path("second.mobpack").read_bytes()


def test_an_index_larger_than_the_room_left_for_it_still_fits(monkeypatch):
    monkeypatch.setattr(framed.Layout, "room_for_head", lambda layout: 100)
    build(make_team(files=assets(5)), "team.mobpack")
    assert verify("team.mobpack", PERMISSIVE).files == 65


@pytest.mark.parametrize("container", ["mobpack", "meerkat"])
@pytest.mark.parametrize("form", FORMS)
def test_secrets_and_outputs_are_in_no_byte_and_the_build_says_so(form, container, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "SECRET-variable")
    monkeypatch.setenv("MOBPACK_HOME", "team/assets/home")
    private = {
        ".env": "SECRET",
        ".git/config": "SECRET",
        "assets/.env.production": "SECRET",
        "assets/.hg/store": "SECRET",
        "assets/py/pyvenv.cfg": "SECRET",
        "assets/old.mobpack": "SECRET",
        "assets/site/site.json": '{"mobpack_site": 1, "SECRET": 1}',
        "assets/home/data/runs": "SECRET",
    }
    make_team(files=private | {"assets/kept.txt": "kept"}, form=form, more='include = ["**"]')
    cli("keygen", "-o", "team/assets/notes.txt")
    key = Path("team/assets/notes.txt").absolute()
    for _ in range(2):
        said = cli("build", "team", "-o", "team/out", "--sign", key, "--format", container).stderr
    data = plain_tar(Path("team/out").read_bytes())
    assert b"SECRET" not in data
    assert key.read_bytes().splitlines()[1] not in data
    assert packed_paths("team/out") - {"signature.toml", "mobpack.json"} == {
        *FILES,
        "assets/kept.txt",
        "assets/notes.txt.pub",
    }
    shown = tuple(line.split()[2] for line in said.splitlines() if line.startswith("left out"))
    assert all(path.startswith(shown) for path in [*private, "assets/notes.txt", "out"]), said


def private_keys():
    pem, der, formats = (
        serialization.Encoding.PEM,
        serialization.Encoding.DER,
        serialization.PrivateFormat,
    )
    plain, locked = serialization.NoEncryption(), serialization.BestAvailableEncryption(b"word")
    edwards, curve = ed25519.Ed25519PrivateKey.generate(), ec.generate_private_key(ec.SECP256R1())
    pkcs8 = edwards.private_bytes(pem, formats.PKCS8, plain)
    return {
        "pkcs8": pkcs8,
        "windows": b"\xef\xbb\xbf" + pkcs8.replace(b"\n", b"\r\n"),
        "after other text": b"some certificate\n" * 500 + pkcs8,
        "in json": b'{"private_key": "%b"}' % pkcs8.replace(b"\n", b"\\n"),
        "in yaml": b"key: |\n    " + pkcs8.replace(b"\n", b"\n    "),
        "openssh": edwards.private_bytes(pem, formats.OpenSSH, plain),
        "encrypted": edwards.private_bytes(pem, formats.PKCS8, locked),
        "with headers": curve.private_bytes(pem, formats.TraditionalOpenSSL, locked),
        "der": edwards.private_bytes(der, formats.PKCS8, plain),
        "der curve": curve.private_bytes(der, formats.TraditionalOpenSSL, plain),
        "meerkat": edwards.private_bytes_raw().hex().encode() + b"\n",
    }


def test_private_keys_are_known_by_content_and_look_alikes_are_kept():
    keys = {f"assets/{name}.txt": key for name, key in private_keys().items()}
    harmless = {
        "assets/guide.md": "It starts with -----BEGIN PRIVATE KEY----- and you must not share it.",
        "assets/data.sha256": "ab" * 32,
        "assets/numbers.csv": "0,1,2\n",
    }
    report = build(make_team(files=keys | harmless), "team.mobpack")
    assert {(each.path, each.reason) for each in report.left_out} == {
        (path, "private key") for path in keys
    }
    assert packed_paths("team.mobpack") >= harmless.keys()
    assert not packed_paths("team.mobpack") & keys.keys()


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_private_key_is_known_in_utf_16(encoding):
    texts = {"assets/a": private_keys()["pkcs8"].decode(), "assets/b": "ab" * 32, "assets/c": "hi"}
    files = {path: f"\ufeff{text}\r\n".encode(encoding) for path, text in texts.items()}
    report = build(make_team(files=files), "team.mobpack")
    assert [each.path for each in report.left_out] == ["assets/a", "assets/b"]


def test_a_prompt_that_holds_a_key_stops_the_build():
    make_team(files={"skills/lead.md": b"Use this:\n" + private_keys()["pkcs8"]})
    assert "skills/lead.md" in cli("build", "team", "-o", "team.mobpack", status=2).stderr
    assert names_here() == ["team"]


def test_our_form_packs_only_what_it_names():
    files = {"notes.md": "x", "data/a.csv": "x", "data/a.bak": "x", "assets/a/b": "x", "me/c": "x"}
    build(make_team(files=files, more='include = ["data/*.csv"]'), "team.mobpack")
    assert packed_paths("team.mobpack") - {"mobpack.json"} == {*FILES, "data/a.csv", "assets/a/b"}


@pytest.mark.parametrize(
    "patterns",
    [
        "# drafts\n*.tmp\n!keep.tmp\n/assets/brouillés/\n",
        "\ufeff*.tmp\r\n!keep.tmp\r\nassets\\brouillés\\\r\n",
    ],
    ids=["clean", "saved on Windows"],
)
def test_mobpackignore_leaves_files_out(patterns):
    files = dict.fromkeys(["assets/a.tmp", "assets/keep.tmp", "assets/brouillés/b"], "x")
    build(make_team(files=files | {".mobpackignore": patterns}, form="meerkat"), "team.mobpack")
    assert packed_paths("team.mobpack") == {*FILES, "assets/keep.tmp"}


def test_ignoring_a_file_that_the_team_needs_is_an_error():
    make_team(files={".mobpackignore": "skills/\n"})
    said = cli("build", "team", "-o", "team.mobpack", status=2).stderr
    assert "skills/lead.md" in said and ".mobpackignore" in said


def test_a_mobpackignore_in_a_subfolder_is_not_passed_over_in_silence():
    make_team(files={"assets/.mobpackignore": "private.csv", "assets/private.csv": "x"})
    assert "assets/.mobpackignore" in cli("build", "team", status=2).stderr


@pytest.mark.parametrize("make", [lambda path: path.symlink_to("gone"), Path.mkdir, os.mkfifo])
def test_a_mobpackignore_that_is_no_file_stops_the_build(make):
    make_team(files={"assets/private.csv": "x"})
    make(Path("team/.mobpackignore"))
    said = cli("build", "team", "-o", "team.mobpack", status=2).stderr
    assert ".mobpackignore is not a file" in said and not Path("team.mobpack").exists()


def test_a_link_inside_the_folder_is_packed_as_a_copy_and_reported():
    team = make_team(files={"shared/a.txt": "a", ".env": "SECRET", "assets/b": "b"})
    (team / "assets/file").symlink_to("../shared/a.txt")
    (team / "assets/folder").symlink_to("../shared")
    (team / "assets/innocent.txt").symlink_to("../.env")
    said = cli("build", "team", "-o", "team.mobpack").stderr
    found = tar_files(Path("team.mobpack").read_bytes())
    assert found["assets/file"] == found["assets/folder/a.txt"] == b"a"
    assert "assets/innocent.txt" not in found
    assert all(f"assets/{name}" in said for name in ("file", "folder", "innocent.txt"))


def test_links_that_cannot_be_packed_are_all_named_until_they_are_ignored():
    team = make_team(files={"assets/b": "b"})
    write_files("outside", {"secret": "SECRET"})
    links = {"out": "../../outside/secret", "far": "../../outside", "none": "x", "up": ".."}
    for name, target in (links | {"loop": "loop"}).items():
        (team / "assets" / name).symlink_to(target)
    said = cli("build", "team", "-o", "team.mobpack", status=2).stderr
    assert all(f"assets/{name} is a link" in said for name in [*links, "loop"])
    assert not Path("team.mobpack").exists()
    write_files(team, {".mobpackignore": "\n".join([*links, "loop"])})
    cli("build", "team", "-o", "team.mobpack")


def test_a_pipe_is_left_out_and_never_opened():
    team = make_team(form="meerkat")
    os.mkfifo(team / "pipe")
    assert [each.path for each in build(team, "team.mobpack").left_out] == ["pipe"]


@pytest.mark.parametrize(
    "names", [("A.txt", "a.txt"), ("é", "e\u0301"), ("D/a", "d/b"), ("a\x1bb",)]
)
def test_names_that_would_not_unpack_everywhere_stop_the_build(names):
    make_team(files={f"assets/{name}": "x" for name in names}, form="meerkat")
    assert "Rename it" in cli("build", "team", "-o", "team.mobpack", status=2).stderr


@pytest.mark.parametrize("name", ["../x", "/x", "C:x"])
def test_a_pack_name_that_is_a_path_stops_the_build(name):
    make_team(files={"manifest.toml": f'[mobpack]\nname="{name}"\nversion="1"'}, form="meerkat")
    cli("build", "team", "-o", "team.mobpack", status=2)
    assert names_here() == ["team"]


def test_a_missing_file_and_a_missing_role_are_reported_together_with_no_output():
    team = make_team(more="")
    flow = '[flows.main.steps.one]\nrole = "ghost"\nmessage = "Go"\n'
    text = TEAM.format(name="triage", more="").replace("lead.md", "gone.md") + flow
    write_files(team, {"mobpack.toml": text})
    said = cli("build", "team", "-o", "team.mobpack", status=2).stderr
    for part in ("mobpack.toml", "profiles.lead.skills", "gone.md", "steps.one.role", "ghost"):
        assert part in said
    assert names_here() == ["team"]


def test_a_source_saved_on_windows_or_a_mac_builds_like_a_clean_one():
    name = "skills/chef d'équipe.md"
    text = TEAM.format(name="triage", more="").replace("skills/lead.md", name)
    write_files("clean", {"mobpack.toml": text, name: PROMPT, "assets/ü b.txt": "x"})
    windows = "\ufeff" + text.replace("\n", "\r\n").replace("skills/", "skills\\\\")
    decomposed = {unicodedata.normalize("NFD", p): c for p, c in read_files("clean").items()}
    write_files("my équipe", decomposed | {"mobpack.toml": windows})
    clean, other = (build(folder, f"{folder}.mobpack") for folder in ("clean", "my équipe"))
    assert packed_paths(other.path) == packed_paths(clean.path)
    assert verify(other.path, PERMISSIVE).digest == clean.digest


def test_the_output_never_replaces_what_is_not_a_pack(ana):
    key = Path(ana).read_bytes()
    make_team()
    cli("build", "team", "-o", ana, status=2)
    cli("build", "team", "-o", "team", status=2)
    assert Path(ana).read_bytes() == key


def test_a_file_that_changes_under_the_build_fails_it_and_leaves_the_earlier_pack(signed):
    before = Path(signed).read_bytes()
    write_files("team", assets(5))

    def shorten(done, total):
        if done > 3e6:
            os.truncate("team/assets/big.bin", 10)

    with pytest.raises(InputError, match=r"big\.bin changed"):
        build("team", signed, progress=shorten)
    assert Path(signed).read_bytes() == before
    assert not list(Path().glob(".*"))


def test_a_write_that_fails_leaves_the_earlier_pack(signed):
    before = Path(signed).read_bytes()
    write_files("team", assets(9))
    command = f"ulimit -f 4000; {sys.executable} -m mobpack build team -o {signed}"
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert Path(signed).read_bytes() == before
    assert not list(Path().glob(".*"))


def mobpack_after(preparation, *arguments):
    """Run a command in a process of its own, which `preparation` dooms at an exact point."""
    script = f"import os, signal, sys\nfrom mobpack.cli import main\n{preparation}\nmain()"
    return subprocess.run([sys.executable, "-B", "-c", script, *arguments]).returncode


def signal_before_renaming(name):
    act = f"signal.raise_signal(signal.{name})"
    return f"sys.addaudithook(lambda event, _: event == 'os.rename' and {act})"


# The system kills the process, with no clean-up, in the write that passes one megabyte.
KILL_WHILE_WRITING = """
from resource import RLIMIT_CORE, RLIMIT_FSIZE, setrlimit
setrlimit(RLIMIT_CORE, (0, 0))
setrlimit(RLIMIT_FSIZE, (1 << 20, 1 << 20))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
"""
WRITERS = [["build", "team", "-o"], ["sign", "--key", "ana.key"]]


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("doom", [KILL_WHILE_WRITING, signal_before_renaming("SIGKILL")])
def test_a_killed_command_leaves_the_earlier_pack_whole(command, doom, ana):
    team = make_team(files=assets(4))
    before = Path(build(team, "team.mobpack").path).read_bytes()
    write_files(team, {"assets/new": "new"})
    assert -mobpack_after(doom, *command, "team.mobpack") in (signal.SIGXFSZ, signal.SIGKILL)
    (partial,) = Path().glob(".*.mobpack-tmp")
    assert partial.stat().st_size >= 1 << 20
    assert Path("team.mobpack").read_bytes() == before


@pytest.mark.parametrize("command", [*WRITERS, ["unpack", "-o", "empty"]])
def test_sigterm_leaves_no_temporary_file(command, signed):
    Path("empty").mkdir()
    before = read_files("."), names_here()
    assert mobpack_after(signal_before_renaming("SIGTERM"), *command, signed) == 130
    assert (read_files("."), names_here()) == before


def test_what_a_killed_unpack_left_is_named(signed):
    Path("empty").mkdir()
    mobpack_after(signal_before_renaming("SIGKILL"), "unpack", signed, "-o", "empty")
    (hidden,) = Path("empty").iterdir()
    assert hidden.name in cli("unpack", signed, "-o", "empty", status=2).stderr


def test_a_long_build_reports_progress_and_a_short_one_does_not(monkeypatch):
    make_team(files=assets(1))
    assert "packing" not in cli("build", "team").stderr
    monkeypatch.setattr(build_cli, "_LOG_SECONDS", 0)
    assert "packing: 1.1 MB of 1.1 MB" in cli("build", "team").stderr
    assert Path("team.mobpack").exists()
