"""Thinking that a server leaves in the text of a reply, between tags.

It counts only at the start of the text, so a reply may speak of such tags.
"""

import re
from typing import NamedTuple

from mobpack_runtime.messages import Block, Message, Reasoning, Text
from mobpack_runtime.providers.model import OnDelta

_CLOSERS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
}
_OPENER = re.compile(rf"\s*({'|'.join(map(re.escape, _CLOSERS))})")
# A chat template may open the block in the prompt, so that the reply only closes it.
_TEMPLATE_TAG = re.compile(r"<(/?)(?:seed:)?think>")
_LONGEST_TAG = max(map(len, [*_CLOSERS, *_CLOSERS.values()]))
_FENCE = re.compile(r" *(?:```|~~~)")
_MARKS = re.compile(rf'(?m:^{_FENCE.pattern})|`+|\\?"|\n|{_TEMPLATE_TAG.pattern}')
_GAP = re.compile(r"\s*\n|\s*")  # spares the indentation of the answer's first line


class _Parts(NamedTuple):
    thinking: str
    answer: str


def part_thinking(message: Message) -> Message:
    """The message, with any thinking in its text moved to a `Reasoning` block."""
    text = message.text
    if "think>" not in text and not _OPENER.match(text):
        return message
    parts = _split(text)
    if parts.answer == text:
        return message
    thoughts = [block.text for block in message.blocks if type(block) is Reasoning]
    blocks: list[Block] = []
    if thinking := "\n\n".join(filter(None, [*thoughts, parts.thinking])):
        blocks.append(Reasoning(thinking))
    if parts.answer:
        blocks.append(Text(parts.answer))
    return Message(message.role, (*blocks, *message.tool_calls), message.native)


def _split(text: str) -> _Parts:
    """The answer holds no more thinking, so a second split leaves it as it is."""
    thoughts: list[str] = []
    position = 0
    while True:
        if opener := _OPENER.match(text, position):
            position = opener.end()
            tag = re.escape(_CLOSERS[opener[1]])
            unquoted = re.compile(rf"{tag}(?!(?<=[^`]`{tag})`(?!`))|\Z")
            closer = unquoted.search(text, position)
        else:
            closer = _lone_closer(text, position)
        if closer is None:
            return _Parts("\n\n".join(filter(None, thoughts)), text[position:])
        thoughts.append(text[position : closer.start()].strip())
        position = _end_of_gap(text, closer.end())


def _end_of_gap(text: str, start: int) -> int:
    gap = _GAP.match(text, start)
    return gap.end() if gap else start


def _lone_closer(text: str, start: int = 0) -> re.Match[str] | None:
    """The first closing tag that nothing opened, outside code, quotes and sentences."""
    if text.find("think>", start) < 0:
        return None
    fence = _FENCE.match(text, start)
    in_fence = fence is not None
    quote = ""  # the mark that opened a string or inline code on this line
    for found in _MARKS.finditer(text, fence.end() if fence else start):
        mark = found[0].lstrip(" ")
        if mark in ("```", "~~~"):
            in_fence = not in_fence
        elif mark in ("\n", quote):
            quote = ""
        elif in_fence or quote or mark == '\\"':
            continue
        elif not mark.startswith("<"):
            quote = mark
        elif not found[1]:
            return None  # the reply shows a whole block
        elif not _is_in_a_sentence(text, found, start):
            return found
    return None


def _is_in_a_sentence(text: str, tag: re.Match[str], start: int) -> bool:
    before = text[max(tag.start() - 2, start) : tag.start()]
    after = text[tag.end() : tag.end() + 1]
    if before in (". ", "! ", "? "):
        return False
    return before.endswith((" ", "\t", "'", "(", "/")) or after in (*" .,;:)'",)


class ThinkingStream:
    """Passes on the text of a reply as it comes, and its thinking as reasoning.

    Only the whole text settles what is thinking, so a wrong guess is withdrawn with `restart`.
    """

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self._pending = ""  # what may yet prove to be a tag, or the gap after one
        self._closer = ""  # of the block that is open
        self._has_thought = False
        self._answer: list[str] = []  # as shown so far
        self._tail = ""
        self._has_met_tag = False

    def feed(self, text: str) -> None:
        if self._answer:
            self._show(text)
            return
        self._pending += text
        while self._pending and (self._read_block() if self._closer else self._read_start()):
            pass

    def finish(self, answer: str) -> None:
        """Make what is shown agree with the reply's final text."""
        shown = "".join(self._answer)
        if not answer.startswith(shown):
            self._on_delta("restart", "")
            shown = ""
        if rest := answer[len(shown) :]:
            self._on_delta("text", rest)

    def _read_start(self) -> bool:
        """Whether a block opened."""
        if opener := _OPENER.match(self._pending):
            self._closer = _CLOSERS[opener[1]]
            self._has_thought = True
            self._pending = self._pending[opener.end() :]
            return True
        start = self._pending.lstrip()
        if any(tag.startswith(start) for tag in _CLOSERS):
            # Endless white space must not be scanned again for each piece. `finish` restores it.
            self._pending = self._pending[-10 * _LONGEST_TAG :]
            return False
        gap = _end_of_gap(self._pending, 0) if self._has_thought else 0
        text = self._pending[gap:]
        self._pending = ""
        self._show(text)
        return False

    def _read_block(self) -> bool:
        """Whether the block closed."""
        thinking, closer, rest = self._pending.partition(self._closer)
        if closer:
            self._closer = ""
        else:
            cut = thinking.rfind(self._closer[0])
            if cut >= 0 and self._closer.startswith(thinking[cut:]):
                rest = thinking[cut:]
                thinking = thinking[:cut]
        self._pending = rest
        if thinking:
            self._on_delta("reasoning", thinking)
        return bool(closer)

    def _show(self, text: str) -> None:
        self._answer.append(text)
        if not (self._has_thought or self._has_met_tag):
            recent = self._tail + text
            self._tail = recent[-_LONGEST_TAG:]
            self._has_met_tag = ">" in text and _TEMPLATE_TAG.search(recent) is not None
            if self._has_met_tag and self._withdraw_thinking():
                return
        self._on_delta("text", text)

    def _withdraw_thinking(self) -> bool:
        """Whether the text so far was thinking, in a block that the template opened."""
        text = "".join(self._answer)
        closer = _lone_closer(text)
        if closer is None:
            return False
        self._answer.clear()
        self._has_thought = True
        self._on_delta("restart", "")
        if thinking := text[: closer.start()].strip():
            self._on_delta("reasoning", thinking)
        self.feed(text[closer.end() :])
        return True
