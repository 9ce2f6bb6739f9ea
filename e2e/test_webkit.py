"""The main job in Safari's engine."""

import pytest

from e2e.sites import READY, plain_host, using
from e2e.webkit import REVIEW, webkit
from tests.model_server import ModelServer


@pytest.fixture(scope="module")
def safari(tmp_path_factory):
    with webkit(tmp_path_factory.mktemp("webkit")) as page:
        yield page


@pytest.fixture(scope="module")
def review_pack(author):
    author.mobpack("init", "for-webkit", "--template", "document-review")
    return author.pack(author.folder / "for-webkit")


def test_a_document_is_reviewed_and_its_report_is_there_after_a_reload(
    author, review_pack, safari, enter
):
    url = enter(author.serve(author.site(review_pack, "--allow", "python")))
    safari.goto(url)
    safari.evaluate(READY)
    done = safari.evaluate(REVIEW)
    assert "lease.md" in done["report"]

    safari.goto(url)
    safari.evaluate(READY)
    kept = "async (id) => (await mob.file(id, 'report.md')).text()"
    assert safari.evaluate(kept, done["runId"]) == done["report"]


def test_a_reply_streams_from_a_model_server(starter_site, safari, enter):
    server = enter(ModelServer("Roll back — naïve ✓"))
    safari.goto(enter(plain_host(starter_site)))
    safari.evaluate(READY)

    run = f"async () => (await mob.configure({using(server)}), mob.run({{ prompt: 'Hello' }}))"

    assert safari.evaluate(run)["result"] == "Roll back — naïve ✓"
