import gc

import pytest

from mobpack.platform.collecting import fewer_collections


@pytest.fixture(autouse=True)
def thresholds():
    before = gc.get_threshold()
    gc.set_threshold(700, 10, 10)
    yield
    gc.set_threshold(*before)


def test_the_collector_is_as_before_once_its_first_user_leaves():
    with fewer_collections():
        with fewer_collections():
            pass
        assert gc.get_threshold()[0] > 700
    assert gc.get_threshold()[0] == 700


@pytest.mark.parametrize("own", [0, 5_000])
def test_a_programs_own_threshold_stands(own):
    with fewer_collections():
        gc.set_threshold(own)
    assert gc.get_threshold()[0] == own
    with fewer_collections():
        assert gc.get_threshold()[0] == own
