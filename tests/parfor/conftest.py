"""Makes the smallest loops go to workers."""

import pytest

from dslc.parfor import meter
from dslc.parfor.processes import RESERVE


@pytest.fixture(scope="package", autouse=True)
def end_workers():
    yield
    RESERVE.end_all()


@pytest.fixture
def spread(monkeypatch, thresholds):
    """Each turn counts as a tenth of a second, and the first is a sufficient sample."""
    counted = meter.Meter.cost
    monkeypatch.setattr(meter.Meter, "cost", lambda *given: counted(*given)._replace(seconds=0.1, serial_seconds=0.1))
    thresholds(parfor_warm_up_seconds=0, parfor_sample_seconds=0, parfor_least_rest_seconds=0)
    thresholds(parfor_stretch_seconds=0.2, parfor_worker_bytes=1)


@pytest.fixture
def spread_early(spread, thresholds):
    """The first op of the first turn shows that turns are long."""
    thresholds(parfor_long_turn_seconds=0)
