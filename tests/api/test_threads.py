"""Runs in several threads of one program disturb neither one another nor their host."""

import csv
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import dslc

PATIENCE = 60  # seconds, after which something hangs
DEEP = "f = function(int n) return (int r) { if (n == 0) { print('deep'); r = 0 } else { r = f(n - 1); r = r + 1 } }\n"


def process_state():
    blas = [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]
    return sys.getrecursionlimit(), list(warnings.filters), blas, csv.field_size_limit()


class Gates:
    """A standard output that holds a run at each word that it prints, until the test lets it go on."""

    def __init__(self, *words):
        self.reached, self.opened = ({word: threading.Event() for word in words} for _ in range(2))

    def write(self, text):
        if word := text.strip():
            self.reached[word].set()
            assert self.opened[word].wait(PATIENCE)

    def flush(self):
        pass


def test_the_first_of_two_runs_may_end_first(monkeypatch):
    dslc.run("x = 1", threads=1)  # loads both BLAS libraries
    monkeypatch.setattr(sys, "stdout", gates := Gates("first", "second", "deep"))
    gates.opened["deep"].set()
    with ThreadPoolExecutor(2) as pool:
        before = process_state()
        first = pool.submit(dslc.run, "print('first')", threads=1)
        assert gates.reached["first"].wait(PATIENCE)
        assert set(process_state()[2]) == {1}
        second = pool.submit(dslc.run, DEEP + "print('second'); depth = f(5000)", threads=2)
        assert gates.reached["second"].wait(PATIENCE)
        gates.opened["first"].set()
        first.result()
        gates.opened["second"].set()
        assert second.result()["depth"] == 5000
        assert process_state() == before


def test_a_run_that_fails_gives_everything_back():
    dslc.run("x = sum(X %*% X)", {"X": np.ones((300, 300))}, threads=1)
    before = process_state()
    with pytest.raises(dslc.Stopped):
        dslc.run("if (sum(X %*% X) > 0) stop('no')", {"X": np.ones((300, 300))}, threads=1)
    assert process_state() == before


def test_reading_a_long_field_leaves_the_limit_of_the_csv_module(tmp_path):
    (tmp_path / "long.csv").write_text("a" * 200_000 + "\n")
    text = dslc.run(f'x = as.scalar(read("{tmp_path.as_posix()}/long.csv", data_type="frame"))')["x"]
    assert len(text) == 200_000 > csv.field_size_limit()


FIRST_RUNS = """
import sys
from concurrent.futures import ThreadPoolExecutor
import dslc

def total(k):
    if k % 4 == 3:
        return dslc.run("s = 0;" + f"s = s + {k};" * 100, dialect="daphne")["s"]
    script = "s = 0\\n" + f"s = s + (1 + {k}) - 1\\n" * 99
    return dslc.run(script + f"X = diag(matrix(1, 200, 1)); s = s + round(max(solve(X, X %*% X * {k})))")["s"]

sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(8) as pool:
    print([int(each) for each in pool.map(total, range(16))])
"""


def test_threads_may_load_dslc_and_parse_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("DSLC_CACHE", str(tmp_path))
    done = subprocess.run([sys.executable, "-c", FIRST_RUNS], capture_output=True, text=True, timeout=5 * PATIENCE)
    assert (done.stderr, done.stdout.strip()) == ("", str(list(range(0, 1600, 100))))
