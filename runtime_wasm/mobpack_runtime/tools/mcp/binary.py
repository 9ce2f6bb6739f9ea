"""The images, sounds and other bytes in an MCP result, which become files of the run."""

import re
from binascii import a2b_base64
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from mobpack_runtime.tools.mcp.secrets import Secrets

if TYPE_CHECKING:
    from mobpack_runtime.files.calls import CallFiles

_HASH_CHARS = 12
_TOOL_NAME_CHARS = 64


async def kept_as_file(
    block: dict[str, Any], tool: str, files: "CallFiles | None", secrets: Secrets
) -> str | None:
    """What a model is told of the block, if it has been kept. Raises MobpackError."""
    match block:
        case {"type": "image" | "audio", "data": str(encoded)}:
            media_type = block.get("mimeType")
        case {"resource": {"blob": str(encoded)} as resource}:
            media_type = resource.get("mimeType")
        case _:
            return None
    try:
        content = a2b_base64(encoded)
    except ValueError:
        return None
    if files is None or any(secret.encode() in content for secret in secrets.values.values()):
        return None
    from mobpack_runtime.files.sources import pieces_of

    name = re.sub(r"[^A-Za-z0-9_-]", "_", secrets.hide(tool))[:_TOOL_NAME_CHARS]
    subtype = re.fullmatch(r"\w+/([a-z0-9]{1,4})(\+xml)?", str(media_type))
    digest = sha256(content).hexdigest()[:_HASH_CHARS]
    path = f"out/{name}-{digest}.{subtype[1] if subtype else 'bin'}"
    file = await files.write(path, pieces_of(content))
    files.show_to_model(path, file)
    return f"[file: {path}, {file.media_type}, {file.size:,} bytes]"
