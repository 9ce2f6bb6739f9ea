"""From trials to rates. The case is the unit, since its repeats are not independent."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist, fmean, median

from mobpack.evals.planning import Side
from mobpack.evals.reports import Comparison, SideReport, Trial
from mobpack_runtime.state.mob_state import COST_DIGITS

_CHANCE = 0.05
_Z = NormalDist().inv_cdf(1 - _CHANCE / 2)
_DIGITS = 12  # so that a mean of thirds that is just at a bar does not fall below it


def side_report(side: Side, trials: list[Trial]) -> SideReport:
    shares = pass_shares(trials)
    names = {trial.number: trial.case for trial in trials}
    counts = Counter(trial.status for trial in trials)
    rate = round(fmean(shares.values()), _DIGITS) if shares else None
    costs = [trial.cost_usd for trial in trials if trial.cost_usd is not None]
    times = [trial.seconds for trial in trials if trial.status in ("passed", "failed")]
    return SideReport(
        name=side.name,
        digest=side.team.pack.digest if side.team.pack else None,
        model=side.model,
        pass_rate=rate,
        interval=None if rate is None else wilson_interval(rate, len(shares)),
        passed=counts["passed"],
        failed=counts["failed"],
        errors=counts["error"],
        not_run=counts["not_run"],
        flaky=[names[number] for number, share in shares.items() if 0 < share < 1],
        cost_usd=round(math.fsum(costs), COST_DIGITS) if len(costs) == len(trials) else None,
        tokens=sum(trial.tokens for trial in trials),
        median_seconds=median(times) if times else None,
        trials=trials,
    )


def pass_shares(trials: Sequence[Trial]) -> dict[int, float]:
    """By the case's number, for those with a trial that passed or failed."""
    graded: dict[int, list[bool]] = {}
    for trial in trials:
        if trial.status in ("passed", "failed"):
            graded.setdefault(trial.number, []).append(trial.status == "passed")
    return {number: fmean(passes) for number, passes in graded.items()}


def wilson_interval(rate: float, cases: int) -> tuple[float, float]:
    """Unlike the rate give or take two errors, it holds for few cases and for rates near 0 or 1."""
    pull = _Z**2 / cases
    centre = (rate + pull / 2) / (1 + pull)
    reach = _Z * math.sqrt((rate * (1 - rate) + pull / 4) / cases) / (1 + pull)
    return round(max(centre - reach, 0.0), _DIGITS), round(min(centre + reach, 1.0), _DIGITS)


def compare(first: SideReport, second: SideReport) -> Comparison:
    before = pass_shares(first.trials)
    after = pass_shares(second.trials)
    names = {trial.number: trial.case for trial in first.trials}
    changes = {number: after[number] - share for number, share in before.items() if number in after}
    better = [names[number] for number, change in changes.items() if change > 0]
    worse = [names[number] for number, change in changes.items() if change < 0]
    difference = round(fmean(changes.values()), _DIGITS) if changes else 0.0
    p_value = sign_test(len(better), len(worse))
    # With repeats, many small gains can stand against a few large losses.
    signs_agree = difference * (len(better) - len(worse)) > 0
    return Comparison(
        cases=len(changes),
        difference=difference,
        better=better,
        worse=worse,
        p_value=p_value,
        may_be_noise=p_value >= _CHANCE or not signs_agree,
    )


def sign_test(better: int, worse: int) -> float:
    """Exact and two-sided. With one trial for each case this is McNemar's test."""
    changed = better + worse

    def chance_of(count: int) -> float:
        ways = math.lgamma(changed + 1) - math.lgamma(count + 1) - math.lgamma(changed - count + 1)
        return math.exp(ways - changed * math.log(2))

    return min(2 * math.fsum(map(chance_of, range(min(better, worse) + 1))), 1.0)
