"""A case file: a run's input, what is expected of it, and the recording of its model calls."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType, structs

from mobpack.platform.atomic import write_atomically
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.models import MAX_RECORDING_BYTES
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.offline.recording import VERSION, Recording, check_version
from mobpack_runtime.providers.keys import HIDDEN, SHORTEST_KEY
from mobpack_runtime.runs.reports import RunReport, RunStatus

CasePath = str | os.PathLike[str]

# A value this long, in a variable so named, stays out of a file that is meant to be committed.
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


class Expectations(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What is left out is not checked, except that a run must complete unless `status` is set."""

    status: RunStatus | UnsetType = UNSET
    result: Any = UNSET
    outputs: dict[str, Any] = {}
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
            f"{path} is not a recorded case: {reason}. Correct it, or record it again with "
            "`mobpack run --record FILE`",
            code="bad_recording",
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
) -> None:
    """Write a case that expects what `report` shows. `params` includes the prompt.

    Where the file holds a case already, the author's choice of checks stays. Raises InputError
    if it holds anything else or is of a newer format, or OSError.
    """
    path = Path(path)
    expect = Expectations(status=report.status, result=report.result, outputs=report.outputs)
    case = Case(
        version=VERSION,
        flow=flow or report.flow_id,
        params=dict(params),
        limits=limits or Limits(),
        expect=expect,
        recording=recording,
    )
    if (old := replaced_case(path)) is not None:
        case.description = old.description
        case.expect = structs.replace(
            old.expect,
            status=report.status,
            result=UNSET if old.expect.result is UNSET else report.result,
            outputs={k: v for k, v in report.outputs.items() if k in old.expect.outputs},
        )
    data = msgspec.json.format(msgspec.json.encode(case), indent=2) + b"\n"
    write_atomically(path, _without_secrets(data))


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


def environment_secrets() -> list[str]:
    """The longest first, because one may hold another."""
    values = [v.strip().strip("\"'") for name, v in os.environ.items() if _SECRET_NAME.search(name)]
    secrets = [value for value in values if len(value) >= SHORTEST_KEY and value.isascii()]
    return sorted(secrets, key=len, reverse=True)


def _without_secrets(data: bytes) -> bytes:
    """A prompt or a tool's result may quote one."""
    for secret in environment_secrets():
        data = data.replace(msgspec.json.encode(secret)[1:-1], HIDDEN.encode())
    return data
