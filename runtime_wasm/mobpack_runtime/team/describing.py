"""A team in outline, for people and pages."""

from typing import Any

import msgspec

from mobpack_runtime.team.definition.extension import FlowExtras, ProfileExtras
from mobpack_runtime.team.definition.param_reads import params_read
from mobpack_runtime.team.definition.types import Flow, LoopNode, Tools
from mobpack_runtime.team.definition.walking import frames_of
from mobpack_runtime.team.model import Team


def describe_team(team: Team) -> dict[str, Any]:
    """Plain data, ready for JSON.

    In a flow, `depends_on` names steps and loops beside the item, and `loop` the one around it.
    """
    definition = team.definition
    return {
        "name": team.name,
        "version": team.version,
        "description": team.description,
        "digest": team.pack.digest if team.pack else None,
        "signers": msgspec.to_builtins(team.pack.signers) if team.pack else [],
        "powers": list(team.powers),
        "unsupported": list(team.unsupported),
        "input_schema": team.input_schema,
        "file_inputs": team.extension.file_inputs,
        "default_flow": team.default_flow,
        "orchestrator": definition.orchestrator and definition.orchestrator.profile,
        "wiring": _wiring(team),
        "profiles": {
            name: {
                "model": team.models[name],
                "description": profile.peer_description,
                "count": team.extension.profile(name).count,
                "tools": _tool_names(profile.tools, team.extension.profile(name)),
            }
            for name, profile in definition.profiles.items()
        },
        "flows": {
            name: _describe_flow(flow, team.extension.flow(name))
            for name, flow in definition.flows.items()
        },
    }


def _wiring(team: Team) -> list[list[str]]:
    wiring = team.definition.wiring
    lead = team.definition.orchestrator
    pairs = [[pair.a, pair.b] for pair in wiring.role_wiring]
    if lead and wiring.auto_wire_orchestrator:
        pairs[:0] = [[lead.profile, r] for r in team.definition.profiles if r != lead.profile]
    return list({frozenset(pair): pair for pair in pairs}.values())


def _tool_names(tools: Tools, extras: ProfileExtras) -> list[str]:
    return [
        *(name for name in tools.__struct_fields__ if getattr(tools, name) is True),
        *(f"mcp:{name}" for name in (*tools.mcp, *(server.name for server in tools.mcp_servers))),
        *(name for name in extras.__struct_fields__ if getattr(extras, name) is True),
        *(f"python:{name}" for name in extras.python),
        *tools.rust_bundles,
    ]


def _describe_flow(flow: Flow, extras: FlowExtras) -> dict[str, Any]:
    steps: dict[str, Any] = {}
    loops: dict[str, Any] = {}
    for placed in frames_of(flow):
        nodes = placed.frame.nodes
        for node in nodes.values():
            place = {
                "depends_on": [nodes[name].id for name in node.depends_on if name in nodes],
                "loop": placed.loops[-1] if placed.loops else None,
            }
            if isinstance(node, LoopNode):
                loops[node.loop_id] = place | {"max_iterations": node.max_iterations}
            elif step := flow.steps.get(node.step_id):
                own = extras.step(node.step_id)
                steps[node.step_id] = {
                    "role": step.role,
                    **place,
                    "branch": node.branch,
                    "kind": own.kind,
                    "tool": own.tool or None,
                    "for_each": own.for_each,
                }
    return {
        "description": flow.description or "",
        "result": extras.result,
        "params": params_read(flow, extras),
        "steps": {name: steps[name] for name in flow.steps if name in steps},
        "loops": loops,
    }
