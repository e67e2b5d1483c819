import pytest


@pytest.fixture
def always_sparse(monkeypatch):
    """Lets tiny matrices be sparse, and their dense work be recorded."""
    monkeypatch.setattr("dslc.values.sparsity.MIN_CELLS", 1)
    monkeypatch.setattr("dslc.values.sparsity.SAVING", 0)
    monkeypatch.setattr("dslc.runtime.base_session.SMALL_CELLS", 0)


@pytest.fixture(params=["scipy", "compiled"])
def either_multiplier(request, monkeypatch):
    """Products with dense factors as they run at first, and as they run once hot, in several parts and panels."""
    if request.param == "compiled":
        for name, value in (("HOT_TERMS", 0), ("_PART_TERMS", 5), ("_PANEL", 4)):
            monkeypatch.setattr(f"dslc.backends.sparse.multiplier.{name}", value)
