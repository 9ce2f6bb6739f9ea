"""The console of a real server, in Chromium."""

from playwright.sync_api import expect

from e2e.sites import chromium
from tests.outside_data import TEST_CACHE
from tests.server.support import TOKEN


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
        page.get_by_role("button", name="Show details").click()
        expect(page.get_by_placeholder("Message clerk")).to_be_visible()

        # The mob that the server keeps open has a screen of its own.
        page.get_by_role("button", name="Served mob").click()
        expect(page.get_by_role("heading", name="crew", level=2)).to_be_visible()
        page.get_by_role("button", name="Spawn", exact=True).click()
        page.get_by_label("First message").fill("Anything new?")
        page.get_by_role("dialog").get_by_role("button", name="Spawn").click()
        transcript = page.get_by_role("region", name="Transcript of")
        expect(transcript).to_contain_text("Re: Anything new?")
        assert len(server.rpc("mob/members", mob_id="crew")["members"]) == 1

        # A message after a rehearsal must not go to the server's real model.
        run = server.rpc("run/start", prompt="Only trying", model="rehearsal")
        server.rpc("run/wait", run_id=run["run_id"])
        page.reload()
        expect(transcript).to_contain_text("Re: Anything new?")
        page.get_by_role("button", name="Only trying").click()
        expect(transcript).to_contain_text("Only trying")
        transcript.get_by_role("textbox").fill("And now?")
        transcript.get_by_role("textbox").press("Enter")
        expect(transcript).to_contain_text("no model ran] clerk was asked: And now?")
        assert complaints == []
    assert "crew" not in server.http.get("/").text
