"""What a definition asks of the machine that runs it, read from its content."""

import re

from mobpack_runtime.definition.diagnostics import spell
from mobpack_runtime.definition.manifest import Manifest
from mobpack_runtime.definition.types import Definition
from mobpack_runtime.definition.walking import blocks_of

_SECRET = r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}"
# Stricter than a URL parser, so that no client can find a different host in the same text.
_HOST = r"(?ai)https?://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::[0-9]+)?(?:[/?#]|\Z)"
_CAPABILITIES_LACKED = (
    "builtins",
    "shell",
    "memory_store",
    "schedule",
    "work_graph",
    "mcp_live",
    "mcp_stdio",
    "process_spawn",
)


def host_of(url: str) -> str | None:
    found = re.match(_HOST, url)
    return found[1].lower() if found else None


def powers_of(definition: Definition) -> tuple[str, ...]:
    """What the operator must allow, as `--allow` spells it."""
    powers = set()
    for profile in definition.profiles.values():
        if profile.tools.shell:
            powers.add("shell")
        for server in profile.tools.mcp_servers:
            powers.add(f"mcp:{server.name}")
            if server.url and (host := host_of(server.url)):
                powers.add(f"net:{host}")
            texts = (*server.args, *server.env.values(), *server.headers.values())
            for text in (server.command or "", server.url or "", *texts):
                powers.update(f"secret:{name}" for name in re.findall(_SECRET, text))
    return tuple(sorted(powers))


def unsupported_in(manifest: Manifest, definition: Definition) -> tuple[str, ...]:
    """What it uses that this runtime does not have."""
    required = manifest.requires.capabilities
    found = [f"the capability {name}" for name in required if name in _CAPABILITIES_LACKED]
    if manifest.adaptive or "adaptive_flow" in required:
        found.append("adaptive flows")
    if not definition.profiles:
        found.append("a team without profiles")
    for name, profile in definition.profiles.items():
        if (profile.backend or definition.backend.default) == "external":
            found.append(f"external members (profiles.{name})")
        if profile.tools.image_generation:
            found.append(f"image generation (profiles.{name})")
    for at, block in blocks_of(definition):
        if block.get("type") in ("audio", "video"):
            found.append(f"{block['type']} blocks ({spell(at[1:-2])})")
    return tuple(dict.fromkeys(found))
