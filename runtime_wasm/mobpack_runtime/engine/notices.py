"""Telling a member that the answer it waits for will not come.

Otherwise it would take silence for work in progress, and its run would end without the answer.
"""

from collections.abc import Iterable

from msgspec import Struct

from mobpack_runtime.state.events import PeerNote, WorkQueued
from mobpack_runtime.state.mob_state import Member


class Notice(Struct, frozen=True):
    recipient: str
    text: str
    budget: str
    note: PeerNote


def of_failed_turn(member: Member, works: Iterable[WorkQueued], error: str) -> list[Notice]:
    started_by_peers = [work for work in works if not member.holds(work)]
    return _one_for_each_sender(started_by_peers, f"could not handle your message: {error}")


def of_stopped_work(member: Member, works: Iterable[WorkQueued], *, was_read: bool) -> list[Notice]:
    """For messages that were dropped, or whose turn was stopped before it answered them."""
    unanswered = [work for work in works if _is_owed(member, work, was_read=was_read)]
    fate = "was retired" if member.retiring else "was stopped"
    return _one_for_each_sender(unanswered, f"{fate} before it answered your message.")


def of_open_requests(member: Member) -> list[Notice]:
    """A retiring member's last word on each request: a response that says that it failed."""
    identity = member.spawn.agent_identity
    return [
        Notice(
            recipient=sender,
            text=f"[Response to {request} from {identity}: failed]\n"
            f"{identity} was retired before it answered.",
            budget=member.request_budgets.get(request, ""),
            note=PeerNote(identity, hops=1, chain=(identity,), settles=request),
        )
        for request, sender in member.open_requests.items()
    ]


def _is_owed(member: Member, work: WorkQueued, *, was_read: bool) -> bool:
    note = work.peer
    if note is None or note.settles:
        return False
    if note.request:  # those of a retiring member are settled by `of_open_requests`
        return note.request in member.open_requests and not member.retiring
    return not (was_read and note.sender in (member.wrote_to or ()))


def _one_for_each_sender(works: Iterable[WorkQueued], what_happened: str) -> list[Notice]:
    notices = {}
    for work in works:
        if work.peer is not None and work.peer.sender:
            notices[work.peer.sender] = Notice(
                recipient=work.peer.sender,
                text=f"[Notice] {work.agent_identity} {what_happened}",
                budget=work.budget,
                note=PeerNote("", work.peer.hops, work.peer.chain),
            )
    return list(notices.values())
