"""Fixtures that run dslc in this process."""

import signal

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.cases", "tests.running")

from tests.backends.cuda.fixtures import gpu, hardware, stand_in  # noqa: E402, F401
from tests.running import Dslc  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def dslc(tmp_path, monkeypatch):
    """The command line, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    return Dslc()


@pytest.fixture
def plan_everything(monkeypatch):
    """Small ops would run at once, and never meet the planner."""
    monkeypatch.setattr("dslc.runtime.base_session.SMALL_CELLS", 0)
    monkeypatch.setattr("dslc.runtime.engine.UNPLANNED_CELLS", 0)


@pytest.fixture
def compile_everything(monkeypatch, plan_everything):
    """Fused loops would go through NumPy until they are hot, and in one chunk unless they are large."""
    monkeypatch.setattr("dslc.backends.cpu.heat.HOT_WORK", 0)
    monkeypatch.setattr("dslc.backends.cpu.heat.HOT_SECONDS", 0)
    monkeypatch.setattr("dslc.backends.cpu.fused._CHUNK_CELLS", 50)


@pytest.fixture
def tile_everything(monkeypatch, plan_everything):
    monkeypatch.setattr("dslc.hops.products.MIN_SAVING", 0)
    for name in ("MIN_CELLS", "MIN_LOOP_ROWS", "MIN_NARROW_ROWS", "MIN_PRODUCT_ROWS"):
        monkeypatch.setattr(f"dslc.lops.row_tiles.{name}", 2)
    monkeypatch.setattr("dslc.lops.row_tiles.TALLNESS", 1.1)
    for name, value in {"_COMPILED_TILE_BYTES": 600, "_NUMPY_TILE_BYTES": 900, "_BLAS_TILE_ROWS": 7}.items():
        monkeypatch.setattr(f"dslc.backends.cpu.row_tiles.{name}", value)


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail the tests marked gpu if there is no GPU")
