"""`mobpack run` with `--record` or `--replay`."""

from collections.abc import Mapping
from pathlib import Path

from mobpack.api import runs as running
from mobpack.api.mobs import Host, open_providers, open_runtime
from mobpack.cli.given_answers import GivenAnswers
from mobpack.cli.output import note
from mobpack.platform import quoting
from mobpack.testing.answers import case_answerer
from mobpack.testing.case_files import check_can_keep
from mobpack.testing.cases import load_case, replaced_case, save_case
from mobpack.testing.decisions import CaseApprover, decidable_tools
from mobpack.testing.file_digests import content_digests
from mobpack.testing.secrets import environment_secrets
from mobpack_runtime.errors import InputError
from mobpack_runtime.limits.runs import Limits
from mobpack_runtime.offline.replay import RecordingModel, ReplayModel
from mobpack_runtime.runs.reports import RunReport
from mobpack_runtime.team import Team


async def run_with_recording(
    team: Team,
    options: running.RunOptions,
    *,
    files: Mapping[str, list[Path]],
    given: GivenAnswers,
    record: Path | None,
    replay: Path | None,
) -> RunReport:
    played = load_case(replay) if replay else None
    answers = played.answers if played else {}
    approved = played.approve if played else []
    if record is not None:  # before the run is paid for
        check_can_keep(files)
        if replaced := replaced_case(record):
            if both := replaced.answers.keys() & given.texts.keys():
                raise InputError(
                    f"{record} has answers.{min(both)}; change it there, and leave out --answer"
                )
            answers = answers | replaced.answers
            approved = approved + replaced.approve
        record.parent.mkdir(parents=True, exist_ok=True)
    decidable = decidable_tools(team, options["allow"])
    async with open_providers() as providers:
        replayer = ReplayModel(played.recording, environment_secrets()) if played else None
        recorder = RecordingModel(replayer or providers)
        options["client"] = recorder if record else replayer or providers
        options["ask"] = case_answerer(
            answers, recorder.recording, replayer, options.get("ask"), first=given.find
        )
        options["approve"] = CaseApprover(
            # Another host has grants of its own, so a tool may be unconfined there.
            () if options["hosts"] or options["mob"] else decidable,
            approved,
            replay=replayer,
            noted_in=recorder.recording,
            person=options.get("approve"),
        )
        report = await running.run_async(team, **options)
    if replayer is not None and replayer.drifts:
        note(f"warning: {len(replayer.drifts)} prompts differ from the recording; see mobpack test")
    if record is None:
        return report
    if report.status == "parked":
        _explain_no_case(record, report)
        return report
    async with open_runtime(Host()) as runtime:
        digests = await content_digests(runtime, report)
    params = dict(options["params"] or {})
    limits = options["limits"]
    assert isinstance(limits, Limits)
    recording = recorder.recording
    save_case(record, recording, report, options["flow"], params, limits, files, digests=digests)
    if others := {each.tool for each in recording.decisions} - decidable:
        note(
            f"warning: mobpack test will stop at the call to {min(others)}, because a case decides "
            "only for the pack's own Python tools, while they are confined"
        )
    return report


def _explain_no_case(record: Path, report: RunReport) -> None:
    remedy = "Run it again at a terminal"
    if not report.approvals:
        askers = dict.fromkeys(question.identity for question in report.questions)
        words = [word for asker in askers for word in ("--answer", f"{asker}=TEXT")]
        remedy += f", or with {quoting.join(words)}"
    note(
        f"Nothing was recorded in {record}, because the run waits for a person, and a resumed run "
        f"is not recorded. {remedy}."
    )
