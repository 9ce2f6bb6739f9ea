"""The WorkGraph's methods. They do not open the mob, so they work while another process has it."""

from functools import partial

from mobpack_runtime.agent.typed_tools import Arguments
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.forwarding import forward
from mobpack_runtime.rpc.table import OPERATORS
from mobpack_runtime.services.workgraph import WorkGraph as G
from mobpack_runtime.services.workgraph import arguments as take
from mobpack_runtime.services.workgraph.records import Mode


class Claim(take.Lease, frozen=True, kw_only=True):
    owner: str


class Bind(take.Get, frozen=True):
    target: str
    mode: Mode = "pursue"


class Goal(Arguments, frozen=True):
    title: str
    target: str
    mode: Mode = "pursue"
    description: str = ""


class Join(Arguments, frozen=True):
    namespace: str


async def _graph(c: Connection, mob_id: str) -> G:
    await c.runtime.journal()  # which checks the store's format
    return G(c.runtime.store, mob_id, c.runtime.setup.clock)


_read = partial(forward, _graph, scope="read_history")
_item = partial(forward, _graph, scope="send_command", under="item")
_binding = partial(forward, _graph, scope="send_command", under="binding")

_read("workgraph/get", G.get, take.Get, about="One item.", under="item")
_read("workgraph/list", G.items, take.Filter, about="Items, most urgent first.", under="items")
_read("workgraph/ready", G.ready, take.Labelled, about="What can be claimed.", under="items")
_read("workgraph/snapshot", G.snapshot, take.Labelled, about="Live items and their attention.")
_read("workgraph/events", G.events, take.Events, about="Changes, oldest first.", under="events")

_item("workgraph/create", G.create, take.Create, about="Add an item.")
_item("workgraph/update", G.update, take.Update, about="Change an item's fields.")
_item("workgraph/claim", G.claim, Claim, about="Take a ready item, or renew a lease.")
_item("workgraph/release", G.release, take.Revise, about="Reopen a claimed or blocked item.")
_item("workgraph/block", G.block, take.Revise, about="Hold an item until it is released.")
_item("workgraph/close", G.close, take.Close, about="End an item for good.")
_item("workgraph/link", G.link, take.AddLink, about="Link two items.")
_item("workgraph/add_evidence", G.add_evidence, take.AddEvidence, about="Attach proof to an item.")

_read("workgraph/attention/get", G.binding, take.OfBinding, about="One binding.", under="binding")
_read("workgraph/attention/list", G.bindings, Arguments, about="Live bindings.", under="bindings")
_binding("workgraph/goal/create", G.create_goal, Goal, about="Add an item and bind a member to it.")
_binding("workgraph/attention/bind", G.bind, Bind, about="Bind a member to an item.")
_binding("workgraph/attention/pause", G.pause, take.ReviseBinding, about="Hold the overlay back.")
_binding("workgraph/attention/resume", G.resume, take.ReviseBinding, about="Show it again.")
_binding("workgraph/attention/stop", G.stop, take.ReviseBinding, about="End a binding.")
_binding("workgraph/attention/reassign", G.reassign, take.Reassign, about="Hand a binding on.")

forward(
    _graph,
    "workgraph/join",
    G.join,
    Join,
    "admin_grants",
    "Share a graph with other mobs.",
    surfaces=OPERATORS,
)
