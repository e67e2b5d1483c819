"""What tests written in DML assert with."""

from __future__ import annotations

from dslc.base.errors import ScriptError
from dslc.base.lazy import np
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.runtime.session import Session
from dslc.values import scalars
from dslc.values.kinds import Value, describe, settle
from dslc.values.lists import ListValue
from dslc.values.matrix import Array, Matrix

builtin = Family(Effects.REPEATABLE)

_DEFAULT_TOLERANCES = {"float64": (1e-7, 1e-9), "float32": (1e-4, 1e-5)}  # relative, absolute
_NUMERIC = (Matrix, float, int, bool)


@builtin("assertClose")
def assert_close(
    session: Session,
    actual: Value,
    expected: Value,
    rtol: float | None = None,
    atol: float | None = None,
    message: str = "assertClose failed",
) -> None:
    """End the run with an error unless abs(actual - expected) <= atol + rtol * abs(expected) in every cell.

    It takes numbers, matrices of one size, a matrix and the number expected in each cell, strings, or lists of these.
    NaN is close to NaN only. rtol and atol are 1e-7 and 1e-9, or with float32 cells 1e-4 and 1e-5.
    """
    usual = _DEFAULT_TOLERANCES[session.config.precision]
    rtol, atol = usual[0] if rtol is None else rtol, usual[1] if atol is None else atol
    if not (rtol >= 0 and atol >= 0):
        raise ScriptError(f"assertClose: rtol and atol must be 0 or more, but they are {rtol:g} and {atol:g}")
    waiting = [("", actual, expected)]
    while waiting:
        path, got, wanted = waiting.pop()
        if type(got) is ListValue and type(wanted) is ListValue and got.length == wanted.length:
            pairs = enumerate(zip(got.entries, wanted.entries, strict=True), 1)
            waiting += reversed([(f"{path}[{at}]", settle(mine), settle(theirs)) for at, (mine, theirs) in pairs])
        elif fault := _difference(session, got, wanted, rtol, atol):
            raise ScriptError(f"{message}: {f'in entry {path}, ' if path else ''}{fault}")


def _difference(session: Session, actual: Value, expected: Value, rtol: float, atol: float) -> str | None:
    for value in (actual, expected):
        if type(value) not in (*_NUMERIC, str, ListValue):
            raise ScriptError(f"assertClose cannot compare {describe(value)}", "as.matrix(...) converts a frame")
    if type(actual) is str and actual == expected:
        return None
    fits = type(expected) is not Matrix or (type(actual) is Matrix and actual.shape == expected.shape)
    if not (fits and type(actual) in _NUMERIC and type(expected) in _NUMERIC):
        return f"got {describe(actual)}, expected {describe(expected)}"

    got, wanted = np.broadcast_arrays(_cells(session, actual), _cells(session, expected))
    wrong = ~np.isclose(got, wanted, rtol, atol, equal_nan=True)
    if not wrong.any():
        return None
    row, col = np.unravel_index(np.argmax(np.where(wrong, np.abs(got - wanted), -1)), wrong.shape)
    mine, theirs = float(got[row, col]), float(wanted[row, col])
    values = f"got {scalars.text(mine)}, expected {scalars.text(theirs)}"
    if np.isfinite(mine - theirs):
        values += f" (off by {abs(mine - theirs):.3g}; {atol + rtol * abs(theirs):.3g} is allowed)"
    if type(actual) is not Matrix:
        return values
    return f"{np.count_nonzero(wrong)} of {wrong.size} cells are off; at the worst, [{row + 1}, {col + 1}], {values}"


def _cells(session: Session, value: Value) -> Array:
    return session.peek(value) if type(value) is Matrix else np.full((1, 1), float(value))
