"""Where a host program takes part in building and running members."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from mobpack_runtime.agent.service import SessionService, TurnLink
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.countdown import time_limit
from mobpack_runtime.engine.continuity import IdentityHooks
from mobpack_runtime.errors import MobError, MobpackError
from mobpack_runtime.limits.runs import HOOK_SECONDS

T = TypeVar("T")


class MemberBuild(Struct):
    """A member that is being spawned or revived. `pre_build` may change the last three fields."""

    identity: str
    profile: str
    session_id: str
    model: str
    context: Any
    reviving: bool
    system_prompt: str
    tools: list[Tool]
    labels: dict[str, str]


class Hooks(Struct, frozen=True, kw_only=True):
    """All are given at once, so there is no order of set-up calls to get wrong."""

    # Called before each spawn and revival, and may edit the build. An error stops the spawn, or
    # leaves a revived member broken.
    pre_build: Callable[[MemberBuild], Awaitable[None]] | None = None
    # An error is logged and changes nothing.
    after_create: Callable[[MemberBuild], Awaitable[None]] | None = None
    # Tools by server name, asked for at every spawn and revival. A profile's `tools.mcp` chooses.
    external_tools: Callable[[MemberBuild], Awaitable[Mapping[str, Sequence[Tool]]]] | None = None
    # The tool sets that a profile may name in `tools.rust_bundles`.
    tool_bundles: Mapping[str, Sequence[Tool]] = {}
    # Wraps or replaces the built-in service. Flows, tools and child mobs all get the result.
    session_service: Callable[[SessionService], SessionService] | None = None
    # Wraps the one link that carries a turn's messages, live output and cancellation.
    runtime_adapter: Callable[[str, TurnLink], TurnLink] | None = None
    identity: IdentityHooks = IdentityHooks()


async def call_host(name: str, call: Awaitable[T]) -> T:
    """Wait for the host's code, though not for ever. Raises MobpackError."""
    try:
        async with time_limit(HOOK_SECONDS):
            return await call
    except MobpackError:
        raise
    except Exception as error:
        raise MobError(f"{name} failed: {error!r}", code="hook_failed") from error
