"""A step's `file` block, which names one of the run's files or one of the pack's."""

from mobpack_runtime.documents.media_types import media_type_of
from mobpack_runtime.errors import InputError
from mobpack_runtime.files.attaching import block_for, check_attachable
from mobpack_runtime.messages import File
from mobpack_runtime.runs.flow_run import FlowRun


def file_block(run: FlowRun, path: str) -> File:
    """Raises InputError."""
    if file := run.mob.files.table(run.id).get(path):
        return block_for(path, file)
    pack = run.mob.team.pack
    if pack is None or path not in pack.files:
        raise InputError(
            f"a file block names {path[:300]!r}, which neither the run nor the pack has",
            code="file_not_found",
        )
    media_type = media_type_of(path, b"")
    check_attachable(path, media_type, pack.files[path].size)
    return File(media_type, path=path, name=path.rpartition("/")[2])
