"""A team's flows and wiring as a Mermaid flowchart."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

# Whatever could be read as Mermaid, Markdown or HTML. Mermaid finds `direction` even in quotes.
_UNSAFE = re.compile(r"[^\w ,/-]|(?<![^\W_])_|_(?![^\W_])|(?<=direction) |^-")


def mermaid(team: Mapping[str, Any]) -> str:
    """Draw what `inspect` returned. Names appear only inside labels, escaped."""
    lines = ["flowchart TD"]
    for number, (name, flow) in enumerate(team["flows"].items()):
        lines += _flow(name, flow, team["profiles"], f"f{number}")
    lines += _wiring(team)
    return "\n".join(lines)


def _label(*rows: str) -> str:
    return '"' + "<br>".join(_UNSAFE.sub(_escape, row) or " " for row in rows) + '"'


def _escape(found: re.Match[str]) -> str:
    # Mermaid looks for $$maths$$ and fa:icons after unescaping; a zero-width space breaks them.
    return f"#{ord(found[0])};" + ("#8203;" if found[0] in "$:" else "")


def _role(name: str, profiles: Mapping[str, Any]) -> str:
    count = profiles[name]["count"] if name in profiles else 1
    return name if count == 1 else f"{count} x {name}"


def _step(
    name: str, step: Mapping[str, Any], profiles: Mapping[str, Any], *, is_result: bool
) -> str:
    """Its label, in the shape of its kind."""
    if step["kind"] == "turn" and not step["for_each"]:
        label = _label(name, _role(step["role"], profiles))
        return f"([{label}])" if is_result else f"[{label}]"
    done_by = {"turn": step["role"], "code": f"tool {step['tool']}", "ask": "asks a person"}
    rows = [name, done_by[step["kind"]]]
    if step["for_each"]:
        rows.append(f"for each of {step['for_each']}")
    if is_result:
        rows.append("result")
    label = _label(*rows)
    if step["for_each"]:
        return "{{" + label + "}}"
    return f"[[{label}]]" if step["kind"] == "code" else f"[/{label}/]"


def _flow(
    name: str, flow: Mapping[str, Any], profiles: Mapping[str, Any], prefix: str
) -> Iterator[str]:
    steps = {step: f"{prefix}s{number}" for number, step in enumerate(flow["steps"])}
    loops = {loop: f"{prefix}l{number}" for number, loop in enumerate(flow["loops"])}
    inside: dict[str | None, list[tuple[str, str]]] = {}
    for kind in ("steps", "loops"):
        for item, about in flow[kind].items():
            inside.setdefault(about["loop"], []).append((kind, item))

    def frame(loop: str | None, indent: str) -> Iterator[str]:
        for kind, item in inside.pop(loop, ()):
            about = flow[kind][item]
            if kind == "loops":
                title = _label(f"loop {item}, up to {about['max_iterations']} times")
                yield f"{indent}subgraph {loops[item]}[{title}]"
                yield from frame(item, indent + "  ")
                yield f"{indent}end"
            else:
                node = _step(item, about, profiles, is_result=item == flow["result"])
                yield f"{indent}{steps[item]}{node}"

    yield f"  subgraph {prefix}[{_label(f'flow {name}')}]"
    yield from frame(None, "    ")
    for kind, ids in (("steps", steps), ("loops", loops)):
        for item, about in flow[kind].items():
            arrow = f"-.->|{_label(about['branch'])}|" if about.get("branch") else "-->"
            for other in about["depends_on"]:
                if source := steps.get(other) or loops.get(other):
                    yield f"    {source} {arrow} {ids[item]}"
    yield "  end"


def _wiring(team: Mapping[str, Any]) -> Iterator[str]:
    profiles = team["profiles"]
    ids = {name: f"p{number}" for number, name in enumerate(profiles)}
    yield '  subgraph wiring["wiring"]'
    for name in profiles:
        rows = [_role(name, profiles), *(["orchestrator"] if name == team["orchestrator"] else [])]
        yield f"    {ids[name]}({_label(*rows)})"
    for a, b in team["wiring"]:
        if a in ids and b in ids:
            yield f"    {ids[a]} --- {ids[b]}"
    yield "  end"
