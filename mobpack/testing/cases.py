"""A case file: a run's input, what is expected of it, and the recording of its model calls."""

import os
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType, structs

from mobpack.platform.atomic import atomic_file
from mobpack.testing.case_files import InputPaths, keep_files
from mobpack.testing.file_digests import digest_unread
from mobpack.testing.secrets import environment_secrets
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.models import MAX_RECORDING_BYTES
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.offline.recording import VERSION, Recording, check_version, without_secrets
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.state.summaries import RunStatus

CasePath = str | os.PathLike[str]


class Expectations(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What is left out is not checked, except that a run must complete unless `status` is set."""

    status: RunStatus | UnsetType = UNSET
    result: Any = UNSET
    outputs: dict[str, Any] = {}
    files: dict[str, str] = {}  # the digest by name, or "" for any content
    result_contains: list[str] = []
    result_schema: dict[str, Any] | None = None
    error_contains: str = ""
    tools_called: list[str] = []
    tools_not_called: list[str] = []
    max_model_calls: int | None = None
    max_tokens: int | None = None


class Case(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    version: int
    description: str = ""
    flow: str | None = None
    params: dict[str, Any] = {}
    answers: dict[str, Any] = {}  # by a step's id or a question's text, before the recorded ones
    approve: list[str] = []  # the pack's tools whose every call is approved
    files: dict[str, list[str]] = {}  # by input, from the case's folder
    limits: Limits = Limits()
    expect: Expectations = msgspec.field(default_factory=Expectations)
    recording: Recording


def load_case(path: CasePath) -> Case:
    """Raises InputError, or OSError."""
    path = Path(path)
    if path.stat().st_size > MAX_RECORDING_BYTES:
        raise InputError(f"{path} is over {MAX_RECORDING_BYTES >> 20} MiB; record a shorter run")
    try:
        text = path.read_text(encoding="utf-8-sig")
        check_version(text, VERSION, str(path))
        return msgspec.json.decode(text, type=Case)
    except (ValueError, RecursionError) as error:
        reason = "it is not UTF-8 text" if isinstance(error, UnicodeError) else error
        raise InputError(
            f"{path} is not a recorded case: {reason}",
            code="bad_recording",
            case="not_a_case",
        ) from None


def load_recording(path: CasePath) -> Recording:
    """The recording in a case file. Raises InputError, or OSError."""
    return load_case(path).recording


def save_case(
    path: CasePath,
    recording: Recording,
    report: RunReport,
    flow: str | None,
    params: Mapping[str, Any],
    limits: Limits | None = None,
    files: InputPaths | None = None,
    *,
    digests: Mapping[str, str] | None = None,
) -> None:
    """Write a case that expects what `report` shows. `params` includes the prompt.

    A document or archive that the run wrote may have any content, unless it is in `digests`.
    Where the file holds a case already, the author's choice of checks stays. Raises InputError
    if it holds anything else or is of a newer format, or OSError.
    """
    path = Path(path)
    old = replaced_case(path)
    written = {file.name: digest_unread(file) for file in report.files} | dict(digests or {})
    expect = Expectations(
        status=report.status, result=report.result, outputs=report.outputs, files=written
    )
    case = Case(
        version=VERSION,
        flow=flow or report.flow_id,
        params=dict(params),
        files=keep_files(path, files or {}),
        limits=limits or Limits(),
        expect=expect,
        recording=structs.replace(recording, team=report.name, made_with=version("mobpack")),
    )
    if old is not None:
        case.description = old.description
        case.answers = old.answers
        case.approve = old.approve
        case.expect = structs.replace(
            old.expect,
            status=report.status,
            result=UNSET if old.expect.result is UNSET else report.result,
            outputs={k: v for k, v in report.outputs.items() if k in old.expect.outputs},
            files={
                name: old.expect.files[name] and digest
                for name, digest in written.items()
                if name in old.expect.files
            },
        )
    document = _hidden(msgspec.to_builtins(case), environment_secrets())
    with atomic_file(path, private=True) as file:
        file.write(msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n")


def replaced_case(path: Path) -> Case | None:
    """None for a new file or a damaged case. Raises InputError for what must not be replaced."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return None
    if path.is_file():
        try:
            return load_case(path)
        except InputError as error:
            if error.code == "newer_format":
                raise
        with path.open("rb") as file:
            if b'"expect"' in file.read(MAX_RECORDING_BYTES):
                return None
    raise InputError(f"{path} exists and is not a recorded case; name a new file", code="exists")


def _hidden(value: Any, secrets: Sequence[str]) -> Any:
    """A prompt or a tool's result may quote a secret."""
    if isinstance(value, str):
        return without_secrets(value, secrets)
    if isinstance(value, dict):
        return {_hidden(key, secrets): _hidden(item, secrets) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_hidden(item, secrets) for item in value]
    return value
