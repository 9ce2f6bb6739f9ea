"""Cases that a release recorded, replayed on the team as it was then."""

import pytest

from mobpack.testing import run_case
from tests.released.freeze import FOLDER

TEAM = FOLDER / "recorded" / "0.1.0"


def test_a_case_of_an_unchanged_team_passes():
    result = run_case(TEAM, TEAM / "tests" / "notes.json")
    assert result.problems() == []


def test_a_case_whose_search_finds_more_today_blames_the_upgrade():
    result = run_case(TEAM, TEAM / "tests" / "search.json")
    assert result.failures == []
    with pytest.raises(AssertionError, match=r"(?s)recorded with mobpack 0\.1\.0.*record it again"):
        result.assert_passed()
