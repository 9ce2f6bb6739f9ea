"""A sealed site, from which a team can send nothing. `browser/sealing/seal.js` does the sealing."""

from collections.abc import Collection
from importlib import resources

from mobpack.web.cache import Files
from mobpack.web.folder import hashed
from mobpack.web.pack_files import PackFiles
from mobpack.web.runtime_files import RuntimeFiles
from mobpack_runtime.browser.features import mcp_servers
from mobpack_runtime.browser.site_file import HASHED, Seal, SiteFile
from mobpack_runtime.errors import InputError
from mobpack_runtime.team import Team

_NETWORK_POWERS = ("net:", "mcp:")


def check_sealable(
    team: Team, *, grants: Collection[str], endpoints: Collection[str], has_model: bool
) -> None:
    """Raises InputError."""
    needs = [f"its MCP server {server.name} is outside the page" for server in mcp_servers(team)]
    needs += [
        f"its tool {name} connects to {', '.join(tool.network)}"
        for name, tool in team.extension.tools.items()
        if any(f"net:{host}" in team.powers for host in tool.network)
    ]
    if needs:
        raise InputError(
            f"{team.name} needs the network, which a sealed site does not have: "
            f"{'; '.join(dict.fromkeys(needs))}",
            code="unsupported",
        )
    if powers := [power for power in grants if power.startswith(_NETWORK_POWERS)]:
        raise InputError(f"a sealed site has no network, so it cannot grant {', '.join(powers)}")
    if endpoints:
        raise InputError("a sealed site has no network, so it cannot call an endpoint")
    if team.definition.profiles and not has_model:
        raise InputError(
            f"a sealed site cannot call a provider, so {team.name} needs a model in the page",
            case="sealed_without_model",
        )


def seal_script() -> tuple[str, Files]:
    """Its path in the site, and the files to add."""
    script = resources.files("mobpack_runtime") / "browser" / "sealing" / "seal.js"
    folder, files = hashed("seal", {"seal.js": script.read_bytes()})
    return f"{folder}seal.js", files


def describe_seal(
    site: SiteFile, files: Files, runtime: RuntimeFiles, pack: PackFiles, for_tools: Collection[str]
) -> Seal:
    """All that the page must have before it gives up the network, but for its model."""
    console = site.console.rpartition("/")[0] + "/"
    modules = [path for path in files if path.startswith(console) and path.endswith(".js")]
    modules += runtime.preload
    if site.tools:
        modules.append(f"{site.tools.folder}frame.js")
    others = [path for path in runtime.files if path.startswith(f"{HASHED}/")]
    others += for_tools
    if site.replay:
        others.append(site.replay.path)
    sizes = {
        path: len(files[path])
        for path in others
        if path not in modules and not path.startswith(console)
    }
    sizes[pack.path] = pack.file.stat().st_size
    return Seal(runtime=runtime.runtime_script, modules=modules, files=sizes)
