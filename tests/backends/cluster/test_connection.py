"""What the driver makes of its workers' absence and failures, and where a local worker keeps its results."""

from types import SimpleNamespace

import numpy as np
import pytest

from dslc.backends.cluster import connection
from dslc.backends.cluster.spill import SpillStore
from dslc.base.errors import ScriptError
from dslc.base.thresholds import THRESHOLDS


def test_the_wait_for_a_worker_starts_when_none_is_found(cluster, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(connection, "time", clock)
    for name, value in {"_ask": lambda question: {}, "workers": {}, "_deserted_since": None}.items():
        monkeypatch.setattr(cluster, name, value)
    now = 1e12  # the driver has been busy by itself for long
    cluster._check_health()
    now += THRESHOLDS.cluster_no_worker_seconds + 1
    with pytest.raises(ScriptError, match="has no workers"):
        cluster._check_health()


def test_a_fault_of_a_workers_disk_is_a_script_error(cluster, tmp_path):
    with pytest.raises(ScriptError, match=r"a worker failed: .*absent"):
        cluster.gather([cluster.submit(open, str(tmp_path / "absent"))])


def test_what_comes_first_stays_in_memory_and_the_rest_is_spilled(tmp_path):
    store = SpillStore(tmp_path, room=250_000)
    blocks = {name: np.full((100, 125), float(at)) for at, name in enumerate("abcd")}  # 100 kB each
    store.update(blocks)
    assert len(list(tmp_path.iterdir())) == 2
    assert [store[name] is block for name, block in blocks.items()] == [True, True, False, False]
    assert all((store[name] == block).all() for name, block in blocks.items())

    del store["a"]
    store["c"] = blocks["a"]
    assert store["c"] is blocks["a"]
    assert len(list(tmp_path.iterdir())) == 1
    assert sorted(store) == ["b", "c", "d"]
