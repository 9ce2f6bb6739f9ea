"""Take the manual's pictures of the console: `python -m e2e.console_picture docs`.

The page and the runtime are real. The model's words are scripted here.
"""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from e2e.consoles import Console
from e2e.sites import Author, chromium, plain_host
from tests.model_server import Answer, ModelServer, last_text

EARLIER = ["Search is slow in us-east since 4.16", "Push notifications arrive twice on Android"]
PROMPT = "Checkout errors doubled after the 14:00 deploy"
FINDING = "The deploy cut the connection pool from 50 to 10, and timeouts began soon after. " * 2
NOTE = """## Roll back `payments-api` now

Checkout errors rose from **0.4% to 0.9%** four minutes after the deploy, and are still rising. \
About 90 orders fail each hour.

| Likely cause | Evidence | Odds |
|---|---|---|
| Pool cut from 50 to 10 | 412 `pool exhausted` lines | High |
| New fraud check | p95 up by only 40 ms | Low |

### Next steps

1. Roll back. The release has no migration, so this is safe.
2. Watch the error rate for ten minutes.
3. Restore the pool size, and test it under load before"""


def script(body):
    asked = last_text(body)
    if "triage note" in asked:
        return Answer(NOTE, hang=PROMPT in asked)
    pause = 0.4 if PROMPT in asked else 0
    size = 1840 if "Rank" in asked else 1520
    return Answer(FINDING, pause=pause, input_tokens=size, output_tokens=size // 3)


def picture_first_screen(author, browser, path):
    author.mobpack("init", "review", "--template", "document-review")
    with plain_host(author.site(author.pack(Path("review")), "--allow", "python")) as url:
        page = browser.new_page(viewport={"width": 1100, "height": 560}, device_scale_factor=1.25)
        page.goto(url)
        expect(page.get_by_text("Platform team").first).to_be_visible(timeout=120_000)
        page.screenshot(path=path)


def main(pictures):
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        author = Author(folder)
        author.mobpack("trust", "add", "me.key.pub", "--name", "Platform team")
        picture_first_screen(author, browser, pictures / "first-screen.png")
        with plain_host(author.site(author.pack())) as url, ModelServer(script) as server:
            page = browser.new_page(
                viewport={"width": 1320, "height": 780}, device_scale_factor=1.25
            )
            page.goto(url)
            console = Console(page)
            console.use(server)
            page.get_by_label("Model name").fill("scripted")
            for prompt in EARLIER:
                console.run(prompt)
                expect(console.status).to_have_text("Completed")
                console.button("New run").click()
            console.run(PROMPT)
            expect(page.get_by_text("under load before")).to_be_visible()
            page.mouse.move(0, 0)
            page.screenshot(path=pictures / "console.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
