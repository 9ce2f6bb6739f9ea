"""Notes that outlast a member's conversation. Each is a document in the journal."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.limits.tools import MAX_NOTE_CHARS, MAX_NOTES, MAX_TITLE_CHARS
from mobpack_runtime.tools.builtins.search import Query, best_names


class OfNote(Arguments, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=MAX_TITLE_CHARS)]


class Save(OfNote, frozen=True):
    text: Annotated[str, Meta(min_length=1, max_length=MAX_NOTE_CHARS)]


class Recall(Arguments, frozen=True):
    query: Query = ""


class Memory(Feature):
    def __init__(self, mob: MobContext) -> None:
        self._profiles = mob.team.definition.profiles
        self._log = mob.log

    async def tools(self, role: str) -> Sequence[Tool]:
        if not self._profiles[role].tools.memory:
            return ()
        return [
            typed_tool(self.memory_save, Save),
            typed_tool(self.memory_search, Recall, read_only=True),
            typed_tool(self.memory_delete, OfNote),
        ]

    async def memory_save(self, args: Save, call: CallContext) -> object:
        """Keep a private note that outlasts this conversation. It replaces one of the same name."""
        notes = await self._notes(call)
        if len(notes) >= MAX_NOTES and args.name not in notes:
            raise ToolError(f"you have {MAX_NOTES} notes; delete one first", code="limit_reached")
        self._log.journal.put(self._key(call, args.name), args.text.encode())
        return {"saved": args.name, "replaced": args.name in notes}

    async def memory_search(self, args: Recall, call: CallContext) -> object:
        """Search the notes that you kept earlier, by keywords. With no query, list their names."""
        notes = await self._notes(call)
        if not args.query.strip():
            return {"names": list(notes)}
        return {"notes": {name: notes[name] for name in await best_names(notes, args.query)}}

    async def memory_delete(self, args: OfNote, call: CallContext) -> object:
        """Forget one of your notes."""
        if args.name not in await self._notes(call):
            raise ToolError("you have no note of that name", code="not_found")
        self._log.journal.put(self._key(call, args.name), None)
        return {"deleted": args.name}

    def _key(self, call: CallContext, name: str) -> str:
        """In hex, so that no identity or name can reach into another member's notes."""
        return f"{self._log.prefix}memory/{call.identity.encode().hex()}/{name.encode().hex()}"

    async def _notes(self, call: CallContext) -> dict[str, str]:
        journal = self._log.journal
        prefix = self._key(call, "")
        await journal.sync()
        return {
            bytes.fromhex(key.removeprefix(prefix)).decode(): text.decode()
            for key, text in await journal.store.scan(prefix)
        }
