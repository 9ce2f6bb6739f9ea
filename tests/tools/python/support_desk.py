"""A model for the example team, which knows only what its tools tell it."""

import json
from hashlib import sha256

from tests.model_server import Answer
from tests.outside_data import ROOT

EXAMPLE = ROOT / "examples/support-desk"
TICKET = "I was charged twice for INV-1042"


def desk_model(body):
    prompt = str(body["messages"][0]["content"])
    if "You sort support tickets" in prompt:
        return {"request": "A refund", "desk": "billing"}
    if "You audit a reply" in prompt:
        return {"breaches": []}
    match [json.loads(m["content"]) for m in body["messages"] if m["role"] == "tool"]:
        case []:
            return Answer(calls=[("search_assets", {"query": "duplicate refund statement"})])
        case [_]:
            return Answer(calls=[("find_charges", {"invoice": "INV-1042"})])
        case [_, [_, second]]:
            return Answer(calls=[("refund", {"charge": second["charge"], "reason": "duplicate"})])
        case found:
            return json.dumps([found[0]["hits"][0], found[-1]])


def check_reply(text, call_id):
    hit, refund = json.loads(text)
    assert hit["path"] == "assets/help/billing.md"
    assert "5 working days" in hit["snippet"]
    reference = f"RF-{sha256(call_id.encode()).hexdigest()[:6].upper()}"
    assert refund == {"reference": reference, "cents": 4900, "reason": "duplicate"}
