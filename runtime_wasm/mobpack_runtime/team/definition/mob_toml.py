"""`mob.toml`: Meerkat's definition with `id` and `orchestrator` in a `[mob]` table."""

from typing import Any

from mobpack_runtime.team.definition.diagnostics import Report
from mobpack_runtime.team.definition.documents import convert
from mobpack_runtime.team.definition.layout import DEFINITION, MANIFEST, MOB_TOML
from mobpack_runtime.team.definition.types import Definition, Orchestrator, Part, Sections, recast


class MobTable(Part, frozen=True):
    id: str
    orchestrator: str | Orchestrator | None = None


class MobToml(Sections, frozen=True):
    mob: MobTable


def as_orchestrator(written: str | Orchestrator | None) -> Orchestrator | None:
    return Orchestrator(written) if isinstance(written, str) else written


def compile_mob_toml(table: dict[str, Any], report: Report) -> Definition:
    written = convert(table, MobToml, (MOB_TOML,), report)
    report.origins |= {
        (DEFINITION,): (MOB_TOML,),
        (DEFINITION, "orchestrator"): (MOB_TOML, "mob", "orchestrator"),
        (MANIFEST, "mobpack", "name"): (MOB_TOML, "mob", "id"),
    }
    orchestrator = as_orchestrator(written.mob.orchestrator)
    return recast(written, Definition, id=written.mob.id, orchestrator=orchestrator)
