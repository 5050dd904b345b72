import numpy as np
import pytest

from horocast.forecaster.eth import offline
from tests.forecaster.eth import graphs

PERIODS = range(8)


@pytest.mark.parametrize(
    ("period", "mirrored", "expected"),
    [
        (4, [False, False, False], [1, 2, 3]),
        (4, [True, False, True], [7, 2, 5]),
        (6, [True, True, True], [3, 4, 7]),
        (1, [True, True, False], [0]),
    ],
)
def test_a_mirrored_window_stays_within_the_training_periods(period, mirrored, expected):
    assert offline.mirrored_window(PERIODS, period, np.array(mirrored)) == expected


@pytest.mark.parametrize(("preset", "offsets"), [("icews14", {-2, -1, 1, 2}), ("yago", {-2, -1})])
def test_an_epoch_learns_each_period_once_and_never_from_itself(preset, offsets):
    learner = graphs.learner(preset, history=2)
    learner.step = lambda window, period: (window, period)
    steps = list(offline.train_epoch(learner, PERIODS, (0, 1)))
    assert sorted(period for _, period in steps) == list(PERIODS[1:])
    assert {seen - period for window, period in steps for seen in window} == offsets
