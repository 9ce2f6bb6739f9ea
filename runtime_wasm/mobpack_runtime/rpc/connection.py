"""One client's view of the table: its authority and its streams."""

import asyncio
from collections.abc import Awaitable, Collection
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import msgspec

from mobpack_runtime.engine.member_specs import LaunchMode
from mobpack_runtime.errors import InputError, RefusedError
from mobpack_runtime.jsonrpc import answer_frame, no_such_method
from mobpack_runtime.limits.runs import MAX_STREAMS
from mobpack_runtime.mob.runtime import Runtime
from mobpack_runtime.rpc.table import Method, Params, Scope, Surface, find_method
from mobpack_runtime.state.feed import Subscription
from mobpack_runtime.state.ids import new_id
from mobpack_runtime.team import Team

if TYPE_CHECKING:
    from mobpack_runtime.engine.grants.budget import GrantBudget
    from mobpack_runtime.files.sources import NewFile, Upload

_KEYS_IN_USE: WeakValueDictionary[tuple[Runtime, str | None, str], asyncio.Lock] = (
    WeakValueDictionary()
)


class ScopeDeniedError(RefusedError):
    code = "scope_denied"

    def __init__(self, required: Scope, presented: Collection[Scope]) -> None:
        message = f"this needs the scope '{required}'"
        super().__init__(message, required=required, presented=sorted(presented))


class Connection:
    """`scopes` of None means the owner, who may do everything."""

    principal: str | None = None  # the holder of its grant
    served_mob: str | None = None  # where that grant is kept, on a server
    grant_budget: "GrantBudget | None" = None  # which pays for its runs with fresh members
    expires_at_ms: int | None = None  # when its scopes run out
    definition_powers: Collection[str] = ()  # what a definition that it sends may have

    def __init__(
        self,
        runtime: Runtime,
        team: Team | None,
        surface: Surface = "rpc",
        scopes: Collection[Scope] | None = None,
    ) -> None:
        self.runtime = runtime
        self.team = team
        self.surface = surface
        self.scopes = scopes
        self.streams: dict[str, Subscription] = {}

    @property
    def is_guest(self) -> bool:
        return self.scopes is not None and "guest" in self.scopes

    def may_call(self, method: Method) -> bool:
        if self.scopes is None or method.scope is None:
            return True
        return method.is_for_guests if self.is_guest else method.scope in self.scopes

    def require_method(self, method: Method) -> None:
        if method.scope is not None and not self.may_call(method):
            raise ScopeDeniedError(method.scope, self.scopes or ())

    async def reaches(self, mob_id: str) -> bool:
        """A host that narrows what its clients reach overrides this, the next two and `perform`."""
        return True

    async def add_upload(self, file: "NewFile") -> "Upload":
        return await self.runtime.uploads.add(file)

    def get_upload(self, upload_id: str) -> "Upload":
        return self.runtime.uploads.get(upload_id)

    def require_team(self) -> Team:
        if self.team is None:
            raise InputError("no pack is loaded", code="no_pack")
        return self.team

    def require_scope(self, scope: Scope) -> None:
        if self.scopes is not None and scope not in self.scopes:
            raise ScopeDeniedError(scope, self.scopes)

    def require_launch(self, *launches: LaunchMode) -> None:
        """A member that starts from a transcript can be asked to repeat it."""
        if any(launch.mode != "fresh" for launch in launches):
            self.require_scope("read_history")

    def check_stream_room(self) -> None:
        if not self.is_guest:
            self.require_scope("subscribe_events")
        if self.surface != "rpc":
            raise InputError("only JSON-RPC has streams", code="invalid_params")
        if len(self.streams) >= MAX_STREAMS:
            raise InputError(f"a client may have {MAX_STREAMS} streams", code="too_many_streams")

    def add_stream(self, subscription: Subscription) -> str:
        stream_id = new_id()
        self.streams[stream_id] = subscription
        return stream_id

    def close(self) -> None:
        while self.streams:
            self.streams.popitem()[1].close()

    async def call(self, name: str, params: dict[str, Any] | None = None) -> object:
        """Raises MobpackError."""
        method = find_method(name)
        if method is None or self.surface not in method.surfaces:
            raise no_such_method(name)
        self.require_method(method)
        try:
            checked = msgspec.convert(params or {}, method.params)
        except msgspec.ValidationError as error:
            raise InputError(f"{name}: {error}", code="invalid_params") from None
        key = getattr(checked, "idempotency_key", None)
        if key is None or method.earlier_answer is None:
            return await self.perform(method, checked)
        # Before any check of limits, which the first sending may have used up.
        async with _KEYS_IN_USE.setdefault((self.runtime, self.principal, key), asyncio.Lock()):
            return await method.earlier_answer(self, checked) or await self.perform(method, checked)

    def perform(self, method: Method, params: Params) -> Awaitable[object]:
        """A host that narrows what its clients reach overrides this."""
        return method.handler(self, params)

    async def handle(self, frame: bytes | str) -> bytes:
        """Answer one request. A notification's answer is empty. Never raises."""
        return await answer_frame(frame, self.call)
