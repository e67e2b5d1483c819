"""Cumulative aggregates."""

from __future__ import annotations

from dslc.library.dml import builtin
from dslc.ops import scans
from dslc.ops.op import Op
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix


def _define(name: str, op: Op, axis: int, help_text: str) -> None:
    def function(session: Session, target: Matrix) -> Matrix:
        return session.apply(op, (target,), (axis,))

    function.__doc__ = help_text
    builtin(name)(function)


_define("cumsum", scans.running_sum, scans.DOWN, "The running sum down each column.")
_define("rowcumsum", scans.running_sum, scans.ACROSS, "The running sum along each row.")
_define("cumprod", scans.running_product, scans.DOWN, "The running product down each column.")
_define("cummin", scans.running_minimum, scans.DOWN, "The smallest cell so far, down each column.")
_define("cummax", scans.running_maximum, scans.DOWN, "The largest cell so far, down each column.")


@builtin("cumsumprod")
def cumsumprod(session: Session, target: Matrix) -> Matrix:
    """The column `z[i] = y[i] + w[i] * z[i - 1]`, for a matrix of the two columns y and w."""
    return session.apply(scans.linear_recurrence, (target,))
