"""The WorkGraph as members meet it: tools, guidance, and the overlay on each turn."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import asdict

from mobpack_runtime.agent.tools import CallContext, Tool
from mobpack_runtime.agent.typed_tools import typed_tool
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.services.values import owner_key
from mobpack_runtime.services.workgraph import arguments as take
from mobpack_runtime.services.workgraph.graph import Caller, WorkGraph
from mobpack_runtime.services.workgraph.ledger import namespace_key
from mobpack_runtime.services.workgraph.overlay import overlay
from mobpack_runtime.store.journal import encode

GUIDANCE = """\
<skill name="workgraph-workflow">
The WorkGraph holds the work that your team shares. Find work with `workgraph_ready`, and claim an \
item before you start on it. Every change takes the item's latest `revision`; after a conflict, \
read the item again. Attach evidence of what you did, then close the item with the status that is \
true. Release what you will not finish.
</skill>"""


class WorkGraphTools(Feature):
    def __init__(self, mob: MobContext) -> None:
        self._mob = mob
        self._profiles = mob.team.definition.profiles
        self._graph = WorkGraph.within(mob)
        self._attending: dict[str, str] = {}  # the binding that each member's turn began with

    async def start(self) -> None:
        journal = self._mob.log.journal
        key = namespace_key(self._mob.id)
        if await journal.store.get(key) is None:
            journal.put(key, encode(""))
            await journal.sync()

    def guidance(self, role: str) -> str:
        return GUIDANCE if self._profiles[role].tools.workgraph else ""

    async def turn_note(self, identity: str) -> str:
        self._attending.pop(identity, None)
        binding = await self._graph.attention(identity)
        if binding is None or binding.status != "active":
            return ""
        self._attending[identity] = binding.binding_id
        return await overlay(self._graph, binding)

    async def tools(self, role: str) -> Sequence[Tool]:
        if not self._profiles[role].tools.workgraph:
            return ()
        # The graph commits apart from the journal, so it knows a repeated call by its key.
        write = partial(typed_tool, journaled=False, idempotent=True)
        return [
            write(self.workgraph_create, take.Create),
            typed_tool(self.workgraph_get, take.Get, read_only=True),
            typed_tool(self.workgraph_list, take.Filter, read_only=True),
            typed_tool(self.workgraph_ready, take.Labelled, read_only=True),
            typed_tool(self.workgraph_snapshot, take.Labelled, read_only=True),
            typed_tool(self.workgraph_events, take.Events, read_only=True),
            write(self.workgraph_claim, take.ClaimItem),
            write(self.workgraph_release, take.Revise),
            write(self.workgraph_update, take.Update),
            write(self.workgraph_block, take.Revise),
            write(self.workgraph_close, take.Close),
            write(self.workgraph_link, take.AddLink),
            write(self.workgraph_add_evidence, take.AddEvidence),
            write(self.workgraph_attention_reassign, take.Reassign),
        ]

    def _as(self, call: CallContext) -> WorkGraph:
        owner = owner_key(self._mob.id, call.identity)
        return WorkGraph.within(
            self._mob, Caller(owner, call.key, self._attending.get(call.identity))
        )

    async def workgraph_create(self, args: take.Create, call: CallContext) -> object:
        """Add an item to the work that your team shares."""
        return {"item": await self._as(call).create(**asdict(args))}

    async def workgraph_get(self, args: take.Get, call: CallContext) -> object:
        """Read one item, with its latest revision."""
        return {"item": await self._graph.get(args.id)}

    async def workgraph_list(self, args: take.Filter, call: CallContext) -> object:
        """List items, most urgent first. Closed ones are left out unless you ask for them."""
        return {"items": await self._graph.items(**asdict(args))}

    async def workgraph_ready(self, args: take.Labelled, call: CallContext) -> object:
        """List the items that can be claimed now, most urgent first."""
        return {"items": await self._graph.ready(**asdict(args))}

    async def workgraph_snapshot(self, args: take.Labelled, call: CallContext) -> object:
        """See the unfinished items, which of them are ready, and who attends to which."""
        return await self._graph.snapshot(**asdict(args))

    async def workgraph_events(self, args: take.Events, call: CallContext) -> object:
        """Read who changed what, oldest first."""
        return {"events": await self._graph.events(**asdict(args))}

    async def workgraph_claim(self, args: take.ClaimItem, call: CallContext) -> object:
        """Take a ready item for yourself. With lease_seconds it opens again after that time,
        unless you renew the lease by claiming it again."""
        return {"item": await self._as(call).claim(owner=call.identity, **asdict(args))}

    async def workgraph_release(self, args: take.Revise, call: CallContext) -> object:
        """Make a claimed or blocked item open again."""
        return {"item": await self._as(call).release(**asdict(args))}

    async def workgraph_update(self, args: take.Update, call: CallContext) -> object:
        """Change the fields of an item that you give."""
        return {"item": await self._as(call).update(**asdict(args))}

    async def workgraph_block(self, args: take.Revise, call: CallContext) -> object:
        """Mark an item as held up by something outside the graph, until it is released."""
        return {"item": await self._as(call).block(**asdict(args))}

    async def workgraph_close(self, args: take.Close, call: CallContext) -> object:
        """End an item for good. Only "completed" frees the items that wait for it."""
        return {"item": await self._as(call).close(**asdict(args))}

    async def workgraph_link(self, args: take.AddLink, call: CallContext) -> object:
        """Link two items. "blocks": to_id waits until from_id is completed. "parent": from_id is
        a part of to_id, which waits for it. The other kinds only inform."""
        return {"item": await self._as(call).link(**asdict(args))}

    async def workgraph_add_evidence(self, args: take.AddEvidence, call: CallContext) -> object:
        """Attach proof to an item: its kind (such as "file" or "url"), its id, and a summary."""
        return {"item": await self._as(call).add_evidence(**asdict(args))}

    async def workgraph_attention_reassign(self, args: take.Reassign, call: CallContext) -> object:
        """Hand your attention binding, if its mode is coordinate, to the member named in target."""
        self._mob.members.get(args.target)
        return {"binding": await self._as(call).reassign(**asdict(args))}
