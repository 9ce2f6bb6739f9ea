"""Which weights a model id stands for."""

import os
import re
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from mobpack.platform.home import user_folder
from mobpack_runtime.errors import InputError
from mobpack_runtime.team.definition.models import LOCAL

DEFAULT = "hf:Qwen/Qwen3-4B-GGUF/Qwen3-4B-Q4_K_M.gguf"
_ON_HUB = "hf:"
_PART = r"\w[\w.+-]{0,127}"
_HUB_FILE = re.compile(rf"({_PART}/{_PART})/((?:{_PART}/)*{_PART}\.gguf)", re.ASCII)
_ONE_OF_SEVERAL = re.compile(r"-\d{5}-of-\d{5}\.gguf$")
_MAGIC = b"GGUF"


class HubFile(Struct, frozen=True):
    repository: str
    file: str

    def __str__(self) -> str:
        return f"{self.repository}/{self.file}"

    @property
    def path(self) -> Path:
        """Where it is kept. A file is there only once it is whole and checked."""
        name = Path(self.file)
        folder = f"{name.stem}-{sha256(str(self).encode()).hexdigest()[:12]}"
        return user_folder("cache") / "models" / folder / name.name


def weights_of(model: str) -> HubFile | Path:
    """Raises InputError."""
    if model == LOCAL:
        chosen = os.environ.get("MOBPACK_LOCAL_MODEL", "").strip()
        return _weights(chosen.removeprefix(f"{LOCAL}/") or DEFAULT, "MOBPACK_LOCAL_MODEL")
    return _weights(model.removeprefix(f"{LOCAL}/"), f"the model {model!r}")


def anchored(model: str) -> str:
    """The id with its path made absolute, so that a run can be resumed from any folder."""
    name = model.removeprefix(f"{LOCAL}/")
    if model == LOCAL or name.startswith(_ON_HUB):
        return model
    return f"{LOCAL}/{weights_of(model)}"


def _weights(name: str, who: str) -> HubFile | Path:
    if not name.startswith(_ON_HUB):
        return _checked_file(name, who)
    found = _HUB_FILE.fullmatch(name.removeprefix(_ON_HUB))
    if found is None:
        raise InputError(f"{who} must name hf:OWNER/REPO/FILE.gguf", code="unknown_model")
    if _ONE_OF_SEVERAL.search(name):
        raise InputError(
            f"{who} is in several files; download them all, and name the path of the first",
            code="unknown_model",
        )
    return HubFile(repository=found[1], file=found[2])


def _checked_file(name: str, who: str) -> Path:
    path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 (pathlib's raises for `~x`)
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib's raises for a name that is too long)
        raise InputError(
            f"{who} names {path}, where there is no file; write local, local/PATH.gguf "
            "(local//PATH.gguf from the root) or local/hf:OWNER/REPO/FILE.gguf",
            code="unknown_model",
        )
    try:
        with path.open("rb") as file:
            start = file.read(len(_MAGIC))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", code="unknown_model") from None
    if start != _MAGIC:
        raise InputError(
            f"{who} names {path}, which is not a GGUF file; get the model in that format",
            code="unknown_model",
        )
    return path
