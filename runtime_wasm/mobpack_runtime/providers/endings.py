"""Why a reply ended. Gateways pass on the word of whichever server is behind them."""

import re

from mobpack_runtime.providers.failures import Failure
from mobpack_runtime.providers.model import StopReason

_REFUSED = re.compile(
    "refus|filter|sensitive|safety|guardrail|toxic|recitation|blocklist|prohibited|spii|language"
    "|escalation|pup_|armor"
)
_CUT_OFF = re.compile(
    "length|max|limit|exceeded|truncat|incomplete|repetition|pause_turn|continuation"
)
_GIVEN_UP = re.compile("error|abort|cancel|fail|timeout|malformed|insufficient")


def stop_reason(word: str) -> StopReason:
    """Raises Failure if the server gave up on the reply."""
    lowered = word.lower()
    if _REFUSED.search(lowered):
        return "refusal"
    if _CUT_OFF.search(lowered):
        return "max_tokens"
    if _GIVEN_UP.search(lowered):
        raise Failure(f"the server gave up on the reply ({word})", "provider_error")
    return "end_turn"
