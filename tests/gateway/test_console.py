"""The console of a real server, in Chromium."""

from playwright.sync_api import expect

from e2e.sites import chromium
from tests.gateway.support import TOKEN
from tests.outside_data import TEST_CACHE


def test_the_console_runs_a_flow_with_the_token_from_its_address(server, home):
    (TEST_CACHE / "web").mkdir(parents=True, exist_ok=True)
    (home / "cache").mkdir(exist_ok=True)
    (home / "cache" / "web").symlink_to(TEST_CACHE / "web", target_is_directory=True)
    with chromium() as browser:
        page, complaints = browser.new_page(), []
        page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
        page.goto(f"{server.url}/#token={TOKEN}", timeout=120_000)
        page.get_by_label("Prompt").fill("Why did checkout fail?")
        page.get_by_role("button", name="Run", exact=True).click()
        result = page.get_by_role("region", name="Result")
        expect(result).to_contain_text("Re: Write up: Re: Why did checkout fail?", timeout=30_000)
        assert TOKEN not in page.url and complaints == []
    assert "crew" not in server.http.get("/").text
