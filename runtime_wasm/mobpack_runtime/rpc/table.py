"""All that is true of a method, declared once. REST, MCP, the docs and the types follow from it."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any, Literal, TypeVar

from msgspec import Struct

Scope = Literal[
    "list",
    "read_history",
    "subscribe_events",
    "send_command",
    "cancel",
    "retire",
    "wire_topology",
    "live",
    "admin_host",
    "admin_grants",
    "guest",  # the methods that are declared for guests, on the guest's own runs
]
Surface = Literal["rpc", "cli", "rest", "mcp"]
# What a method acts on, from which a server decides whether a client may reach it.
Subject = Literal[
    "mob", "run", "runs", "new_mob", "new_run", "mob_list", "run_list", "pack", "nothing"
]
Handler = Callable[[Any, Any], Awaitable[object]]

EVERYWHERE: frozenset[Surface] = frozenset({"rpc", "cli", "rest", "mcp"})
OPERATORS: frozenset[Surface] = frozenset({"rpc", "cli"})
RPC_ONLY: frozenset[Surface] = frozenset({"rpc"})


class Params(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Result(Struct):
    pass


class Done(Result):
    pass


class Method(Struct, frozen=True, kw_only=True):
    name: str
    handler: Handler
    params: type[Params]
    result: object  # a type
    scope: Scope | None  # None if any caller may
    is_for_guests: bool
    surfaces: frozenset[Surface]
    acts_on: Subject
    rest: str | None  # a verb and a path, as in "GET /v1/runs/{run_id}"
    is_mcp_tool: bool
    earlier_answer: Handler | None  # to a call with the same `idempotency_key`, if there was one
    gives_work: bool  # it sets members going, so a grant's budget must have room for it
    waits: bool  # it does little but wait, so it may be dropped when its caller has gone
    awaits_work: bool  # a server that is stopping gives it time to answer


_METHODS: dict[str, Method] = {}

# The modules that declare the methods of each prefix. They are imported in this order until the
# method is found, so that a page does not download the later ones for a plain run.
_MODULES = {
    "initialize": ["callers"],
    "pack": ["packs"],
    "run": ["runs", "removing", "files"],
    "mob": ["mobs", "work", "roster", "wiring", "lookups", "provisioning", "removing", "files"],
    "file": ["files"],
    "approval": ["work"],
    "question": ["work"],
    "stream": ["streams"],
    "member": ["members"],
    "live": ["members"],
    "identity": ["identities"],
    "grant": ["grants"],
    "host": ["hosts"],
    "workgraph": ["workgraph"],
    "schedule": ["schedules"],
}

H = TypeVar("H", bound=Handler)


def method(
    name: str,
    scope: Scope | None,
    surfaces: frozenset[Surface] = EVERYWHERE,
    *,
    acts_on: Subject | None = None,
    rest: str | None = None,
    mcp: bool = False,
    earlier_answer: Handler | None = None,
    guests: bool = False,
    gives_work: bool = False,
    waits: bool = False,
    awaits_work: bool = False,
) -> Callable[[H], H]:
    """The handler's annotations give the types, and its docstring the description.

    A method that takes a `mob_id`, a `run_id` or `run_ids` acts on that, without saying so. It is
    closed to guests unless it says `guests`, and then they reach only their own of what it acts on.
    """

    def register(handler: H) -> H:
        *_, params, result = handler.__annotations__.values()
        _METHODS[name] = Method(
            name=name,
            handler=handler,
            params=params,
            result=result,
            scope=scope,
            is_for_guests=guests,
            surfaces=surfaces,
            acts_on=acts_on or _subject_of(params),
            rest=rest,
            is_mcp_tool=mcp,
            earlier_answer=earlier_answer,
            gives_work=gives_work,
            waits=waits or awaits_work,
            awaits_work=awaits_work,
        )
        return handler

    return register


def _subject_of(params: type[Params]) -> Subject:
    if "mob_id" in params.__struct_fields__:
        return "mob"
    if "run_ids" in params.__struct_fields__:
        return "runs"
    return "run" if "run_id" in params.__struct_fields__ else "nothing"


def find_method(name: str) -> Method | None:
    if found := _METHODS.get(name):
        return found
    for module in _MODULES.get(name.partition("/")[0], ()):
        import_module(f"mobpack_runtime.rpc.{module}")
        if name in _METHODS:
            return _METHODS[name]
    return None


def all_methods() -> dict[str, Method]:
    """In the order of their names."""
    for modules in _MODULES.values():
        for module in modules:
            import_module(f"mobpack_runtime.rpc.{module}")
    return dict(sorted(_METHODS.items()))
