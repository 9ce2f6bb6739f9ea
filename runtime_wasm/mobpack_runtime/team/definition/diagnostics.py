"""Findings about a definition, collected so that all are reported at once."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

from msgspec import Struct, structs

from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.definitions import (
    MAX_DIAGNOSTICS,
    MAX_QUOTED_CHARS,
    MAX_SUGGESTION_CHOICES,
    MAX_SUGGESTIONS,
)
from mobpack_runtime.team.definition.layout import Placeholder

Location = tuple[str | int, ...]  # a file, then the keys and indexes inside it
Severity = Literal["error", "warning"]


class Diagnostic(Struct, frozen=True):
    """One fault in a team, and where it is."""

    code: str
    message: str
    file: str
    location: str
    severity: Severity
    line: int | None = None  # from 1, as is `column`
    column: int | None = None
    excerpt: str = ""  # that line, with the place marked below it

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}:{self.column}"
        return ": ".join(filter(None, (place, self.location, f"{self.message} [{self.code}]")))

    def in_full(self) -> str:
        return f"{self.severity}: {self}\n{self.excerpt}".rstrip()


class DefinitionError(InputError):
    """A definition has errors. `diagnostics` holds them all, with any warnings."""

    code = "invalid_definition"

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        lines = [f"\n  {line}" for found in diagnostics for line in found.in_full().split("\n")]
        super().__init__("the team's definition is not valid" + "".join(lines))


class Report:
    """Collects diagnostics.

    A `thorough` report also wants the checks that are too heavy for every load: unknown keys and
    the validity of schemas. In a `strict` one, what Meerkat lets pass is an error.
    """

    def __init__(self, *, thorough: bool = False, strict: bool = False) -> None:
        self.thorough = thorough
        self.strict = strict
        # Where the author wrote what a compiled location, and all below it, came from.
        self.origins: dict[Location, Location] = {}
        self.texts: dict[str, str] = {}  # of the documents that were read, by their paths
        self._unreadable: set[Location] = set()
        self._kept: dict[Diagnostic, Location] = {}
        self._counts: Counter[Severity] = Counter()
        self._searches = 0

    def error(self, code: str, at: Location, message: str) -> None:
        self._add("error", code, at, message)

    def warning(self, code: str, at: Location, message: str) -> None:
        self._add("warning", code, at, message)

    def doubt(self, code: str, at: Location, message: str) -> None:
        """A likely mistake that Meerkat accepts."""
        self._add("error" if self.strict else "warning", code, at, message)

    def unreadable(self, at: Location) -> None:
        """The value here was reported and replaced, so say nothing more about it."""
        self._unreadable.add(self._origin(at))

    def suggest(self, name: str, choices: Collection[str], otherwise: str) -> str:
        """The remedy for an unknown name."""
        match = self.closest(name, choices)
        return f"did you mean {quote(match)}?" if match else otherwise

    def closest(self, name: str, choices: Collection[str]) -> str | None:
        if (
            len(choices) > MAX_SUGGESTION_CHOICES
            or len(name) > MAX_QUOTED_CHARS
            or self._searches == MAX_SUGGESTIONS
        ):
            return None
        self._searches += 1
        from difflib import get_close_matches

        spelt = {choice.lower(): choice for choice in choices}
        matches = get_close_matches(name.lower(), spelt, n=1, cutoff=0.7)
        return spelt[matches[0]] if matches else None

    @property
    def failed(self) -> bool:
        return self._counts["error"] > 0

    @property
    def diagnostics(self) -> list[Diagnostic]:
        omitted = [
            Diagnostic(
                code="too_many",
                message=f"and {count - MAX_DIAGNOSTICS} more",
                file="",
                location="",
                severity=severity,
            )
            for severity, count in self._counts.items()
            if count > MAX_DIAGNOSTICS
        ]
        kept = self._placed() if self._kept else []
        return sorted([*kept, *omitted], key=lambda found: found.severity)

    def _placed(self) -> list[Diagnostic]:
        from mobpack_runtime.team.definition.positions import SourceText

        sources = {path: SourceText(path, text) for path, text in self.texts.items()}
        placed = []
        for found, keys in self._kept.items():
            place = None
            if source := sources.get(found.file):
                is_unparsed = found.code == "invalid_syntax" and not keys
                place = (
                    source.place_named_in(found.message) if is_unparsed else source.place_of(keys)
                )
            if place is None:
                placed.append(found)
                continue
            excerpt = "" if "mcp_servers" in keys else place.excerpt  # it may hold a token
            placed.append(
                structs.replace(found, line=place.line, column=place.column, excerpt=excerpt)
            )
        return placed

    def raise_errors(self) -> None:
        """Raises DefinitionError if there is any error."""
        if self.failed:
            raise DefinitionError(self.diagnostics)

    def _origin(self, at: Location) -> Location:
        for length in range(len(at), 0, -1):
            if origin := self.origins.get(at[:length]):
                return origin + at[length:]
        return at

    def _add(self, severity: Severity, code: str, at: Location, message: str) -> None:
        at = self._origin(at)
        if any(at[: length + 1] in self._unreadable for length in range(len(at))):
            return
        field = at[1:-1] if isinstance(at[-1], Placeholder) else at[1:]
        found = Diagnostic(
            code=code, message=message, file=str(at[0]), location=spell(field), severity=severity
        )
        if found not in self._kept:
            self._counts[severity] += 1
            if self._counts[severity] <= MAX_DIAGNOSTICS:
                self._kept[found] = at[1:]


def spell(keys: Location) -> str:
    """As in `profiles.lead.skills[0]`."""
    parts = []
    for key in keys:
        if isinstance(key, int):
            parts.append(f"[{key}]")
        else:
            bare = (
                len(key) <= MAX_QUOTED_CHARS and key.replace("-", "_").replace("_", "a").isalnum()
            )
            parts.append(f".{key if bare else quote(key)}")
    return "".join(parts).removeprefix(".")


def quote(text: str) -> str:
    """Someone else's text, short and on one line."""
    return repr(text if len(text) <= MAX_QUOTED_CHARS else text[:MAX_QUOTED_CHARS] + "...")
