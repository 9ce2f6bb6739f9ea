"""Finding the pack in a page, and writing one."""

import base64
import random

import pytest

from mobpack.packs import in_page
from mobpack.packs.in_page import PACK_ELEMENT, pack_in
from mobpack.web import one_file
from mobpack_runtime.errors import InputError, MobpackError, RefusedError


def element(data):
    return PACK_ELEMENT + b' data-path="a">' + base64.b64encode(data) + b"</script>\n"


def test_a_page_gives_its_pack_whole_or_a_clear_error_wherever_it_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(in_page, "_PIECE_CHARS", 8)
    page = tmp_path / "a.html"
    for size in range(14):
        data = random.Random(size).randbytes(size)
        whole = b"<head>\n" + element(data)
        page.write_bytes(whole)
        with pack_in(page) as pack:
            pack.seek(0)
            assert pack.read() == data
    for length in range(len(whole) - 1):
        page.write_bytes(whole[:length])
        with pytest.raises(MobpackError, match=r"a\.html( holds no pack|: it is cut short)"):
            pack_in(page)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (b"<!--" + element(b"shown") + b"-->" + element(b"used"), "more than one pack"),
        (element(b"pack").replace(b"cG", b"c\nG"), "not Base64"),
    ],
)
def test_a_page_that_could_be_read_in_two_ways_is_refused(tmp_path, text, problem):
    (page := tmp_path / "a.html").write_bytes(text)
    with pytest.raises(RefusedError, match=problem):
        pack_in(page)


def test_only_an_earlier_page_is_written_over(tmp_path):
    (page := tmp_path / "a.html").write_bytes(element(b"pack"))
    one_file.check_file(page)
    page.write_text("<p>Mine")
    with pytest.raises(InputError, match="not a page that mobpack built"):
        one_file.check_file(page)


def test_what_one_file_cannot_hold_is_refused_with_a_remedy():
    with pytest.raises(InputError, match="Build a site in a folder"):
        one_file.check_size(300 << 20)
    with pytest.raises(InputError, match='<script type="module">import'):
        one_file.standing_alone('<body><script defer src="a.js"></script>', {}, b"")
