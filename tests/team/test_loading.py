import base64
import json
import unicodedata
from contextlib import closing

import pytest

import mobpack
from mobpack.packs.building import build
from mobpack.packs.opening import open_pack, open_unverified
from mobpack.packs.source import read_source
from mobpack.packs.trust import trust_policy
from mobpack_runtime.errors import InputError
from mobpack_runtime.messages import Image
from mobpack_runtime.offline.rehearsal import rehearse
from mobpack_runtime.team import describe_team, load_team, team_from_definition
from tests.team.teams import (
    HEAD,
    LEAD,
    MANIFEST,
    PROFILE,
    definition,
    errors_of,
    findings,
    ours,
    step,
    write,
)

PROMPT = "Sois brève.\nMerci.\n"
MOB_TOML = '[mob]\nid = "t"\n[profiles.lead]\nmodel = "gpt-5.5"\nskills = ["s"]\n'


async def load(folder):
    with closing(await open_pack(folder)) as pack:
        return await load_team(pack)


def forms(path):
    """One team in each form, whose skill is written as `path`."""
    skill = {"source": "path", "path": path}
    written = definition(profiles={"lead": PROFILE | {"skills": ["s"]}}, skills={"s": skill})
    return [
        MANIFEST | {"definition.json": json.dumps(written, indent=1, ensure_ascii=False)},
        {"mob.toml": f"{MOB_TOML}[skills.s]\nsource = 'path'\npath = '{path}'\n"},
        {"mobpack.toml": f"{LEAD}skills = ['{path}']\n"},
    ]


def prompt_of(team):
    return [team.skills[name] for name in team.definition.profiles["lead"].skills]


def as_windows_saves(files):
    return {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in files.items()}


@pytest.mark.parametrize("form", forms(r".\skills\lead.md"))
async def test_files_saved_on_windows_give_the_same_prompt(tmp_path, form):
    files = as_windows_saves(form | {"skills/lead.md": PROMPT})
    assert prompt_of(await load(write(tmp_path, files))) == [PROMPT]


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize(("written", "on_disk"), [("NFC", "NFD"), ("NFD", "NFC")])
async def test_accents_match_however_they_are_composed(tmp_path, number, written, on_disk):
    path = "skills/notre équipe.md"
    form = forms(unicodedata.normalize(written, path))[number]
    files = form | {unicodedata.normalize(on_disk, path): unicodedata.normalize(on_disk, PROMPT)}
    assert prompt_of(await load(write(tmp_path, files))) == [PROMPT]


def test_a_mobpack_toml_saved_on_windows_compiles_to_the_same_bytes(tmp_path):
    clean = {"mobpack.toml": LEAD + 'instructions = """\na\nb"""\n'}
    one, other = write(tmp_path / "a", clean), write(tmp_path / "b", as_windows_saves(clean))
    assert read_source(one).generated == read_source(other).generated


async def test_meerkats_form_is_packed_byte_for_byte(tmp_path):
    files = as_windows_saves(forms("skills/lead.md")[0] | {"skills/lead.md": PROMPT})
    with closing(await open_pack(write(tmp_path, files))) as pack:
        assert {path: (await pack.read(path)).decode() for path in pack.files} == files


async def test_only_what_a_mobpack_toml_names_is_packed(tmp_path):
    text = LEAD.replace("\n", '\ninclude = ["*.json"]\n', 1) + 'skills = ["skills/a.md"]'
    others = ["skills/a.md", "skills/b.md", "assets/x/y.bin", "notes.txt", "a.json", "mobpack.json"]
    team = await load(write(tmp_path, {"mobpack.toml": text} | dict.fromkeys(others, "x")))
    packed = {"a.json", "assets/x/y.bin", "definition.json", "manifest.toml", "skills/a.md"}
    assert set(team.pack.files) == packed


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"mobpack.toml": LEAD.encode("utf-16")}, "save the file as UTF-8"),
        (forms("skills/a.md")[2] | {"skills/a.md": PROMPT.encode("cp1252")}, "line 1 is not UTF-8"),
        (forms("skills/A.md")[2] | {"skills/a.md": ""}, "did you mean 'skills/a.md'?"),
        ({"mobpack.toml": LEAD + r'skills = ["skills\lead.md"]'}, "write a path with /"),
        (
            {"mobpack.toml": LEAD + r'skills = ["skills\reviewer.md"]'},
            "write a relative path with /",
        ),
        ({"mobpack.toml": LEAD.replace('"1"', "2027-01-02")}, "put it in quotes"),
        ({"mobpack.toml": LEAD.replace('"1"', "1.0")}, "must be text in quotes"),
        (MANIFEST | {"definition.json": '{\n"id": "t",\n}'}, "is not valid JSON"),
    ],
)
def test_a_file_that_cannot_be_read_as_meant_says_why(tmp_path, files, words):
    [found] = findings(tmp_path, files)
    assert words in found.message


