import pytest


@pytest.fixture
def always_sparse(thresholds):
    """Lets tiny matrices be sparse, and their dense work be recorded."""
    thresholds(min_sparse_cells=1, sparse_saving=0, small_cells=0)


@pytest.fixture(params=["scipy", "compiled"])
def either_multiplier(request, thresholds):
    """Products with dense factors as they run at first, and as they run once hot, in several parts and panels."""
    if request.param == "compiled":
        thresholds(hot_sparse_terms=0, sparse_part_terms=5, sparse_panel_bytes=32)
