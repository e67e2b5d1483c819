"""map and tokenize."""

from __future__ import annotations

import math
import re

import numpy as np

from dslc.base import resources
from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.library.builtin import Effects, Scope
from dslc.library.dml import Family
from dslc.runtime.session import Session
from dslc.values import columns, scalars
from dslc.values.frames import Frame
from dslc.values.matrix import Matrix

builtin = Family(Effects.SESSION)

# SystemDS's dmv and ema scripts ask map for these, which are not lambdas and work on whole columns.
_DISGUISES = re.compile(r"\s*UtilFunctions\.syntacticalPatternDiscovery\(([^,]*),(.*)\)\s*", re.S)
_SMOOTHER = f"{resources.BUILTINS / '_shared' / 'smoothing.dml'}::smoothed"
_SMOOTHING = re.compile(rf"\s*UtilFunctions\.exponentialMovingAverageImputation\({';'.join(['([^;]*)'] * 6)}\)\s*")


@builtin("map")
def map_(scope: Scope, target: Frame, function: str, margin: int = 0) -> Frame:
    """Apply a Java lambda, such as "x -> x.trim()", to each cell, or with margin 1 or 2 to each row or column.

    Cells go in as text and come out as text. A lambda of two arguments gets each pair of rows of one column.
    """
    from dslc.frames import mapping

    if margin not in (mapping.CELLS, mapping.ROWS, mapping.COLUMNS):
        raise ScriptError(f"map: margin must be 0 for cells, 1 for rows or 2 for columns, but it is {margin}")
    if call := _DISGUISES.fullmatch(function):
        return _without_disguises(target, _number(call[1]), call[2])
    if call := _SMOOTHING.fullmatch(function):
        return _smoothed(scope, target, *call.groups())
    return mapping.mapped(target, function, margin)


def _number(word: str) -> float:
    number = scalars.parse_number(word.strip())
    if number is None:
        raise ScriptError(f'map: the argument "{word}" is not a number')
    return number


def _without_disguises(frame: Frame, threshold: float, replacement: str) -> Frame:
    from dslc.frames.disguises import with_disguises_replaced

    texts = map(columns.texts, frame.columns, frame.schema)
    cells = [with_disguises_replaced(column, threshold, replacement) for column in texts]
    return Frame(cells, ["STRING"] * len(cells), frame.names)


def _smoothed(scope: Scope, frame: Frame, tries: str, mode: str, season: str, *weights: str) -> Frame:
    """A weight that is NaN is searched for at random."""
    session, given, period = scope.session, [_number(weight) for weight in weights], scalars.cut(_number(season))
    needed = {"single": 1, "double": 2, "triple": 2 * period}
    if mode not in needed:
        raise ScriptError(f'unknown smoothing mode "{mode}"', f"use one of {', '.join(needed)}")
    if mode == "triple" and period < 2:
        raise ScriptError(f"triple smoothing needs a season of at least 2 rows, but it is {period}")
    count = max(scalars.cut(_number(tries)), 1) if any(map(math.isnan, given)) else 1
    require_memory(count * 200, f"{count} tries")
    candidates = np.where(np.isnan(given), np.random.default_rng(session.fresh_seed()).random((count, 3)), given)
    series = np.reshape(
        [columns.converted_column(frame, j, "FP64") for j in range(frame.shape.cols)], frame.shape[::-1]
    )
    if frame.shape.rows < needed[mode] or np.isnan(series[:, : needed[mode]]).any():
        raise ScriptError(f"{mode} smoothing needs a number in each of the first {needed[mode]} rows")
    (forecasts,) = scope.call(_SMOOTHER, [session.matrix(series.T), mode, period, session.matrix(candidates)], {})
    assert isinstance(forecasts, Matrix)
    cells = list(session.array(forecasts).T.astype(float, order="C"))
    return Frame(cells, ["FP64"] * len(cells), frame.names)


@builtin("tokenize", skips_unknown=True)
def tokenize(session: Session, target: Frame, spec: str, max_tokens: int) -> Frame:
    """Cut the text in one column into words or n-grams, and list, count or hash at most `max_tokens` for each row."""
    from dslc.frames import tokens

    if max_tokens < 1:
        raise ScriptError(f"tokenize: max_tokens must be at least 1, but it is {max_tokens}")
    return tokens.tokenize(target, spec, max_tokens)
