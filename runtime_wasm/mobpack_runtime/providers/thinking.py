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
_MARKS = re.compile(rf'(?m:^ *(?:```|~~~))|`+|\\?"|\n|{_TEMPLATE_TAG.pattern}')
_GAP = re.compile(r"\s*\n|\s*")  # spares the indentation of the answer's first line


class _Parts(NamedTuple):
    thinking: str
    answer: str


def part_thinking(message: Message) -> Message:
    """The message, with any thinking in its text moved to a `Reasoning` block."""
    text = message.text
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
    thoughts = []
    position = 0
    if not _OPENER.match(text) and (lone := _lone_closer(text)):
        thoughts.append(text[: lone.start()])
        position = lone.end()
    while opener := _OPENER.match(text, position):
        tag = re.escape(_CLOSERS[opener[1]])
        unquoted = re.compile(rf"{tag}(?!(?<=[^`]`{tag})`(?!`))")
        closer = unquoted.search(text, opener.end())
        thoughts.append(text[opener.end() : closer.start() if closer else None])
        position = closer.end() if closer else len(text)
    if not thoughts:
        return _Parts("", text)
    thinking = "\n\n".join(filter(None, map(str.strip, thoughts)))
    return _Parts(thinking, _without_gap(text[position:]))


def _without_gap(text: str) -> str:
    return _GAP.sub("", text, count=1)


def _lone_closer(text: str) -> re.Match[str] | None:
    """The first closing tag that nothing opened, outside code, quotes and sentences."""
    if "think>" not in text:
        return None
    in_fence = False
    quote = ""  # the mark that opened a string or inline code on this line
    for found in _MARKS.finditer(text):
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
        elif not _is_in_a_sentence(text, found):
            return found
    return None


def _is_in_a_sentence(text: str, tag: re.Match[str]) -> bool:
    before = text[max(tag.start() - 2, 0) : tag.start()]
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
        text = _without_gap(self._pending) if self._has_thought else self._pending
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
            self._has_met_tag = _TEMPLATE_TAG.search(recent) is not None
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
