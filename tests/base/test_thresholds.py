import pytest

from dslc.base.thresholds import THRESHOLDS, Thresholds


def test_a_misspelt_threshold_is_refused(thresholds):
    with pytest.raises(AttributeError, match="smal_cells"):
        thresholds(smal_cells=0)


def test_a_threshold_that_was_set_twice_gets_its_default_back(thresholds, monkeypatch):
    thresholds(small_cells=0)
    thresholds(small_cells=1)
    assert THRESHOLDS.small_cells == 1
    monkeypatch.undo()
    assert THRESHOLDS.small_cells == Thresholds().small_cells
