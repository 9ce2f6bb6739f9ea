"""Which of the tools at hand a member sees, and which of those it may run."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec import Struct, structs

from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.providers.model import ToolSpec


class ToolPolicy(Struct, frozen=True, omit_defaults=True):
    """Rules by name, so that a member's host can apply them to tools of its own. None is all."""

    shown: frozenset[str] | None = None
    hidden: frozenset[str] = frozenset()
    allowed: frozenset[str] | None = None
    denied: frozenset[str] = frozenset()
    read_only: bool = False

    def shows(self, name: str) -> bool:
        return name not in self.hidden and (self.shown is None or name in self.shown)

    def allows(self, name: str) -> bool:
        named = self.allowed is None or name in self.allowed
        return named and name not in self.denied and self.shows(name)

    def apply(self, tools: Iterable[Tool]) -> "Toolbox":
        by_name = {tool.name: tool for tool in tools if self.shows(tool.name)}
        listed = [ToolSpec(t.name, t.description, t.input_schema) for t in by_name.values()]
        permitted = frozenset(
            name
            for name, tool in by_name.items()
            if self.allows(name) and (tool.read_only or not self.read_only)
        )
        return Toolbox(by_name, listed, permitted, self)


class Toolbox(Struct, frozen=True):
    """A model sees `listed`. A call to one that is not `permitted` gets `access_denied`."""

    tools: Mapping[str, Tool]
    listed: Sequence[ToolSpec]
    permitted: Collection[str]
    policy: ToolPolicy

    def narrowed(self, only: Collection[str] | None, without: Collection[str]) -> "Toolbox":
        shown = self.policy.shown
        if only is not None:
            shown = frozenset(only) if shown is None else shown.intersection(only)
        policy = structs.replace(self.policy, shown=shown, hidden=self.policy.hidden.union(without))
        return policy.apply(self.tools.values())
