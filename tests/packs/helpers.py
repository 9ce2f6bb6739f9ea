"""Source folders, the command line, and a maker of packs that the builder would never write."""

import gzip
import io
import json
import random
import tarfile
from hashlib import sha256
from pathlib import Path

import zstandard
from click.testing import CliRunner

from mobpack.cli import main
from mobpack.packs.framed import signatures_frame
from mobpack.packs.signer import PackSigner
from mobpack.platform.pack_reading import NativePlatform, complete
from mobpack_runtime.pack import MemorySource, open_pack, tar
from mobpack_signing.digest import content_digest
from mobpack_signing.envelope import Subject
from mobpack_signing.trust import TrustPolicy

PERMISSIVE = TrustPolicy(policy="permissive")
PROMPT = b"Find the cause before you name a fix.\n"
TEAM = """\
[mobpack]
name = "{name}"
version = "1.0.0"
{more}
[profiles.lead]
model = "openai/gpt-5.5"
skills = ["skills/lead.md"]
"""
MANIFEST = b'[mobpack]\nname = "triage"\nversion = "1.0.0"\n'
DEFINITION = {
    "id": "triage",
    "profiles": {"lead": {"model": "gpt-5.5", "skills": ["lead"], "tools": {"comms": True}}},
    "skills": {"lead": {"source": "path", "path": "skills/lead.md"}},
}
FILES = {
    "definition.json": json.dumps(DEFINITION).encode(),
    "manifest.toml": MANIFEST,
    "skills/lead.md": PROMPT,
}
MOB_TOML = """\
[mob]
id = "triage"
[profiles.lead]
model = "gpt-5.5"
skills = ["lead"]
[skills.lead]
source = "path"
path = "skills/lead.md"
"""


def write_files(folder, files):
    for path, content in files.items():
        file = Path(folder, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(folder)


def read_files(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def names_here():
    return sorted(path.name for path in Path().iterdir())


def make_team(folder="team", files=(), *, name="triage", more="", form="mobpack.toml"):
    forms = {
        "mobpack.toml": {"mobpack.toml": TEAM.format(name=name, more=more)},
        "mob.toml": {"mob.toml": MOB_TOML},
        "meerkat": FILES,
    }
    return write_files(folder, {"skills/lead.md": PROMPT, **forms[form], **dict(files)})


def knowledge_base(notes=200, searches=False):
    """A team with 8 kB for each note, and about as much again in pictures and one long table."""
    chance = random.Random(1)
    words = [chance.randbytes(3).hex() for _ in range(3_000)]
    files = {f"assets/notes/{n}.md": " ".join(chance.choices(words, k=1_150)) for n in range(notes)}
    files |= {f"assets/pictures/{n}.png": chance.randbytes(80_000) for n in range(notes // 20)}
    rows = (chance.randbytes(20).hex() for _ in range(notes * 100))
    files["assets/table.dat"] = "\0" + "\n".join(rows)
    if searches:
        files["mobpack.toml"] = TEAM.format(name="triage", more="") + "tools.builtins = true"
    return make_team(files=files)


def _replace_in(path, at, length, text):
    data = Path("team", path).read_bytes()
    Path("team", path).write_bytes(data[:at] + text + data[at + length :])


# Of `knowledge_base`, in this order.
EDITS = {
    "a prompt": lambda: _replace_in("skills/lead.md", 0, 0, b"Be brief. " * 60),
    "an added asset": lambda: write_files("team", {"assets/notes/1a.md": "A zebra. " * 200}),
    "a removed asset": lambda: Path("team/assets/notes/150.md").unlink(),
    "a line in a large file": lambda: _replace_in("assets/table.dat", 300_000, 0, b"a row\n"),
    "a byte in a picture": lambda: _replace_in("assets/pictures/3.png", 70_000, 4, b"\0\1\2\3"),
}


def cli(*arguments, status=0, input=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "--json", status=status).stdout)


def refusal(*arguments):
    """The code of the error with which a command exits 3."""
    return cli_json(*arguments, status=3)["error"]["code"]


def open_bytes(data, trust=PERMISSIVE, **options):
    return complete(open_pack(MemorySource(data), trust, NativePlatform(), **options))


def contents(pack):
    return {path: complete(pack.read(path)) for path in pack.files}


def plain_tar(data):
    """The tar inside a pack, by libraries that know nothing of mobpack."""
    if data[:2] == b"\x1f\x8b":
        return gzip.decompress(data)
    return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).readall()


def tar_files(data):
    with tarfile.open(fileobj=io.BytesIO(plain_tar(data))) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def packed_paths(pack):
    return {path for path in tar_files(Path(pack).read_bytes()) if not path.startswith(".mobpack/")}


def forge(files=FILES, *, key=None, edit_index=None, edit_body=None, edit_frame=None):
    """A pack in our container, with a fault put in after the hashes were taken."""
    body, entries = b"", []
    for path, content in files.items():
        body += tar.header(path, len(content))
        entry = {"path": path, "size": len(content), "sha256": sha256(content).hexdigest()}
        entries.append(entry | {"exec": False, "offset": len(body)})
        body += content + tar.padding(len(content))
    body = (edit_body or bytes)(body + tar.END)
    frame = (edit_frame or bytes)(zstandard.compress(body))
    index = {
        "format": 1,
        "name": "triage",
        "version": "1.0.0",
        "digest": content_digest((each["path"], each["sha256"], False) for each in entries),
        "files": entries,
        "frames": [{"packed": len(frame), "size": len(body)}],
    }
    if edit_index:
        edit_index(index)
    text = json.dumps(index).encode()
    subject = Subject(index["name"], index["version"], index["digest"], sha256(text).hexdigest())
    envelopes = [PackSigner(key, None, None, None).envelope(subject)] if key else []
    head = zstandard.compress(tar.member(".mobpack/index.json", text))
    return head + signatures_frame(envelopes) + frame


def with_envelopes(data, change):
    """The same pack with `change(envelopes)` as its signatures."""
    archive = open_bytes(data).archive
    head = archive.index_frame + signatures_frame(change(archive.envelopes))
    return head + data[archive.body.places[0] :]


def entry(name, kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    info.type = kind
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def meerkat_pack(files=FILES, *extra, format=tarfile.GNU_FORMAT, after=b""):
    """A tar.gz by the standard library. `extra` are entries with no content."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=format) as archive:
        for path, content in files.items():
            archive.addfile(entry(path, size=len(content)), io.BytesIO(content))
        for info in extra:
            archive.addfile(info)
    return gzip.compress(out.getvalue() + after, 6, mtime=0)


def saved(data, name="forged.mobpack"):
    Path(name).write_bytes(data)
    return name


def flip_in_asset(pack):
    """Change one byte well inside a large random asset at the end of the pack."""
    data = bytearray(Path(pack).read_bytes())
    data[-20_000] ^= 1
    Path(pack).write_bytes(data)
