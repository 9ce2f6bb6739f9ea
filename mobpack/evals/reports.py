"""What an evaluation found."""

from typing import Literal

from msgspec import Struct

TrialStatus = Literal["passed", "failed", "error", "not_run"]


class Judgement(Struct, frozen=True):
    """A model's opinion of a result, by the case's rubric."""

    model: str
    passed: bool
    reason: str


class Trial(Struct, frozen=True, kw_only=True):
    """An `error` is no fault of the team's answer, and is left out of the pass rate."""

    case: str
    number: int  # of the case, from 0
    repeat: int
    status: TrialStatus
    run_id: str | None = None
    problems: list[str] = []
    judgement: Judgement | None = None
    result: str | None = None  # the start of it, for a trial that failed
    cost_usd: float | None = 0.0  # of the run, without its judge
    tokens: int = 0
    seconds: float = 0.0


class SideReport(Struct, frozen=True, kw_only=True):
    name: str
    digest: str | None
    model: str | None
    pass_rate: float | None  # the mean of the cases' shares of passes; None if none was graded
    interval: tuple[float, float] | None  # in which the true rate lies, with 95% confidence
    passed: int
    failed: int
    errors: int
    not_run: int
    flaky: list[str]  # the cases that both passed and failed
    cost_usd: float | None
    tokens: int
    median_seconds: float | None
    trials: list[Trial]


class Comparison(Struct, frozen=True, kw_only=True):
    """The second side against the first, on the cases that were graded on both."""

    cases: int
    difference: float  # of the pass rates
    better: list[str]
    worse: list[str]
    p_value: float  # the chance of so uneven a split between two sides that are equally good
    may_be_noise: bool


class EvalReport(Struct, frozen=True, kw_only=True):
    cases: int
    repeat: int
    sides: list[SideReport]
    comparison: Comparison | None
    judge: str | None  # the model that judged the rubrics
    cost_usd: float | None  # all that was spent, with the judge and earlier attempts
    tokens: int
    seconds: float  # of this attempt
    kept: int  # trials that an earlier attempt had finished
    stopped: str | None  # why some trials were not run

    @property
    def is_complete(self) -> bool:
        return not any(side.errors or side.not_run for side in self.sides)
