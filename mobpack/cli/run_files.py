"""A run's files, as a terminal gives and gets them."""

from collections.abc import Sequence
from pathlib import Path

from mobpack.api.files import files
from mobpack.cli.output import note, path_argument, size_text
from mobpack.cli.remedies import explain
from mobpack.cli.run_options import split_pair
from mobpack.platform.output_folder import local_names
from mobpack_runtime.documents.extraction import text_as_written
from mobpack_runtime.documents.problems import no_text
from mobpack_runtime.errors import InputError, MobpackError
from mobpack_runtime.files import RunFile
from mobpack_runtime.limits.files import MAX_PARAM_FILE_BYTES
from mobpack_runtime.runs.reports import RunReport

_FILES_SHOWN = 20


def _named_path(option: str, pair: str) -> tuple[str, Path]:
    name, text = split_pair(option, pair, "PATH")
    if not text:
        raise InputError(f"{option} {name}= needs a path")
    return name, path_as_typed(text)


def path_as_typed(text: str) -> Path:
    path = Path(text)
    # Most shells leave a ~ alone after NAME=.
    return Path.home().joinpath(*path.parts[1:]) if text.startswith("~/") else path


def paths_by_input(pairs: Sequence[str]) -> dict[str, list[Path]]:
    """Raises InputError."""
    paths: dict[str, list[Path]] = {}
    for pair in pairs:
        name, path = _named_path("--file", pair)
        paths.setdefault(name, []).append(path)
    return paths


def param_texts(pairs: Sequence[str]) -> dict[str, str]:
    """Raises InputError."""
    texts = {}
    for pair in pairs:
        name, path = _named_path("--param-file", pair)
        try:
            with path.open("rb") as file:
                data = file.read(MAX_PARAM_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"--param-file: cannot read {path}: {error.strerror}") from None
        if len(data) > MAX_PARAM_FILE_BYTES:
            raise InputError(f"{path} is too long for a parameter; give it with --file")
        texts[name] = text_as_written(str(path), data, max_chars=MAX_PARAM_FILE_BYTES)
        if not texts[name].strip():
            raise no_text(str(path))
    return texts


def _note_files(heading: str, listed: Sequence[RunFile], names: dict[str, str]) -> None:
    note(heading)
    for file in listed[:_FILES_SHOWN]:
        note(f"  {names.get(file.name, file.name)}  {size_text(file.size)}")
    if len(listed) > _FILES_SHOWN:
        note(f"  and {len(listed) - _FILES_SHOWN:,} more")


def note_written(listed: Sequence[RunFile], output: Path) -> None:
    _note_files(f"In {output}:", listed, local_names([file.name for file in listed]))


def deliver(report: RunReport, output: Path | None, *, overwrite: bool, quiet: bool) -> int:
    """Write a completed run's files, or else say how to get them. Returns an exit status.

    Those of any other run may yet change, and would then be in the way of the final ones.
    """
    status = 0
    if output is not None and report.status == "completed":
        try:
            written = files(report.run_id, output, overwrite=overwrite)
        except MobpackError as error:
            note(f"error: {explain(error)}")
            status = error.exit_status
        else:
            if not quiet:
                note_written(written, output)
            return 0
    _note_files("The run wrote:", report.files, {})
    folder = "DIR" if output is None or status else path_argument(output)
    note(f"To get the files: mobpack files {report.run_id} --output {folder}")
    return status
