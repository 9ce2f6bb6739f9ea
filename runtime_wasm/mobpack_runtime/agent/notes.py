"""What the runtime itself tells a model about its conversation."""

from mobpack_runtime.agent.service import TurnStatus
from mobpack_runtime.messages import Block, Message, Text

MAX_TOOL_NAME_CHARS = 64

_ENDINGS: dict[TurnStatus, str] = {
    "canceled": "was canceled",
    "failed": "failed",
    "timed_out": "timed out",
    "budget_exhausted": "ran out of budget",
}


def _note(text: str) -> Message:
    return Message("user", (Text(f"[Notice] {text}"),), is_note=True)


def withdrawn(status: TurnStatus) -> Message:
    return _note(
        f"The request above {_ENDINGS[status]} before you finished it, and is withdrawn. "
        "Do not act on it unless you are asked again. What follows is a new message."
    )


def go_on(why: str = "") -> Message:
    reason = f" ({why})" if why else ""
    return _note(f"Work on this stopped early{reason}. Go on from what is already done.")


def asked_again(request: Message, why: str) -> Message:
    """For a member that may never have taken in the request."""
    return Message("user", (*request.blocks, Text(f"\n\n{go_on(why).text}")))


def request_and_note(message: Message) -> tuple[tuple[Block, ...], Message]:
    """Takes apart what `asked_again` made. Any other message gets a note with no reason."""
    last = message.blocks[-1] if message.blocks else None
    if type(last) is Text and last.text.startswith("\n\n[Notice] Work on this stopped early"):
        return message.blocks[:-1], Message("user", (Text(last.text.lstrip()),), is_note=True)
    return message.blocks, go_on()


def stand_in(message: Message) -> Message:
    """Takes the place of a message that the provider will not accept."""
    if message.tool_calls:
        names = ", ".join(call.name[:MAX_TOOL_NAME_CHARS] for call in message.tool_calls)
        return _note(f"Here you called these tools, which may have taken effect: {names}.")
    what = "A tool's result" if message.role == "tool" else "A message"
    return _note(f"{what} is left out here, because the model's provider rejected it.")


def repeating(tool: str, failures: int) -> Message:
    return _note(
        f"The same call to '{tool}' has failed {failures} times. Do not repeat it: change the "
        "arguments, try another way, or say what blocks you. Otherwise this turn will be stopped."
    )
