import pytest


@pytest.fixture
def always_sparse(monkeypatch):
    """Lets tiny matrices be sparse, and their dense work be recorded."""
    monkeypatch.setattr("dslc.backends.sparse.format.MIN_CELLS", 1)
    monkeypatch.setattr("dslc.backends.sparse.format.SAVING", 0)
    monkeypatch.setattr("dslc.runtime.session.SMALL_CELLS", 0)
