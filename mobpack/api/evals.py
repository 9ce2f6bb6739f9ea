"""Evaluating a team, as a function."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from mobpack.api.forms import plain_form
from mobpack.api.mobs import (
    Storage,
    TeamSource,
    open_providers,
    open_runtime,
    open_team_and_warn,
)
from mobpack.api.models import fetch_weights, id_to_store
from mobpack.api.runs import ResumeOptions, host_for
from mobpack.evals.meter import Meter
from mobpack.evals.planning import Side, fingerprint, plan_jobs
from mobpack.evals.reading import listed_cases, read_cases
from mobpack.evals.reports import EvalReport
from mobpack.evals.running import Evaluation, OnTrial, locked_ledger
from mobpack.evals.trials import TrialRunner
from mobpack.testing.decisions import decidable_tools
from mobpack_runtime.agent.tools import Tool
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.evals import CONCURRENT_TRIALS, MAX_CONCURRENT_TRIALS, MAX_TRIALS
from mobpack_runtime.limits.runs import Limits, LimitValue
from mobpack_runtime.providers.model import Model
from mobpack_runtime.runs.handle import Approver
from mobpack_runtime.store.journal import storable
from mobpack_runtime.team import Team
from mobpack_signing.trust import TrustPolicy


async def eval_async(
    pack: TeamSource,
    other: TeamSource | None = None,
    *,
    cases: str | PathLike[str] | Iterable[Mapping[str, Any]],
    model: str | Sequence[str] | Model | None = None,
    judge: str | None = None,
    repeat: int = 1,
    concurrency: int = CONCURRENT_TRIALS,
    flow: str | None = None,
    limits: Limits | Mapping[str, LimitValue] | None = None,
    fresh: bool = False,
    allow: Collection[str] = (),
    approve: Approver | None = None,
    trust: TrustPolicy | None = None,
    tools: Sequence[Tool] = (),
    client: Model | None = None,
    storage: Storage | None = None,
    on_trial: OnTrial | None = None,
) -> EvalReport:
    """Run each case and grade it. Two packs, or a list of two models, are compared.

    Called again after it was cut short or met errors, it does only what is left, unless `fresh`.
    Raises MobpackError if it cannot start, or OSError.
    """
    if not (model is None or isinstance(model, str | Sequence)):
        client = model
        model = None
    model_ids = [model] if isinstance(model, str) else list(model or ())
    sources = [pack] if other is None else [pack, other]
    source = Path(cases) if isinstance(cases, str | PathLike) else None
    async with AsyncExitStack() as stack:
        teams = [await stack.enter_async_context(open_team_and_warn(s, trust)) for s in sources]
        sides = _sides(sources, teams, model_ids)
        if isinstance(cases, str | PathLike):
            placed = read_cases(Path(cases), teams)
        else:
            placed = listed_cases(cases)
        _check_size(len(placed) * len(sides), repeat, concurrency)
        has_rubric = any(each.case.whole_rubric for each in placed)
        judge_model = (id_to_store(judge) or _own_model(sides[0])) if has_rubric else None

        answering = client or await stack.enter_async_context(open_providers())
        meter = Meter(answering, storable(limits or {}, Limits, "limits"))
        options = ResumeOptions(
            client=meter,
            limits=limits or {},
            allow=allow,
            trust=trust,
            tools=tools,
            storage=storage,
        )
        runtime = await stack.enter_async_context(open_runtime(host_for(options)))
        for side in sides:
            runtime.check_team(side.team)
        jobs = plan_jobs(runtime, sides, placed, source=source, flow=flow, repeat=repeat)
        if judge_model is not None:
            meter.check(judge_model)
        if client is None:
            for side in sides:
                await fetch_weights(side.team, side.model)
            if judge_model is not None:
                await fetch_weights(teams[0], judge_model)

        versions = [(side.version, side.model) for side in sides]
        whence = fspath(source.resolve()).encode(errors="replace") if source else placed
        name = fingerprint([versions, whence, flow])
        ledger = await stack.enter_async_context(locked_ledger(runtime, name, fresh=fresh))
        await meter.take_up(ledger)
        runner = TrialRunner(
            runtime,
            sides,
            meter=meter,
            ledger=ledger,
            judge_model=judge_model or "",
            approve=approve,
            decidable=[decidable_tools(side.team, allow, tools) for side in sides],
        )
        evaluation = Evaluation(jobs, runner, meter=meter, ledger=ledger, on_trial=on_trial)
        await evaluation.run(concurrency)
        report = evaluation.report(sides, judge_model)
        if report.is_complete:
            await ledger.clear()
        return report


eval = plain_form(eval_async)


def _sides(sources: list[TeamSource], teams: list[Team], model_ids: list[str]) -> list[Side]:
    """Each is named by what tells it from the other."""
    if len(model_ids) > 2:
        raise InputError(f"two models can be compared at a time, not {len(model_ids)}")
    names = [f"{team.name} {team.version}" for team in teams]
    if len(set(names)) < len(names):
        names = [
            fspath(source) if isinstance(source, str | PathLike) else name
            for source, name in zip(sources, names, strict=True)
        ]
    count = max(len(teams), len(model_ids))
    models: list[str | None] = [*model_ids] or [None]
    if len(teams) < count:
        names = model_ids
    elif len(model_ids) == count:
        names = [f"{name} on {model}" for name, model in zip(names, model_ids, strict=True)]
    if len(set(names)) < count:
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return [
        Side(name, teams[number % len(teams)], id_to_store(models[number % len(models)]))
        for number, name in enumerate(names)
    ]


def _check_size(trials: int, repeat: int, concurrency: int) -> None:
    if not 1 <= concurrency <= MAX_CONCURRENT_TRIALS:
        raise InputError(f"concurrency is from 1 to {MAX_CONCURRENT_TRIALS}, not {concurrency}")
    if not 1 <= trials * repeat <= MAX_TRIALS:
        raise InputError(
            f"a repeat of {repeat:,} makes {trials * repeat:,} runs, and an evaluation has from 1 "
            f"to {MAX_TRIALS:,}"
        )


def _own_model(side: Side) -> str:
    """Cases go to no provider that was not going to see them anyway."""
    model = side.model or next(iter(side.team.models.values()), None)
    if model is None:
        raise InputError(f"{side.name} has no model that could judge a rubric; name a judge")
    return model
