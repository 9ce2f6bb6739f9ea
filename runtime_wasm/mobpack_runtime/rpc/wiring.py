"""The methods that decide which members may write to each other."""

from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.params import OfMob
from mobpack_runtime.rpc.table import Result, method
from mobpack_runtime.state.events import Edge


class Pair(OfMob, frozen=True):
    a: str
    b: str


class Changed(Result):
    changed: bool


class Pairs(OfMob, frozen=True):
    edges: list[tuple[str, str]]


class Wired(Result):
    wired: list[Edge]


@method("mob/wire", "wire_topology", rest="POST /v1/mobs/{mob_id}/wire", mcp=True)
async def wire(c: Connection, p: Pair) -> Changed:
    """Let two members write to each other."""
    return Changed(await (await c.runtime.mob(p.mob_id)).wire(p.a, p.b))


@method("mob/unwire", "wire_topology", rest="POST /v1/mobs/{mob_id}/unwire", mcp=True)
async def unwire(c: Connection, p: Pair) -> Changed:
    """Remove an edge."""
    return Changed(await (await c.runtime.mob(p.mob_id)).unwire(p.a, p.b))


@method("mob/wire_many", "wire_topology")
async def wire_many(c: Connection, p: Pairs) -> Wired:
    """Add several edges, all or none."""
    return Wired(await (await c.runtime.mob(p.mob_id)).wire_many(p.edges))
