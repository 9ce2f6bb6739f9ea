"""Downloads, from a hub on loopback."""

import random

import pytest

import mobpack
from mobpack.local.models import fetch
from mobpack.local.names import weights_of
from tests.cli.commands import background
from tests.cli.commands import mobpack as command
from tests.cli.terminal import CTRL_C, Terminal
from tests.local.support import children_running, is_alive, write_team
from tests.polling import wait_until

NAME = "maker/repo/small.gguf"
MODEL = f"local/hf:{NAME}"
CONTENT = random.Random(0).randbytes(25_000_000)


def kept_bytes():
    return sum(part.stat().st_size for part in weights_of(MODEL).path.parent.glob("*.part"))


async def test_a_download_shows_its_size_and_then_needs_no_hub(hub, capsys):
    hub.files[NAME] = CONTENT
    await fetch(MODEL)
    assert f"Downloading {NAME} (25.0 MB)" in capsys.readouterr().err
    assert weights_of(MODEL).path.read_bytes() == CONTENT

    hub.requests.clear()
    await fetch(MODEL)
    assert hub.requests == []


async def test_a_killed_download_ends_and_the_next_goes_on(hub, tmp_path):
    hub.files[NAME] = CONTENT
    hub.stalls_after = 15_000_000
    with background("run", write_team(tmp_path / "team"), "-p", "Go", "-m", MODEL) as run:
        try:
            wait_until(kept_bytes)
            [downloader] = children_running("mobpack.local.download_process", run.pid)
        finally:
            run.kill()
    wait_until(lambda: not is_alive(downloader))
    kept = kept_bytes()

    hub.stalls_after = None
    await fetch(MODEL)
    assert hub.ranges == [0, kept]
    assert weights_of(MODEL).path.read_bytes() == CONTENT


def test_a_terminal_shows_a_bar_and_ctrl_c_leaves_no_run(hub, tmp_path):
    hub.files[NAME] = CONTENT
    hub.stalls_after = 15_000_000
    with Terminal("run", write_team(tmp_path / "team"), "-p", "Go", "-m", MODEL) as terminal:
        terminal.type(CTRL_C, at="10.5/25.0 MB")
        assert terminal.status() == 130
    assert mobpack.runs() == []


@pytest.mark.parametrize(
    ("stated", "complaint"), [("0" * 64, "does not match the hub's"), ("a" * 40, "gives no size")]
)
async def test_what_the_hubs_hash_does_not_confirm_is_not_kept(hub, stated, complaint):
    hub.files[NAME] = b"GGUF and more"
    hub.stated_hash = stated
    with pytest.raises(mobpack.ModelError, match=complaint):
        await fetch(MODEL)
    assert not weights_of(MODEL).path.exists()
    assert kept_bytes() == 0


def test_a_team_that_names_local_asks_for_the_default_alone(hub, tmp_path):
    done = command("run", write_team(tmp_path / "team"), "-p", "Go", status=2)
    assert hub.requests == ["/Qwen/Qwen3-4B-GGUF/resolve/main/Qwen3-4B-Q4_K_M.gguf"]
    assert "the hub answered 404; check its name" in done.stderr
    assert mobpack.runs() == []


async def test_offline_the_error_says_so(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(mobpack.ModelError, match="HF_HUB_OFFLINE is set"):
        await fetch(MODEL)
    assert hub.requests == []
