"""The part of a site that runs a model in the page: llama.cpp as WebAssembly, and the weights."""

import hashlib
import re
from importlib import resources
from pathlib import Path

from msgspec import Struct

from mobpack.api.forms import wait_for
from mobpack.local.downloading import download
from mobpack.local.names import HubFile, weights_of
from mobpack.local.settings import count_in_variable
from mobpack.platform.extras import require_extra
from mobpack.web.cache import Files, content_key
from mobpack.web.downloads import Downloads, Package
from mobpack.web.folder import Excerpt, hashed
from mobpack.web.licenses import section
from mobpack_runtime.browser.site_file import HASHED, ModelFiles, WeightsPiece
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits import web as limits
from mobpack_runtime.team.definition.models import is_local

WLLAMA = Package(
    "@wllama/wllama",
    "3.13.0",
    "sha512-ZvoRdQAn+E+18EvQ9qS036gudiI9rbZRBJgG/qNICPPwrA0Y6SMMdbziz/j7K/0WxcbJlhaRraVIYsnEy732NA==",
    files={"wllama.js": "esm/index.min.js", "wllama.wasm": "esm/wasm/wllama.wasm"},
)

_SCRIPTS = ("engine.js", "weights.js")
_SHARD = re.compile(r"(.+)-\d{5}-of-(\d{5})\.gguf")
_LLAMA_NOTICE = """\
wllama contains llama.cpp, copyright (c) The ggml authors, under the MIT License:
https://github.com/ggml-org/llama.cpp/blob/master/LICENSE"""


class ModelPart(Struct):
    described: ModelFiles  # what the page is told
    files: Files
    weights: dict[str, Excerpt]  # by path in the site
    licenses: bytes
    warnings: list[str]


def _chosen_weights(model: str) -> HubFile | Path:
    """Raises InputError."""
    if not is_local(model):
        raise InputError(
            f"a site cannot hold the model {model!r}; name local, local/PATH.gguf or "
            "local/hf:OWNER/REPO/FILE.gguf. Visitors choose a provider's model in the page",
            code="unknown_model",
        )
    weights = weights_of(model)
    if isinstance(weights, HubFile) and not weights.path.exists():
        require_extra("local", "downloads of models", "filelock", "huggingface_hub")
    return weights


def model_files(model: str, downloads: Downloads) -> ModelPart:
    """Raises MobpackError."""
    weights = _chosen_weights(model)
    path = wait_for(download(weights)) if isinstance(weights, HubFile) else weights
    name, shards = _shards_of(path)
    files = [_pieces_of(shard) for shard in shards]
    size = sum(excerpt.size for file in files for _, excerpt in file)

    wllama = downloads.npm(WLLAMA)
    ours = resources.files("mobpack_runtime") / "browser" / "local_model"
    engine = {name: wllama[inside] for name, inside in WLLAMA.files.items()}
    engine |= {name: (ours / name).read_bytes() for name in _SCRIPTS}
    folder, placed = hashed("engine", engine)

    context_tokens = count_in_variable("MOBPACK_LOCAL_CONTEXT") or limits.PAGE_CONTEXT_TOKENS
    described = ModelFiles(
        name=name,
        script=f"{folder}engine.js",
        files=[],
        context_tokens=context_tokens,
        context_tokens_without_gpu=_context_without_gpu(size, context_tokens),
    )
    excerpts: dict[str, Excerpt] = {}
    for file in files:
        home = f"{HASHED}/weights-{content_key(*[digest for digest, _ in file])[:12]}"
        pieces = []
        for number, (digest, excerpt) in enumerate(file, 1):
            pieces.append(WeightsPiece(f"{home}/{number:04}.bin", excerpt.size, digest))
            excerpts[pieces[-1].path] = excerpt
        described.files.append(pieces)

    warnings = []
    if not described.context_tokens_without_gpu:
        warnings.append(f"{name} is so large that only visitors with WebGPU can run it")
    origin = (
        f"the Hugging Face repository {weights.repository}"
        if isinstance(weights, HubFile)
        else "its maker"
    )
    licenses = [
        section(
            f"{WLLAMA.name} {WLLAMA.version}", f"{wllama['LICENCE'].decode()}\n{_LLAMA_NOTICE}"
        ),
        section(name, f"This model is under the licence that {origin} gives for it."),
    ]
    return ModelPart(
        described=described,
        files=placed,
        weights=excerpts,
        licenses="".join(f"\n\n{text}" for text in licenses).encode(),
        warnings=warnings,
    )


def _context_without_gpu(size: int, wanted: int) -> int:
    """Weights and context then share the 4 GiB that the engine's WebAssembly can have."""
    if size > limits.MAX_WEIGHTS_WITHOUT_GPU_BYTES:
        return 0
    if size > limits.LARGE_WEIGHTS_BYTES:
        return min(wanted, limits.LARGE_WEIGHTS_CONTEXT_TOKENS)
    return wanted


def _shards_of(path: Path) -> tuple[str, list[Path]]:
    """The model's name, and its files. Raises InputError."""
    found = _SHARD.fullmatch(path.name)
    if found is None:
        return path.stem, [path]
    name, count = found.groups()
    shards = [path.with_name(f"{name}-{n:05}-of-{count}.gguf") for n in range(1, int(count) + 1)]
    if missing := [shard for shard in shards if not shard.is_file()]:
        raise InputError(
            f"{path} is one of several files, and {missing[0].name} is not beside it",
            code="unknown_model",
        )
    return name, shards


def _pieces_of(path: Path) -> list[tuple[str, Excerpt]]:
    """Each with its SHA-256."""
    pieces = []
    offset = 0
    with path.open("rb") as file:
        while data := file.read(limits.WEIGHTS_PIECE_BYTES):
            pieces.append((hashlib.sha256(data).hexdigest(), Excerpt(path, offset, len(data))))
            offset += len(data)
    return pieces
