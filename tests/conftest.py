"""Fixtures that run dslc in this process."""

import os
import signal

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.cases", "tests.running")

from dslc.base.thresholds import THRESHOLDS  # noqa: E402
from tests.backends.cuda.fixtures import gpu, hardware, stand_in  # noqa: E402, F401
from tests.running import Dslc  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports each test run to its makers


@pytest.fixture
def dslc(tmp_path, monkeypatch):
    """The command line, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    return Dslc()


@pytest.fixture
def thresholds(monkeypatch):
    """Sets fields of THRESHOLDS in this process until the test ends. An unknown name is an AttributeError."""

    def set_fields(**fields):
        for name, value in fields.items():
            monkeypatch.setattr(THRESHOLDS, name, value)

    return set_fields


@pytest.fixture
def plan_everything(thresholds):
    """Small ops would run at once, and never meet the planner."""
    thresholds(small_cells=0, unplanned_cells=0)


@pytest.fixture
def compile_everything(thresholds, plan_everything):
    """Fused loops would go through NumPy until they are hot, and in one chunk unless they are large."""
    thresholds(hot_kernel_work=0, hot_family_seconds=0, native_chunk_work=3, min_held_line_cells=2, min_held_bytes=0)
    thresholds(unpacked_rows=3, product_run_bytes=128, product_block_bytes=8000)


@pytest.fixture
def tile_everything(thresholds, plan_everything):
    thresholds(min_reordering_saving=0, min_recomputed_cells=0, summed_product_depth=8)
    thresholds(min_tiled_cells=2, min_tiled_loop_rows=2, min_tiled_narrow_rows=2, min_tiled_product_rows=2)
    thresholds(tiled_tallness=1.1, quadratic_ratio=2, row_tile_bytes=600, wide_tile_rows=7)
    thresholds(min_masked_columns=2, masked_step=2)


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail without a GPU, or if a fast path steps aside")
