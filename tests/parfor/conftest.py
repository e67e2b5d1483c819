"""Makes the smallest loops go to workers."""

import pytest

from dslc.parfor import meter, pace
from dslc.parfor.processes import RESERVE


@pytest.fixture(scope="package", autouse=True)
def end_workers():
    yield
    RESERVE.end_all()


@pytest.fixture
def spread(monkeypatch):
    """Each turn counts as a tenth of a second, and the first is a sufficient sample."""
    counted = meter.Meter.cost
    monkeypatch.setattr(meter.Meter, "cost", lambda *given: counted(*given)._replace(seconds=0.1, serial_seconds=0.1))
    for name in ("WARM_UP", "SAMPLE", "LEAST_REST"):
        monkeypatch.setattr(pace, name, 0)
    monkeypatch.setattr("dslc.parfor.schedule.STRETCH", 0.2)
    monkeypatch.setattr("dslc.parfor.job._WORKER_BYTES", 1)


@pytest.fixture
def spread_early(spread, monkeypatch):
    """The first op of the first turn shows that turns are long."""
    monkeypatch.setattr(pace, "LONG_TURN", 0)
