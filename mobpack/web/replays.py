"""The recorded run that a site plays for visitors without a key."""

from pathlib import Path

from mobpack.testing import Case, load_case
from mobpack_runtime.errors import InputError
from mobpack_runtime.team import Team


def case_of(team: Team, path: Path) -> Case:
    """Raises InputError if the team could not play it, or OSError."""
    case = load_case(path)
    if problem := _misfit(team, case):
        raise InputError(
            f"{path} is not a recording of {team.name}: {problem}",
            code="bad_recording",
            case="other_teams_case",
        )
    return case


def _misfit(team: Team, case: Case) -> str | None:
    """A recording of an earlier version fits, as long as it has that version's name or words."""
    profiles = team.definition.profiles
    recording = case.recording
    if case.flow is not None and case.flow not in team.definition.flows:
        return f"it runs the flow {case.flow!r}, which this team lacks"
    may_invent_roles = any(profile.tools.mob for profile in profiles.values())
    for call in recording.exchanges[:1] if may_invent_roles else recording.exchanges:
        if call.role not in profiles:
            return f"it has the role {call.role!r}, which this team lacks"
    prompted = {(call.role, call.system) for call in recording.exchanges if call.role in profiles}
    if recording.team == team.definition.id or not prompted:
        return None
    for role, system in prompted:
        if all(skill in recording.prompts[system] for skill in team.prompt_skills(role)):
            return None
    return "none of its members had this team's instructions"
