"""What a tool returns, as JSON. Bytes and images become files in `out/`.

Other libraries' types are known by their names or methods, so that none is imported here.
"""

import dataclasses
import datetime
import enum
import io
import json
import math
import re
import sys
from pathlib import Path, PurePath
from typing import Any

_SUFFIXES = {
    rb"\x89PNG\r\n": ".png",
    rb"\xff\xd8\xff": ".jpg",
    rb"GIF8[79]a": ".gif",
    rb"(?s)RIFF....WEBP": ".webp",
    rb"%PDF-": ".pdf",
    rb"(?s)PK\x03\x04.*xl/workbook\.xml": ".xlsx",
    rb"(?s)PK\x03\x04.*word/document\.xml": ".docx",
    rb"PK\x03\x04": ".zip",
}
_HASH_CHARS = 12


class Result:
    """Of one call. Methods raise TypeError and ValueError."""

    def __init__(self, root: Path, function: str) -> None:
        self._root = root
        self._function = function
        self.files: list[str] = []  # that it has written

    def as_json(self, value: object) -> str:
        try:
            return self._dumps(value)
        except TypeError:  # `default` is not asked about keys; few results need this walk
            return self._dumps(self._with_plain_keys(value))

    def _dumps(self, value: object) -> str:
        return json.dumps(value, default=self._plain, ensure_ascii=False, separators=(",", ":"))

    def _with_plain_keys(self, value: object) -> object:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, dict):
            return {self._key(key): self._with_plain_keys(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._with_plain_keys(item) for item in value]
        return self._with_plain_keys(self._plain(value))

    def _key(self, key: object) -> object:
        if isinstance(plain := self._with_plain_keys(key), list | dict):
            raise TypeError(f"the result has a {type(key).__name__} as a key, which JSON cannot")
        return plain

    def _plain(self, value: Any) -> object:
        if (content := _content_of(value)) is not None:
            return self._keep(content)
        if hasattr(value, "model_dump_json"):
            return self._model(value)
        if (pandas := sys.modules.get("pandas")) is not None:
            if isinstance(value, pandas.DataFrame):
                return self._table(value)
            if isinstance(value, pandas.Series):
                return self._series(value)
            if value is pandas.NA or value is pandas.NaT:
                return None
            if isinstance(value, pandas.Period | pandas.Interval):
                return str(value)
        return _plain_value(value)

    def _keep(self, content: bytes) -> dict[str, object]:
        """Named by its content, so that a repeated call adds no second file."""
        import hashlib

        suffix = next((end for start, end in _SUFFIXES.items() if re.match(start, content)), ".bin")
        path = f"out/{self._function}-{hashlib.sha256(content).hexdigest()[:_HASH_CHARS]}{suffix}"
        if path not in self.files:
            (self._root / "out").mkdir(exist_ok=True)
            (self._root / path).write_bytes(content)
            self.files.append(path)
        return {"file": path, "size": len(content)}

    def _model(self, model: Any) -> object:
        """As Pydantic writes it, unless it holds what only this module can write."""
        try:
            return json.loads(model.model_dump_json())
        except ValueError:
            return model.model_dump()

    def _table(self, frame: Any) -> object:
        """An object for each row. The index comes along unless it only numbers the rows."""
        index = frame.index
        if index.names != [None] or index.dtype.kind != "i" or not _counts_up(index):
            frame = frame.reset_index(allow_duplicates=True)
        columns = list(frame.columns)
        rows = [list(map(_cell, row)) for row in frame.itertuples(index=False, name=None)]
        if not rows or not self._are_keys(columns):
            return {"columns": columns, "data": rows}
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _series(self, series: Any) -> object:
        labels = list(map(_cell, series.index))
        values = list(map(_cell, series))
        if not self._are_keys(labels):
            return {"index": labels, "data": values}
        return dict(zip(labels, values, strict=True))

    def _are_keys(self, labels: list[object]) -> bool:
        """Whether an object with these keys would lose nothing."""
        plain = list(map(self._with_plain_keys, labels))
        if any(label is None or isinstance(label, list | dict) for label in plain):
            return False
        return len(set(plain)) == len(set(map(str, plain))) == len(labels)


def _counts_up(index: Any) -> bool:
    return list(index) == list(range(len(index)))


def _cell(value: object) -> object:
    """To pandas, NaN is a missing value. JSON has no infinity either."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value


def _content_of(value: Any) -> bytes | None:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, io.BytesIO):
        return value.getvalue()
    if hasattr(type(value), "savefig"):  # Matplotlib's figures
        value.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()
    if hasattr(type(value), "_repr_png_"):  # Pillow's images, and others that a notebook shows
        content = value._repr_png_()
        return content if isinstance(content, bytes) else None
    return None


def _plain_value(value: Any) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return _duration(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        kind = getattr(getattr(value, "dtype", None), "kind", "")
        if kind in ("m", "M") and str(value.dtype).endswith("[ns]"):  # else they would be numbers
            value = value.astype(f"{kind}8[us]")
        return value.tolist()
    if type(value).__name__ in ("Decimal", "UUID") or isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"the result holds a {type(value).__name__}, which JSON cannot")


def _duration(span: datetime.timedelta) -> str:
    """In ISO 8601, which is JSON Schema's `duration` and Pydantic's form."""
    sign = "-" if span < datetime.timedelta() else ""
    span = abs(span)
    minutes, whole_seconds = divmod(span.seconds, 60)
    hours, minutes = divmod(minutes, 60)
    seconds = f"{whole_seconds}.{span.microseconds:06}".rstrip("0").rstrip(".")
    parts = [f"{hours}H", f"{minutes}M", f"{seconds}S"]
    time = "".join(part for part in parts if part[:-1] != "0")
    if not span.days:
        return f"{sign}PT{time or '0S'}"
    return f"{sign}P{span.days}D" + (f"T{time}" if time else "")
