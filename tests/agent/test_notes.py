import msgspec
import pytest

from mobpack_runtime.agent import notes
from mobpack_runtime.agent.rejections import is_rejection
from mobpack_runtime.errors import ModelError
from mobpack_runtime.messages import Message
from mobpack_runtime.offline.recording import heard_in
from mobpack_runtime.providers import anthropic, chat, gemini, responses
from mobpack_runtime.providers.codec import Target
from mobpack_runtime.providers.model import ModelRequest

FIRST = Message.user("ALPHA")
SECOND = Message.user("OMEGA")
REQUEST = ModelRequest(model="m", messages=[FIRST, notes.withdrawn("canceled"), SECOND])


@pytest.mark.parametrize("codec", [anthropic, chat, gemini, responses])
def test_every_api_gets_the_notice_between_the_two_requests(codec):
    body = msgspec.json.encode(codec.encode(REQUEST, Target("p", "m", "http://127.0.0.1")).body)
    assert body.index(b"ALPHA") < body.index(b"withdrawn") < body.index(b"OMEGA")


def test_a_note_is_no_part_of_what_a_recording_matches():
    assert heard_in(REQUEST) == [*FIRST.blocks, *SECOND.blocks]


@pytest.mark.parametrize(("status", "blamed"), [(400, True), (404, False), (301, False)])
def test_a_wrong_address_is_not_blamed_on_the_prompt(status, blamed):
    assert is_rejection(ModelError("no", code="bad_request", status=status)) is blamed
