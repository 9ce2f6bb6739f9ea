"""`site.json`: what a build tells the page. It is read afresh at every visit."""

from typing import Any

from msgspec import Struct

from mobpack_signing.trust import TrustPolicy

SITE_FORMAT = 1
PIECED_SITE_FORMAT = 2  # the same, but `pack` may be a list of pieces

HASHED = "static"  # holds what is named by its content
PIECE_LIST = "pieces.json"
PIECES_FOLDER = "pieces"  # beside the list's own folder
PIECE_SUFFIX = ".bin"


class ProxyAccess(Struct):
    providers: list[str]
    token: str


class Replay(Struct):
    path: str
    request: dict[str, Any]


class ToolFiles(Struct):
    """What the workers of Python tools load."""

    folder: str
    pyodide: str
    abi: str
    dependencies: str  # a hash of those that `packages` serves
    packages: dict[str, Any]  # as in Pyodide's lock file
    parts: dict[str, list[str]] = {}  # of each wheel that is too large for one file


class WeightsPiece(Struct):
    path: str
    size: int
    sha256: str


class ModelFiles(Struct, kw_only=True):
    """The model that runs in the page."""

    name: str
    script: str
    files: list[list[WeightsPiece]]  # for each GGUF file
    context_tokens: int
    context_tokens_without_gpu: int  # 0 if the weights need a GPU


class Seal(Struct):
    """What a sealed page gets before it gives up the network."""

    runtime: str  # the script to start after that
    modules: list[str]  # which the page may import
    files: dict[str, int]  # all others, with their sizes


class SiteFile(Struct, kw_only=True):
    """Paths are relative to the site's root."""

    mobpack_site: int = SITE_FORMAT
    runtime: str
    console: str
    pack: str
    from_folder: bool  # so it needs no signature
    trust: TrustPolicy
    grants: list[str]
    endpoints: list[str]
    prefetch: list[str] = []  # bundles that this pack needs to load
    replay: Replay | None = None
    tools: ToolFiles | None = None
    model: ModelFiles | None = None
    seal: Seal | None = None
    proxy: ProxyAccess | None = None  # added by `web serve --proxy`, and never written


def origins_of(host: str) -> list[str]:
    """A tool's host, as a policy names it. Browsers allow plain HTTP only to this machine."""
    schemes = ["https", "http"] if host in ("localhost", "127.0.0.1") else ["https"]
    return [f"{scheme}://{host}:*" for scheme in schemes]
