"""What a page needs to draw its form before the runtime has started."""

import msgspec

from mobpack_runtime.browser.site_file import Replay
from mobpack_runtime.providers.catalog import accounts_of
from mobpack_runtime.team import Team, describe_team

_FOR_THE_FORM = ("name", "version", "description", "input_schema", "default_flow", "unsupported")


def outline_of(team: Team, replay: Replay | None) -> str:
    """A `Mob` as JSON, cut down to what the form reads.

    It names no signer or power: those are said only once the page has checked the pack.
    """
    described = describe_team(team)
    info = {name: described[name] for name in _FOR_THE_FORM} | {
        "profiles": {role: {} for role in described["profiles"]},
        "flows": {name: {"params": flow["params"]} for name, flow in described["flows"].items()},
    }
    site = {
        "providers": accounts_of(team.models.values()),
        "replay": replay.request if replay else None,
        "proxy": [],
    }
    return msgspec.json.encode({"info": info, "site": site}).decode()
