"""The pool of buffers."""

import random

import numpy as np
import pytest

from dslc.backends.cpu import memory


@pytest.fixture
def allocations(monkeypatch):
    sizes, allocate = [], memory.aligned_bytes
    monkeypatch.setattr(memory, "aligned_bytes", lambda size: sizes.append(size) or allocate(size))
    return sizes


@pytest.mark.parametrize("seed", range(5))
def test_live_arrays_never_overlap(monkeypatch, seed):
    monkeypatch.setattr(memory, "_MAX_SHARED", 1 << 20)
    pick, pool, live = random.Random(seed), memory.BufferPool(np.dtype(float)), {}
    for number in range(400):
        live[number] = pool.empty([pick.choice([5000, 9001, 40_000, 131_072, 131_073, 200_000])])[::-1]
        live[number][:] = number
        for gone in pick.sample(sorted(live), pick.choice([0, 0, 1, len(live) // 2])):
            assert (live.pop(gone) == gone).all()
        if number % 50 == 0:
            pool.release_idle()
    assert all((cells == number).all() for number, cells in live.items())


def test_a_step_of_many_sizes_needs_no_fresh_memory_when_it_comes_again(allocations):
    pool = memory.BufferPool(np.dtype(float))
    for _ in range(4):
        allocations.clear()
        for cells in (520_000, 130_000, 65_000, 360_000, 720_000, 30_000):
            pool.empty([cells])
    assert not allocations
