"""Holds compiled loops against --eager, which never compiles one."""

import re

import pytest

from dslc.hot_loops.native import NativeLoop

_DOUBLE = re.compile(r"(-?\d+\.\d+(?:E-?\d+)?)")


class Loops:
    def __init__(self, dslc):
        self.dslc = dslc
        self.runs = []  # for each entry into native code, whether the loop had ended after it

    def agree(self, script, *options):
        """The outcome, which must be that of --eager: the same text, kinds and errors, and doubles up to rounding."""
        self.runs.clear()
        expected = self.dslc.script(script, "--eager", *options)
        assert not self.runs
        actual = self.dslc.script(script, *options)
        assert (actual.status, actual.err) == (expected.status, expected.err)
        mine, theirs = _DOUBLE.split(actual.out), _DOUBLE.split(expected.out)
        assert mine[::2] == theirs[::2]
        tolerance = 2e-3 if "float32" in options else 1e-9
        numbers = pytest.approx([float(each) for each in theirs[1::2]], rel=tolerance, abs=tolerance)
        assert [float(each) for each in mine[1::2]] == numbers
        return actual

    def agree_natively(self, script, *options):
        """As `agree`, for a script whose one outermost loop runs from start to end without the interpreter."""
        outcome = self.agree(script, *options)
        assert outcome.status == 0, outcome.err
        assert self.runs == [True]
        return outcome


@pytest.fixture
def watched(dslc, monkeypatch):
    loops, run = Loops(dslc), NativeLoop.run

    def watched_run(self, values, turns):
        position = len(loops.runs)
        loops.runs.append(False)
        result = run(self, values, turns)
        loops.runs[position] = result[1]
        return result

    monkeypatch.setattr(NativeLoop, "run", watched_run)
    return loops


@pytest.fixture
def loops(watched, thresholds):
    """Every loop is hot from its first turn."""
    thresholds(hot_loop_work=0)
    return watched
