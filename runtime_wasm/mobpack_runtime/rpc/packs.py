"""The method that describes the loaded pack."""

from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.table import Params, Result, method
from mobpack_runtime.team import describe_team
from mobpack_runtime.team.definition.extension import FileCount, StepKindName
from mobpack_runtime.team.definition.param_reads import ParamKind
from mobpack_signing.trust import Signature


class ProfileInfo(Struct):
    model: str
    description: str
    count: int
    tools: list[str]


class StepInfo(Struct):
    role: str
    depends_on: list[str]
    loop: str | None
    branch: str | None
    kind: StepKindName
    tool: str | None
    for_each: str | None


class LoopInfo(Struct):
    depends_on: list[str]
    loop: str | None
    max_iterations: int


class FlowInfo(Struct):
    description: str
    result: str | None
    params: dict[str, ParamKind]  # those that it reads; `*` if it reads them whole
    steps: dict[str, StepInfo]
    loops: dict[str, LoopInfo]


class Served(Struct):
    mob_id: str  # of the mob that the server keeps open


class PackInfo(Result):
    name: str
    version: str
    description: str
    digest: str | None
    signers: list[Signature]
    powers: list[str]
    unsupported: list[str]
    input_schema: dict[str, Any] | None
    file_inputs: dict[str, FileCount]
    default_flow: str | None
    orchestrator: str | None
    wiring: list[tuple[str, str]]
    profiles: dict[str, ProfileInfo]
    flows: dict[str, FlowInfo]
    served: Served | UnsetType = UNSET


@method("pack/info", "list", acts_on="pack", rest="GET /v1/pack", mcp=True, guests=True)
async def pack_info(c: Connection, _: Params) -> PackInfo:
    """The loaded pack: its team, flows, signers and powers."""
    return msgspec.convert(describe_team(c.require_team()), PackInfo)
