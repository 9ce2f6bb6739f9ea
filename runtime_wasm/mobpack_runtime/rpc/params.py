"""Parameters that the methods of several subjects take."""

from typing import Annotated

from msgspec import Meta

from mobpack_runtime.rpc.table import Params

Index = Annotated[int, Meta(ge=0, le=1 << 53)]

Seconds = Annotated[float, Meta(ge=0, le=1e6)]


class OfMob(Params, frozen=True):
    mob_id: str


class OfMember(OfMob, frozen=True):
    identity: str


class Fenced(OfMember, frozen=True):
    fence_token: int | None = None
