"""The page, its policy, and the folder that a site is written to."""

import pytest

from mobpack.web.cache import read_folder, write_folder
from mobpack.web.folder import check_output, hashed, publish
from mobpack.web.pack_files import PackFiles
from mobpack.web.page import origin_of, render_page, with_policy
from mobpack_runtime.errors import InputError

CONTEXT = {
    "sealed": False,
    "outline": "{}",
    "preload": [],
    "runtime_script": "a.js",
    "console_script": "b.js",
}


def test_text_from_a_pack_is_not_markup():
    markup = '"><script>alert(1)</script>{{ 7 * 7 }}'
    team = {"name": markup, "description": markup}
    page = with_policy(render_page(None, CONTEXT | {"team": team}), [])
    assert b"<script>alert" not in page
    assert b"{{ 7 * 7 }}" in page
    assert page.count(b"'sha256-") == 2  # our own script and style


@pytest.mark.parametrize(
    ("typed", "origin"),
    [
        ("https://LLM.example.com/v1/?key=1", "https://llm.example.com"),
        (" http://10.0.0.5:8080/ ", "http://10.0.0.5:8080"),
        ("https://bücher.example", "https://xn--bcher-kva.example"),
        ("https://*.openai.azure.com", "https://*.openai.azure.com"),
    ],
)
def test_an_endpoint_becomes_an_origin(typed, origin):
    assert origin_of(typed) == origin


@pytest.mark.parametrize(
    "typed",
    ["", "llm.example.com", "https://*", "https://a; script-src *", "https://u:pw@a", "https://["],
)
def test_an_endpoint_cannot_widen_the_policy_or_publish_a_password(typed):
    with pytest.raises(InputError, match="an endpoint is a URL"):
        origin_of(typed)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"other.html": b""}, "has no index.html"),
        ({"index.html": b"<head>\n{% if %}"}, "index.html, line 2"),
        ({"index.html": b"<head>{{ taem }}"}, "'taem' is undefined"),
        ({"index.html": b"<header></header>"}, "needs a <head>"),
        ({"index.html": "<head>é".encode("utf-16")}, "index.html: 'utf-8'"),
    ],
)
def test_a_faulty_template_is_named(tmp_path, files, reason):
    write_folder(tmp_path, files)
    with pytest.raises(InputError, match=reason):
        render_page(tmp_path, CONTEXT)


def test_a_folder_that_is_no_site_is_not_overwritten(tmp_path):
    write_folder(tmp_path, {"CNAME": b"example.com"})
    check_output(tmp_path, ["index.html"])
    write_folder(tmp_path, {"index.html": b"Mine"})
    with pytest.raises(InputError, match=r"has its own index\.html"):
        check_output(tmp_path, ["index.html"])


def test_a_new_build_removes_the_last_ones_files_and_no_others(tmp_path):
    (pack := tmp_path / "pack").write_bytes(b"pack")
    path = "static/pack-0123456789ab/team.mobpack"
    output, mine = tmp_path / "site", {"CNAME": b"example.com", "static/logo.png": b"logo"}
    for edition in b"1", b"2":
        files = hashed("runtime", {"a.js": edition})[1] | {"site.json": b'{"mobpack_site": 1}'}
        check_output(output, list(files))
        publish(output, files, PackFiles(path, pack, {path: range(4)}, {}, first_bytes=4), {})
        write_folder(output, mine)
    assert read_folder(output) == files | mine | {path: b"pack"}
