"""Fixtures that run dslc in this process."""

import pytest
from hypothesis import HealthCheck, settings

from tests.running import Dslc

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def dslc(tmp_path, monkeypatch):
    """The command line, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    return Dslc()