@pytest.mark.parametrize(
    "path", ["../outside.md", "/outside.md", r"C:\outside.md", "skills/link.md"]
)
def test_no_file_is_read_from_outside_the_folder(tmp_path, path):
    write(tmp_path, {"outside.md": "x", "team/skills/a.md": ""})
    (tmp_path / "team/skills/link.md").symlink_to(tmp_path / "outside.md")
    [found] = findings(tmp_path / "team", forms(path)[2])
    assert (found.code, found.location) == ("invalid_path", "profiles.lead.skills[0]")


def test_a_secret_named_as_a_skill_is_neither_valid_nor_packed(tmp_path):
    [found] = findings(tmp_path / "team", forms(".env")[2] | {".env": "KEY=1"})
    assert found.code == "cannot_pack"
    with pytest.raises(InputError, match=r"\.env"):
        build(tmp_path / "team", tmp_path / "t.mobpack")


@pytest.mark.parametrize(
    ("files", "code"),
    [(forms("x")[1] | forms("x")[2], "several_forms"), ({"notes.md": ""}, "not_a_source")],
)
def test_a_folder_holds_exactly_one_form(tmp_path, files, code):
    with pytest.raises(InputError) as raised:
        read_source(write(tmp_path, files))
    assert raised.value.code == code


async def test_an_unverified_pack_cannot_become_a_team(tmp_path):
    build(write(tmp_path / "team", {"mobpack.toml": LEAD}), tmp_path / "t.mobpack")
    with closing(await open_unverified(tmp_path / "t.mobpack")) as pack, pytest.raises(TypeError):
        await load_team(pack)
    with closing(
        await open_pack(tmp_path / "t.mobpack", trust_policy(policy="permissive"))
    ) as pack:
        assert describe_team(await load_team(pack))["digest"] == pack.digest


def test_an_image_reaches_the_model_from_the_pack(tmp_path):
    seen = []

    class Watching:
        def check(self, model, params=None):
            pass

        async def complete(self, request, on_delta):
            seen.extend(request.messages[-1].blocks)
            return rehearse(request, on_delta)

    message = [{"type": "text", "text": "look"}, {"type": "image", "path": r"assets\X.JPG"}]
    files = ours({"a": step(message=message)}) | {"assets/X.JPG": b"\xff\xd8"}
    mobpack.run(write(tmp_path, files), model=Watching())
    assert seen[1] == Image("image/jpeg", base64.b64encode(b"\xff\xd8").decode())


def test_a_definition_in_memory_takes_skills_by_name_or_path():
    text = "\ufeff" + forms("skills/a.md")[1]["mob.toml"]
    assert errors_of(text) == [("missing_file", "skills.s.path")]
    for key in ("s", "skills/a.md"):
        team = team_from_definition(text, {key: PROMPT})
        assert (team.name, team.version, prompt_of(team)) == ("t", "0.0.0", [PROMPT])
    assert team_from_definition(team.definition) == team


def test_powers_come_from_content_and_not_from_claims(tmp_path):
    servers = [
        {"name": "logs", "command": "logs", "args": ["${A}"], "env": {"K": "x${B}"}},
        {"name": "web", "url": "https://MCP.example.com:8443/x", "headers": {"K": "${C}"}},
    ]
    tools = {"shell": True, "mcp": ["hosts"], "mcp_servers": servers}
    team = team_from_definition(definition(profiles={"lead": PROFILE | {"tools": tools}}))
    assert " ".join(team.powers) == (
        "mcp:logs mcp:web net:mcp.example.com secret:A secret:B secret:C shell"
    )
    claim = {"manifest.toml": HEAD + '[requires]\ncapabilities = ["comms", "shell"]'}
    claimed = read_source(write(tmp_path, claim | {"definition.json": definition()})).team
    assert (claimed.powers, claimed.unsupported) == ((), ())


def test_what_is_not_built_loads_but_is_refused_by_name(tmp_path):
    written = definition(
        {"a": step(message=[{"type": "audio"}, {"type": "video"}])},
        profiles={"lead": PROFILE | {"backend": "external", "tools": {"image_generation": True}}},
        backend={"external": {"address_base": "tcp://h"}},
    )
    write(tmp_path, MANIFEST | {"definition.json": written})
    assert read_source(tmp_path).team.unsupported == (
        "external members (profiles.lead)",
        "image generation (profiles.lead)",
        "audio blocks (flows.main.steps.a)",
        "video blocks (flows.main.steps.a)",
    )
    with pytest.raises(InputError, match="external members"):
        mobpack.run(tmp_path, "go", model="rehearsal")
