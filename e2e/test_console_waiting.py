"""What the console shows while a model's server is waited for."""

from playwright.sync_api import expect

from e2e.console_fixtures import *  # noqa: F403
from tests.model_server import error


def test_a_wait_is_shown_until_the_server_is_back(console, server):
    server.script = error(503, "busy")
    console.use(server)
    console.run()
    expect(console.log).to_contain_text("error 503; trying again for up to 5 minutes")
    server.script = "<think>Unsaid.</think>Back."
    expect(console.status).to_have_text("Completed")
    expect(console.log).not_to_contain_text("trying again")
    expect(console.result).to_contain_text("Back.")
    expect(console.result).not_to_contain_text("Unsaid")
