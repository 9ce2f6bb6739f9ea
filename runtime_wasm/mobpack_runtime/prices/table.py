"""The price table: which entry a model's name means, and what a call then costs."""

import re
from datetime import date
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from mobpack_runtime.messages import Usage

_DAY_SECONDS = 24 * 3600
_COMPACT_DATE = re.compile(r"-(20\d\d)(\d\d)(\d\d)(?=[-:]|$)")


class Rates(Struct, frozen=True, array_like=True):
    """Dollars for a million tokens, in a call with more input tokens than `above`."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    reasoning: float
    call: float  # dollars for the call itself

    def cost(self, usage: Usage) -> float:
        fresh = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
        spoken = max(usage.output_tokens - usage.reasoning_tokens, 0)
        millionths = (
            fresh * self.input
            + usage.cached_tokens * self.cache_read
            + usage.cache_write_tokens * self.cache_write
            + spoken * self.output
            + usage.reasoning_tokens * self.reasoning
        )
        return round(max(millionths, 0) / 1e6 + self.call, 12)


class Period(Struct, frozen=True, array_like=True, omit_defaults=True):
    """Prices that hold from a moment on, or for a part of each day. Times are seconds, in UTC."""

    tiers: list[Rates]  # by `above`; empty where tokens have no price
    since: int = 0
    daily: tuple[int, int] | None = None

    def holds_at(self, moment: float) -> bool:
        if self.daily is None:
            return moment >= self.since
        start, end = self.daily
        return (moment - start) % _DAY_SECONDS < (end - start) % _DAY_SECONDS


class Test(Struct, frozen=True, array_like=True):
    """Of a model's name, in lower case."""

    kind: Literal["equals", "starts_with", "ends_with", "contains", "regex"]
    text: str

    def passes(self, name: str) -> bool:
        match self.kind:
            case "equals":
                return name == self.text
            case "starts_with":
                return name.startswith(self.text)
            case "ends_with":
                return name.endswith(self.text)
            case "contains":
                return self.text in name
            case "regex":
                return re.search(self.text, name) is not None


class Tariff(Struct, frozen=True, array_like=True):
    """One model's prices."""

    names: list[list[Test]]  # a name must pass all the tests of one of these
    periods: list[Period]  # a later one takes precedence

    def is_for(self, name: str) -> bool:
        return any(all(test.passes(name) for test in tests) for tests in self.names)

    def cost(self, usage: Usage, moment: float) -> float | None:
        """A tier's rates apply to all of a call's tokens, and not only to those above it."""
        tiers = self.periods[0].tiers
        for period in self.periods[1:]:
            if period.holds_at(moment):
                tiers = period.tiers
        for rates in reversed(tiers):
            if usage.input_tokens > rates.above or rates is tiers[0]:
                return rates.cost(usage)
        return None


FREE = Tariff([], [Period([Rates(0, 0, 0, 0, 0, 0, 0)])])
UNKNOWN = Tariff([], [Period([])])


class Seller(Struct, frozen=True, array_like=True):
    url_pattern: str
    resells: list[str]  # the sellers whose prices hold for a model that this one does not list
    tariffs: Raw  # decoded only for a seller that is used


class PriceTable:
    def __init__(self, encoded: bytes) -> None:
        """Raises msgspec.DecodeError."""
        self._sellers = msgspec.json.decode(encoded, type=dict[str, Seller])

    def seller_at(self, url: str) -> str | None:
        if not url.startswith("https://"):  # which saves compiling the patterns
            return None
        for name, seller in self._sellers.items():
            if re.match(seller.url_pattern, url):
                return name
        return None

    def tariff(self, seller: str, model: str) -> Tariff:
        if seller not in self._sellers:
            return UNKNOWN
        tariffs = [
            tariff
            for each in (seller, *self._sellers[seller].resells)
            for tariff in msgspec.json.decode(self._sellers[each].tariffs, type=list[Tariff])
        ]
        name = model.lower()
        for spelling in (name, _COMPACT_DATE.sub(_with_dashes, name)):
            for tariff in tariffs:
                if tariff.is_for(spelling):
                    return tariff
        return UNKNOWN


def _with_dashes(found: re.Match[str]) -> str:
    try:
        return f"-{date(*map(int, found.groups()))}"
    except ValueError:
        return found[0]
