"""The tools with which wired members talk, and the limit that ends a runaway conversation."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.messages import Message
from mobpack_runtime.state.events import PeerNote
from mobpack_runtime.state.mob_state import Member
from mobpack_runtime.store.journal import encode

RUNAWAY = "runaway"
_NAMED_IN_A_CHAIN = 8

HandlingMode = Literal["queue", "steer"]


class SendMessage(Arguments, frozen=True):
    peer_id: str
    body: str
    handling_mode: HandlingMode = "queue"


class Reply(Arguments, frozen=True):
    body: str
    handling_mode: HandlingMode = "queue"
    reply_to: str | None = None


class SendRequest(Arguments, frozen=True):
    peer_id: str
    intent: str
    params: dict[str, Any] = {}
    handling_mode: HandlingMode = "queue"


class SendResponse(Arguments, frozen=True):
    peer_id: str
    in_reply_to: str
    status: Literal["accepted", "completed", "failed"]
    result: Any = None
    handling_mode: HandlingMode = "queue"


class PeerTools(Feature):
    shared = True

    def __init__(self, mob: MobContext) -> None:
        self._mob = mob
        self._members = mob.state.members

    async def tools(self, role: str) -> Sequence[Tool]:
        return self._tools if self._mob.team.definition.profiles[role].tools.comms else ()

    @cached_property
    def _tools(self) -> Sequence[Tool]:
        return [
            typed_tool(self.peers, Arguments, read_only=True),
            typed_tool(self.send_message, SendMessage),
            typed_tool(self.reply_to_peer, Reply),
            typed_tool(self.send_request, SendRequest),
            typed_tool(self.send_response, SendResponse),
        ]

    async def peers(self, _: Arguments, call: CallContext) -> object:
        """List the members that you can write to."""
        definition = self._mob.team.definition
        found = []
        for identity in sorted(self._members[call.identity].wired):
            spawn = self._members[identity].spawn
            profile = definition.profiles.get(spawn.role)
            about = profile.peer_description if profile else ""
            found.append(
                {
                    "name": f"{definition.id}/{spawn.role}/{identity}",
                    "peer_id": identity,
                    "meta": {"role": spawn.role, "description": about, "labels": spawn.labels},
                }
            )
        return {"peers": found}

    async def send_message(self, args: SendMessage, call: CallContext) -> object:
        """Write to a peer. With handling_mode "steer" the message joins what the peer is doing
        now; with "queue" it waits its turn."""
        return self._send(call, args.peer_id, args.body, args.handling_mode, "peer_message")

    async def reply_to_peer(self, args: Reply, call: CallContext) -> object:
        """Answer the peer whose message you have just read. If several wrote, name one in
        reply_to."""
        turn = self._members[call.identity].turn
        senders = {work.peer.sender for work in turn if work.peer and work.peer.sender}
        if not senders:
            raise ToolError("no peer wrote to you; use send_message", code="no_reply_capability")
        if args.reply_to is None and len(senders) > 1:
            raise ToolError(f"set reply_to to one of {sorted(senders)}", code="ambiguous_reply")
        if args.reply_to is not None and args.reply_to not in senders:
            raise ToolError(f"reply_to must be in {sorted(senders)}", code="unknown_reply_to")
        peer = args.reply_to or senders.pop()
        return self._send(call, peer, args.body, args.handling_mode, "peer_message")

    async def send_request(self, args: SendRequest, call: CallContext) -> object:
        """Ask a peer for something. Its response names this request's id."""
        sender = self._members[call.identity]
        request = f"{call.identity}#{sender.spawn.generation}.{sender.requests_sent + 1}"
        text = (
            f"[Request {request} from {call.identity}; answer with send_response]\n"
            f"{args.intent}\n{encode(args.params).decode()}"
        )
        return self._send(
            call, args.peer_id, text, args.handling_mode, "peer_request", request=request
        )

    async def send_response(self, args: SendResponse, call: CallContext) -> object:
        """Answer a request: "accepted" reports progress, "completed" and "failed" end it."""
        open_requests = self._members[call.identity].open_requests
        if open_requests.get(args.in_reply_to) != args.peer_id.rpartition("/")[2]:
            raise ToolError(
                f"you have no such request from that peer; these are open: {open_requests}",
                code="unknown_reply_to",
            )
        result = args.result if isinstance(args.result, str) else encode(args.result).decode()
        text = f"[Response to {args.in_reply_to} from {call.identity}: {args.status}]\n{result}"
        final = args.status != "accepted"
        mode = args.handling_mode if final else "queue"
        settles = args.in_reply_to if final else ""
        return self._send(call, args.peer_id, text, mode, "peer_response", settles=settles)

    def _send(
        self,
        call: CallContext,
        peer_id: str,
        text: str,
        mode: HandlingMode,
        kind: str,
        *,
        request: str = "",
        settles: str = "",
    ) -> object:
        mob = self._mob
        sender = self._members[call.identity]
        peer_id = peer_id.rpartition("/")[2]  # the full name works too
        if peer_id not in sender.wired:
            raise ToolError(
                f"'{peer_id}' is not your peer; these are: {sorted(sender.wired)[:50]}",
                code="peer_not_found",
            )
        assert sender.lead is not None
        peer = self._members[peer_id]
        budget = sender.lead.budget
        mob.members.check_room(peer, budget, len(text))  # before the text is stored
        hops, chain = _next_hop(sender)
        most = mob.budgets.limits_of(budget).max_hops
        if hops > most:
            reason = (
                f"{' and '.join(sorted({*chain, peer_id}))} passed {most} messages in a row with "
                "no outside input and no other tool; if that is real work, raise the limit max_hops"
            )
            mob.budgets.stop(budget, RUNAWAY, reason)
            raise ToolError(reason, code=RUNAWAY)
        note = PeerNote(call.identity, hops, chain, request, settles)
        if kind == "peer_message":
            number = mob.log.messages.keep_quote(
                f"[Message from {call.identity}]\n", text, call.place
            )
        else:
            number = mob.log.messages.keep(Message.user(text))
        mob.members.admit(peer, number, "peer", budget, steer=mode == "steer", peer=note)
        return {"status": "sent", "kind": kind, "receipt": request or peer_id}


def _next_hop(sender: Member) -> tuple[int, tuple[str, ...]]:
    """Outside input, or any other tool, starts the count again."""
    identity = sender.spawn.agent_identity
    notes = [work.peer for work in sender.turn if work.peer]
    if sender.worked or len(notes) < len(sender.turn):
        return 1, (identity,)
    longest = notes[0] if len(notes) == 1 else max(notes, key=lambda note: note.hops)
    if identity in longest.chain:
        return longest.hops + 1, longest.chain
    return longest.hops + 1, (*longest.chain, identity)[-_NAMED_IN_A_CHAIN:]
