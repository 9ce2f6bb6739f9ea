"""The WorkGraph's methods. They do not open the mob, so they work while another process has it."""

from functools import partial

from mobpack_runtime.agent.typed_tools import Arguments
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.forwarding import forward
from mobpack_runtime.rpc.table import OPERATORS, Result
from mobpack_runtime.services.workgraph import WorkGraph as G
from mobpack_runtime.services.workgraph import arguments as take
from mobpack_runtime.services.workgraph.records import Binding, Item, Mode, Snapshot, WorkGraphEvent


class Claim(take.ClaimItem, frozen=True, kw_only=True):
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


class OneItem(Result):
    item: Item


class ItemList(Result):
    items: list[Item]


class OneBinding(Result):
    binding: Binding


class BindingList(Result):
    bindings: list[Binding]


class ChangeList(Result):
    events: list[WorkGraphEvent]


async def _graph(c: Connection, mob_id: str) -> G:
    await c.runtime.journal()  # which checks the store's format
    return G(c.runtime.store, mob_id, c.runtime.setup.clock)


_read = partial(forward, _graph, scope="read_history")
_item = partial(forward, _graph, scope="send_command", result=OneItem)
_binding = partial(forward, _graph, scope="send_command", result=OneBinding)

_read("workgraph/get", G.get, take.Get, OneItem, about="One item.")
_read("workgraph/list", G.items, take.Filter, ItemList, about="Items, most urgent first.")
_read("workgraph/ready", G.ready, take.Labelled, ItemList, about="What can be claimed.")
_read(
    "workgraph/snapshot",
    G.snapshot,
    take.Labelled,
    Snapshot,
    about="Live items and their attention.",
)
_read("workgraph/events", G.events, take.Events, ChangeList, about="Changes, oldest first.")

_item("workgraph/create", G.create, take.Create, about="Add an item.")
_item("workgraph/update", G.update, take.Update, about="Change an item's fields.")
_item("workgraph/claim", G.claim, Claim, about="Take a ready item, or renew a lease.")
_item("workgraph/release", G.release, take.Revise, about="Reopen a claimed or blocked item.")
_item("workgraph/block", G.block, take.Revise, about="Hold an item until it is released.")
_item("workgraph/close", G.close, take.Close, about="End an item for good.")
_item("workgraph/link", G.link, take.AddLink, about="Link two items.")
_item("workgraph/add_evidence", G.add_evidence, take.AddEvidence, about="Attach proof to an item.")

_read("workgraph/attention/get", G.binding, take.OfBinding, OneBinding, about="One binding.")
_read("workgraph/attention/list", G.bindings, Arguments, BindingList, about="Live bindings.")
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
    result=None,
    scope="admin_grants",
    about="Share a graph with other mobs.",
    surfaces=OPERATORS,
)
