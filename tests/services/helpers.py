"""For the scenarios too, so it uses only mobpack_runtime and pytest."""

from contextlib import contextmanager
from datetime import datetime

import pytest

from mobpack_runtime.errors import MobpackError


class Clock:
    def __init__(self, start="2030-01-01T00:00:00Z"):
        self.set(start)

    def set(self, moment):
        self.now = datetime.fromisoformat(moment).timestamp()

    def __call__(self):
        return self.now


@contextmanager
def refused(code, match=None):
    with pytest.raises(MobpackError, match=match) as caught:
        yield
    assert caught.value.code == code


def once(moment):
    return {"type": "once", "due_at_utc": moment}


def every(seconds, **fields):
    return {"type": "interval", "every_seconds": seconds, **fields}


def message(member="a", content="wake up", **fields):
    action = {"type": "send", "content": content}
    return {"type": "member", "member_id": member, "action": action, **fields}
