"""A visitor at the console, and the measure of its frames that the browser benchmark uses."""

import json

from playwright.sync_api import expect

expect.set_options(timeout=30_000)

CROWD = """
[mobpack]
name = "crowd"
version = "1.0.0"

[profiles.writer]
model = "openai/test"
count = 50
instructions = "Write."

[flows.main.steps.write]
role = "writer"
message = "{{ params.prompt }}"
"""

# A browser opens only six connections to one HTTP/1.1 server, so the page supplies the model.
_STREAM_FROM_THE_PAGE = """async (words) => {
  const seen = (window.seen = { most: 0, deltas: 0, tasks: [] });
  let streaming = 0;
  const note = (list) => seen.tasks.push(...list.getEntries().map((task) => task.duration));
  window.observer = new PerformanceObserver(note);
  observer.observe({ type: "longtask" });
  async function* model() {
    seen.most = Math.max(seen.most, ++streaming);
    for (let word = 0; word < words; word++) {
      await new Promise((done) => setTimeout(done, 20));
      seen.deltas++;
      yield word % 25 ? `word${word} ` : `\\n\\n**Part ${word}** `;
    }
    streaming--;
  }
  await (await document.querySelector("mob-console").mob).configure({ model });
}"""


def stream_crowd(page, words=200):
    """Run `CROWD`, which `page` has open, with every member streaming `words` words at once.

    Returns `most` (members streaming at one time), `deltas`, and `tasks`: the duration in ms of
    each main-thread task over 50 ms, from the click on Run until the result has been drawn.
    """
    console = Console(page)
    page.get_by_label("Prompt").fill("Write")
    page.evaluate(_STREAM_FROM_THE_PAGE, words)
    console.start.click()
    # Playwright's selectors would run on the thread that is being measured.
    drawn = "document.querySelector('mob-console').shadowRoot.querySelector('.result strong')"
    page.wait_for_function(f"() => {drawn}", polling=250, timeout=120_000)
    page.evaluate("new Promise((done) => requestIdleCallback(() => done()))")
    page.evaluate("seen.tasks.push(...observer.takeRecords().map((task) => task.duration))")
    return page.evaluate("seen")


def unfold_everything(context):
    """As for a visitor who has opened the team's facts and a run's details."""
    stored = json.dumps({"version": 1, "value": {"about": True, "details": True}})
    context.add_init_script(f"try {{ localStorage['mobpack:/:unfolded'] = '{stored}' }} catch {{}}")


class Console:
    def __init__(self, page):
        self.page = page
        self.status = page.locator(".meta .pill").first
        self.log = page.get_by_role("log")
        self.result = page.get_by_role("region", name="Result")
        self.flow = page.get_by_role("region", name="Flow")
        self.members = page.get_by_role("region", name="Members")
        self.runs = page.get_by_role("navigation", name="Runs")
        self.dialog = page.get_by_role("dialog")
        self.start = page.get_by_role("form", name="New run").locator("button.primary")
        self.alert = page.locator("mob-console").get_by_role("alert")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def step(self, name):
        return self.flow.get_by_role("button", name=name)

    def member(self, name):
        return self.members.get_by_role("button").filter(has=self.page.locator("b", has_text=name))

    def pick(self, name):
        """Until the next frame, the buttons and the box are still those of the member before."""
        self.member(name).click()
        expect(self.page.locator(".transcript .who h2")).to_have_text(name)

    def show_models(self):
        fold = self.page.get_by_role("button", name="Model:")
        if fold.get_attribute("aria-expanded") == "false":
            fold.click()

    def use(self, server, key=""):
        """Choose one model on a `ModelServer`."""
        self.show_models()
        self.page.get_by_label("One model").check()
        self.page.get_by_label("Model name").fill("test")
        self.page.get_by_label("OpenAI address").fill(server.base_url)
        self.page.get_by_label("OpenAI key").fill(key)

    def run(self, prompt="Checkout errors doubled"):
        self.page.get_by_label("Prompt").fill(prompt)
        self.start.click()

    def rehearse(self, prompt="Checkout errors doubled"):
        self.page.get_by_label("Prompt").fill(prompt)
        self.show_models()
        self.page.get_by_label("Rehearsal").check()
        self.button("Rehearse").click()

    def say(self, text):
        box = self.page.get_by_role("textbox", name="Message ")
        box.fill(text)
        box.press("Enter")

    def wait_until_ready(self):
        """The form is there before the runtime is."""
        expect(self.button("About this team")).to_be_visible()

    def open_pack(self, pack, name):
        self.page.get_by_label("Open another pack").set_input_files(pack)
        expect(self.page.get_by_role("heading", level=1)).to_have_text(name)

    def download(self, button):
        with self.page.expect_download() as started:
            self.button(button).click()
        return started.value.suggested_filename, started.value.path().read_text()
