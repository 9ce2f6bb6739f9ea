"""Credential files, what git ignores and providers' tokens stay out of a pack."""

import random
import string
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mobpack
from mobpack.packs.building import build
from mobpack.packs.opening import open_pack_now
from mobpack_signing.errors import InputError
from tests.packs.helpers import (
    FILES,
    MOB_TOML,
    cli,
    make_team,
    packed_paths,
    read_files,
    write_files,
)

WHOLE_FORMS = ["mob.toml", "meerkat"]
FORMS = ["mobpack.toml", *WHOLE_FORMS]
CREDENTIALS = [
    ".kube/config",
    ".docker/config.json",
    ".pgpass",
    "credentials.json",
    "secrets.toml",
    ".streamlit/secrets.toml",
    "deploy/Secrets.prod.yaml",
    "deploy/prod.kubeconfig",
    "deploy/terraform.tfstate.backup",
    "client_secret_123.apps.example.json",
    ".config/gcloud/credentials.db",
    ".config/gh/hosts.yml",
    ".cargo/credentials.toml",
    ".my.cnf",
    ".bash_history",
    "assets/credentials.json",
    "assets/vault.kdbx",
]
LOOK_ALIKES = [".docker/Dockerfile", "config.json", "secrets.md", "secrets.py", "token.txt"]


def token(prefix, length, letters=string.ascii_letters + string.digits):
    """Made here, so that the repository holds none."""
    return prefix + "".join(random.Random(prefix).choices(letters, k=length))


TOKENS = {
    "Anthropic": token("sk-ant-api03-", 95),
    "OpenAI": token("sk-proj-", 156),
    "OpenAI-style": token("sk-", 48),
    "OpenRouter": token("sk-or-v1-", 64, "0123456789abcdef"),
    "Google": token("AIza", 35),
    "Groq": token("gsk_", 52),
    "xAI": token("xai-", 80),
    "Hugging Face": token("hf_", 34),
    "GitHub": token("ghp_", 36),
    "GitLab": token("glpat-", 20),
    "AWS": token("AKIA", 16, string.ascii_uppercase),
    "Slack": token("xoxb-1234567890-1234567890-", 24),
    "Stripe": token("sk_live_", 24),
}
TOKEN = TOKENS["Anthropic"]


def extra_paths(folder="team"):
    return packed_paths(build(folder, "team.mobpack").path) - {*FILES, "mobpack.json"}


@pytest.mark.parametrize("form", FORMS)
def test_credential_files_are_left_out_and_named(form):
    files = dict.fromkeys([*CREDENTIALS, *LOOK_ALIKES], "x")
    make_team(files=files, form=form, more='include = ["**"]')
    assert extra_paths() == set(LOOK_ALIKES)
    named = tuple(each.path for each in build("team", "team.mobpack").left_out)
    assert [path for path in CREDENTIALS if not path.startswith(named)] == []


def test_a_link_does_not_bring_in_what_is_left_out():
    files = {".docker/config.json": "x", "mine/a.txt": "x", "d/a.log": "x"}
    team = make_team(files=files | {".gitignore": "/mine\n/d/a.log"}, form="mob.toml")
    links = {"a": ".docker", "b": ".docker/config.json", "c": "mine/a.txt", "e": "d"}
    for link, target in links.items():
        (team / link).symlink_to(target)
    assert extra_paths() == {".gitignore"}


def test_a_schema_that_the_team_names_may_be_called_credentials():
    step = '[flows.main.steps.a]\nrole = "lead"\nmessage = "Go"\n'
    toml = f'{MOB_TOML}{step}expected_schema_ref = "schemas/credentials.json"\n'
    make_team(files={"mob.toml": toml, "schemas/credentials.json": "{}"}, form="mob.toml")
    assert extra_paths() == {"schemas/credentials.json"}


@pytest.mark.parametrize("form", WHOLE_FORMS)
def test_what_git_ignores_is_left_out_and_named_but_for_assets_and_named_files(form):
    kept = {
        ".gitignore": "*.log\nskills/\nassets/\n/out\n*.json\n!\nbad\\\n",
        "a/.gitignore": b"\xef\xbb\xbf!keep.log\r\n/mine.txt\r\n\xff\r\n",
        "a/keep.log": "x",
        "a/b/mine.txt": "x",
        "assets/big.log": "x",
    }
    ignored = ["a/mine.txt", "a/run.log", "out/x", "run.log", "skills/draft.md"]
    make_team(files=kept | dict.fromkeys(ignored, "x"), form=form)
    Path(".gitignore").write_text("*")

    said = cli("build", "team", "-o", "team.mobpack").stderr

    assert packed_paths("team.mobpack") == {*FILES, *kept}
    for path in "a/mine.txt", "a/run.log", "out/", "run.log", "skills/draft.md":
        assert f"left out: {path} (listed in .gitignore)" in said


def test_gitignore_has_no_say_in_our_own_form():
    make_team(files={".gitignore": "*", "data/a.txt": "x"}, more='include = ["data/"]')
    assert extra_paths() == {"data/a.txt"}


def test_a_gitignore_that_is_a_link_out_of_the_folder_is_not_read():
    team = make_team(files={"a.txt": "x", ".mobpackignore": ".gitignore"}, form="mob.toml")
    Path("outside").write_text("*")
    (team / ".gitignore").symlink_to("../outside")
    assert extra_paths() == {"a.txt"}


