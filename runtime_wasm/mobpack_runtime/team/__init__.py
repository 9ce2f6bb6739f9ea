"""A team: a checked definition, with the prompts and schemas that it refers to."""

from mobpack_runtime.team.describing import describe_team
from mobpack_runtime.team.loading import load_team, team_from_definition
from mobpack_runtime.team.model import Team

__all__ = ["Team", "describe_team", "load_team", "team_from_definition"]
