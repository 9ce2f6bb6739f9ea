"""The process that downloads weights. The hub's client blocks, and only a process can be ended."""

import hashlib
import os
import re
import shutil
from pathlib import Path
from typing import Literal

from msgspec import Struct

from mobpack.local.children import Parent

Fault = Literal["unknown_model", "network_error", "bad_download", "os_error"]


class DownloadOrder(Struct, frozen=True, kw_only=True):
    repository: str
    file: str
    target: str


class Begun(Struct, frozen=True, tag=True):
    size: int
    partial: str  # the file that grows


class Failed(Struct, frozen=True, tag=True):
    code: Fault
    reason: str


def _download(order: DownloadOrder, parent: Parent) -> Failed | None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    target = Path(order.target)
    facts = get_hf_file_metadata(hf_hub_url(order.repository, order.file))
    if not (facts.size and re.fullmatch("[0-9a-f]{64}", facts.etag or "")):
        return Failed("bad_download", "the hub gives no size and SHA-256 to check it against")
    # `hf_hub_download` neither checks the hash nor keeps a part for the next process.
    partial = target.with_name(f"{facts.etag}.part")
    for outdated in set(target.parent.glob("*.part")) - {partial}:
        outdated.unlink()
    with partial.open("a+b") as file:
        missing = facts.size - file.tell()
        if missing > shutil.disk_usage(target.parent).free:
            return Failed("os_error", f"{target.parent} needs room for {missing:,} more bytes")
        parent.report(Begun(facts.size, str(partial)))
        if missing > 0:
            http_get(
                hf_hub_url(order.repository, order.file, revision=facts.commit_hash),
                file,
                resume_size=file.tell(),
                headers=build_hf_headers(),
                expected_size=facts.size,
            )
        file.flush()
        os.fsync(file.fileno())
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if digest != facts.etag:
        partial.unlink()
        return Failed("bad_download", "it does not match the hub's SHA-256; try again")
    partial.replace(target)
    return None


def _failure_of(error: Exception) -> Failed:
    """The library's own messages can quote a signed URL."""
    from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

    if isinstance(error, OfflineModeIsEnabled):
        return Failed("network_error", "HF_HUB_OFFLINE is set")
    if isinstance(error, HfHubHTTPError):
        status = error.response.status_code
        if status in (401, 403, 404):
            advice = "check its name, or set HF_TOKEN if it is private or gated"
            return Failed("unknown_model", f"the hub answered {status}; {advice}")
        return Failed("network_error", f"the hub answered {status}; try again")
    if isinstance(error, OSError) and error.strerror:
        return Failed("os_error", error.strerror)
    reason = f"the hub cannot be reached, or broke off ({type(error).__name__})"
    return Failed("network_error", f"{reason}; a new try goes on from what has arrived")


def main() -> None:
    from filelock import FileLock

    parent = Parent()
    order = parent.order(DownloadOrder)
    target = Path(order.target)
    try:
        with FileLock(target.with_name("download.lock")):
            failure = None if target.exists() else _download(order, parent)
    except Exception as error:
        failure = _failure_of(error)
    if failure is not None:
        parent.report(failure)


if __name__ == "__main__":
    main()