TREE = ["a.log", "b", "a/b", "a/x.log", "a/c/b", "a/c/x.log", "c/a/b", "[c] !/b", "[c] !/a/x.log"]
FOLDER = st.sampled_from(["", "a/", "a/c/", "[c] !/"])
PATTERN = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "!", "/", "!/", "**/"]),
    st.sampled_from(["a", "b", "c", "*", "*.log", "a/*", "c/**", "a/**/b", "*/b", "[ab]"]),
    st.sampled_from(["", "/", " "]),
)


@settings(max_examples=80)
@given(st.dictionaries(FOLDER, st.lists(PATTERN, max_size=4)))
def test_the_build_ignores_what_git_does(patterns):
    ignores = {f"{folder}.gitignore": "\n".join(lines) for folder, lines in patterns.items()}
    with TemporaryDirectory() as scratch:
        team = make_team(f"{scratch}/team", dict.fromkeys(TREE, "x") | ignores, form="mob.toml")
        subprocess.run(["git", "init", "-q", team], check=True)
        listing = ["git", "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
        seen = subprocess.check_output(listing, cwd=team, text=True).split("\0")
        assert extra_paths(team) & set(TREE) == set(seen) & set(TREE)


def test_a_folder_that_is_run_or_published_says_what_it_leaves_out(home):
    files = {".pgpass": "x", ".gitignore": "*.log", "a.log": "x", ".git/config": "x"}
    make_team(files=files, form="mob.toml")
    opened = open_pack_now("team")
    opened.close()
    assert opened.warnings == ["left out: .pgpass (credentials), a.log (listed in .gitignore)"]

    said = cli("run", "team", "--model", "rehearsal", "--prompt", "go").stderr

    assert f"warning: {opened.warnings[0]}\n" in said
    (kept,) = home.rglob("*.mobpack")
    assert packed_paths(kept) == {*FILES, ".gitignore"}


@pytest.mark.parametrize("provider", TOKENS)
def test_a_token_in_a_prompt_stops_the_build_and_is_not_shown(provider):
    make_team(files={"skills/lead.md": f"Be brief.\r\n\r\nCall it with `{TOKENS[provider]}`."})
    said = cli("build", "team", "-o", "team.mobpack", "--json", status=2).output
    assert f"skills/lead.md:3: holds a token ({provider})" in said
    assert TOKENS[provider][-12:] not in said
    assert not Path("team.mobpack").exists()


@pytest.mark.parametrize(
    ("form", "path", "text"),
    [
        ("mobpack.toml", "mobpack.toml", f'instructions = "Use\\n{TOKEN}"'),
        ("mob.toml", "mob.toml", f'[skills.more]\nsource = "inline"\ncontent = "{TOKEN}"'),
        ("meerkat", "manifest.toml", f'description = "{TOKEN}"'),
        ("meerkat", "config/app.json", f'{{"key": "{TOKEN}"}}'),
        ("mobpack.toml", "assets/app.yaml", f"key: {TOKEN}"),
        ("mobpack.toml", "skills/lead.md", "Be brief.\n" * 40_000 + TOKEN),
    ],
    ids=range(6),
)
def test_a_token_in_any_prompt_or_setting_stops_every_way_to_pack(form, path, text, home):
    team = make_team(form=form)
    whole = read_files(team).get(path, b"").decode() + text
    write_files(team, {path: whole})
    place = f"{path}:{whole.count(chr(10)) + 1}: "
    commands = [
        ["build", "team"],
        ["validate", "team"],
        ["web", "build", "team", "-o", "site"],
        ["run", "team", "--model", "rehearsal", "--prompt", "go"],
    ]
    for command in commands:
        assert place in cli(*command, status=2).stderr
    with pytest.raises(InputError, match=place) as raised:
        mobpack.build(team, "team.mobpack", format="meerkat")
    assert raised.value.code == "holds_token"
    assert list(home.rglob("*.mobpack")) == []


def test_a_mark_clears_only_its_own_line_and_every_other_is_named():
    prompt = f"{TOKEN} <!-- mobpack:no-secret -->\n{TOKEN}\n{TOKEN} # gitleaks:allow\n{TOKEN}"
    make_team(files={"skills/lead.md": prompt, "assets/a.ini": TOKEN.encode("utf-16")})
    with pytest.raises(InputError) as raised:
        build("team", "team.mobpack")
    places = [line.partition(": ")[0] for line in str(raised.value).splitlines()]
    assert sorted(places) == ["assets/a.ini:1", "skills/lead.md:2", "skills/lead.md:4"]


def test_a_marked_setting_is_packed():
    make_team(more=f'description = "{TOKEN}"  # mobpack:no-secret')
    assert extra_paths() == set()


def test_placeholders_and_look_alikes_are_no_tokens():
    lines = [
        "sk-ant-api03-" + "x" * 95,
        "AKIA" + "IOSFODNN7EXAMPLE",
        "sk-proj-your-key-goes-here-in-place-of-this-long-text",
        "ri" + token("sk-", 48),
        "sk-learn-is-a-short-name-for-a-library-for-machine-learning",
        "data:image/png;base64,AAAA/" + token("AIza", 35) + "/AAAA",
    ]
    make_team(files={"skills/lead.md": "\n".join(lines)})
    assert extra_paths() == set()
