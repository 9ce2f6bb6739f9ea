"""What a definition asks of the machine that runs it, read from its content."""

import re
from collections.abc import Collection, Iterator

from mobpack_runtime.team.definition.diagnostics import spell
from mobpack_runtime.team.definition.extension import Extension
from mobpack_runtime.team.definition.manifest import Manifest
from mobpack_runtime.team.definition.types import Definition, Tools
from mobpack_runtime.team.definition.walking import blocks_of

UNCONFINED = ":unconfined"  # after a power, in a grant that only an operator gives
PYTHON_COMMANDS = ("python", "python3")  # as a server's command, these are mobpack's own Python
SECRET = r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}"
# Stricter than a URL parser, so that no client can find a different host in the same text.
_HOST = r"(?ai)https?://([a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::[0-9]+)?(?:[/?#]|\Z)"


def host_of(url: str) -> str | None:
    found = re.match(_HOST, url)
    return found[1].lower() if found else None


def is_host(text: str) -> bool:
    """Whether it is as `net:` spells one."""
    return host_of(f"http://{text}") == text


def ungranted(powers: Collection[str], grants: Collection[str]) -> set[str]:
    """A grant of `python:unconfined` covers `python`."""
    return {power for power in powers if power not in grants and power + UNCONFINED not in grants}


def powers_of(definition: Definition) -> dict[str, list[str]]:
    """What the operator must allow, as `--allow` spells it, each with the uses made of it."""
    powers: dict[str, dict[str, None]] = {}
    for name, profile in definition.profiles.items():
        for power, use in _uses(profile.tools):
            powers.setdefault(power, {})[f"{name} {use}"] = None
    return {power: list(powers[power]) for power in sorted(powers)}


def _uses(tools: Tools) -> Iterator[tuple[str, str]]:
    if tools.shell:
        yield "shell", "runs any command"
    for server in tools.mcp_servers:
        if server.url is None:
            words = (
                *(f"{k}={v}" for k, v in server.env.items()),
                server.command or "",
                *server.args,
            )
            yield f"mcp:{server.name}", f"starts {' '.join(words)}"
            yield from (
                (f"net:{host}", f"lets mcp:{server.name} reach it") for host in server.network
            )
        else:
            words = (server.url, *server.headers.values())
            yield f"mcp:{server.name}", f"calls {server.url}"
            if host := host_of(server.url):
                yield f"net:{host}", f"calls {server.url}"
        for secret in re.findall(SECRET, " ".join(words)):
            yield f"secret:{secret}", f"gives it to mcp:{server.name}"


def unsupported_in(
    manifest: Manifest, definition: Definition, extension: Extension
) -> tuple[str, ...]:
    """What it uses that this runtime does not have."""
    found = []
    if manifest.adaptive or "adaptive_flow" in manifest.requires.capabilities:
        found.append("adaptive flows")
    if not (definition.profiles or extension.has_steps_without_members()):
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
