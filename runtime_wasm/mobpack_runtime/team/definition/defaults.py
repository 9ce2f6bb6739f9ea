"""`config/defaults.toml`: settings that fill in where the operator chose none."""

from mobpack_runtime.limits.runs import Dollars
from mobpack_runtime.team.definition.types import Count, Part


class DefaultModels(Part, frozen=True, forbid_unknown_fields=True):
    anthropic: str | None = None
    openai: str | None = None
    gemini: str | None = None


class Budget(Part, frozen=True, forbid_unknown_fields=True):
    max_tokens: Count | None = None
    max_duration_secs: Count | None = None
    max_tool_calls: Count | None = None
    max_cost_usd: Dollars | None = None


class Compaction(Part, frozen=True, forbid_unknown_fields=True):
    auto_compact_threshold: Count | None = None
    recent_turn_budget: Count | None = None
    max_summary_tokens: Count | None = None
    min_turns_between_compactions: Count | None = None


class Defaults(Part, frozen=True, forbid_unknown_fields=True):
    max_tokens: Count | None = None  # output of one model call
    models: DefaultModels = DefaultModels()
    budget: Budget = Budget()
    compaction: Compaction = Compaction()
