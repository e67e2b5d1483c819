"""Cumulative aggregates."""

from __future__ import annotations

from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.ops import scans
from dslc.ops.op import Op
from dslc.runtime.recorder import Recorder
from dslc.values.matrix import Matrix

builtin = Family(Effects.PURE, any_labels=True)


def _define(name: str, op: Op, axis: int, help_text: str) -> None:
    def function(session: Recorder, target: Matrix) -> Matrix:
        return session.apply(op, (target,), (axis,))

    function.__doc__ = help_text
    builtin(name, sizes=sizes.like_first)(function)


_define("cumsum", scans.running_sum, scans.DOWN, "The running sum down each column.")
_define("rowcumsum", scans.running_sum, scans.ACROSS, "The running sum along each row.")
_define("cumprod", scans.running_product, scans.DOWN, "The running product down each column.")
_define("cummin", scans.running_minimum, scans.DOWN, "The smallest cell so far, down each column.")
_define("cummax", scans.running_maximum, scans.DOWN, "The largest cell so far, down each column.")


@builtin("cumsumprod")
def cumsumprod(session: Recorder, target: Matrix) -> Matrix:
    """The column `z[i] = y[i] + w[i] * z[i - 1]`, for a matrix of the two columns y and w."""
    return session.apply(scans.linear_recurrence, (target,))
