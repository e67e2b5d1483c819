import numpy as np
import pytest

from dslc.backends.cuda.trials import Trials

CELLS = np.array([1.0, np.nan, -np.inf, 100.0])


def _broken():
    raise RuntimeError("no such instruction\nmore")


def test_a_path_is_tried_once_for_each_variant():
    calls, trials = [], Trials(pytest.fail)
    for variant in (1, 1, 2):
        assert trials.passes("a path", variant, lambda: calls.append(0) or [CELLS + 0.05], lambda: [CELLS], 1e-3)
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("fast", "cause"),
    [
        (lambda: [CELLS + 0.2], "it gave other results than the plain way"),
        (lambda: [np.nan_to_num(CELLS)], "it gave other results than the plain way"),
        (_broken, "it failed with RuntimeError: no such instruction"),
    ],
)
def test_a_path_that_differs_steps_aside_for_good(fast, cause):
    notes = []
    trials = Trials(notes.append)
    assert not trials.passes("a path", 1, fast, lambda: [CELLS], 1e-3)
    assert not trials.passes("a path", 2, lambda: [CELLS], lambda: [CELLS])
    assert notes == [f"dslc: warning: a path is not used on this GPU, as {cause}"]
