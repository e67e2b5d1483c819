"""plot, hist and imshow."""

from __future__ import annotations

import math

import numpy as np

from dslc.base.errors import ScriptError, ShapeError, plural
from dslc.base.memory import require_memory
from dslc.io.plots.figures import Chart, Figure, Picture, Series, extent, histogram, is_drawable
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.runtime.session import Session
from dslc.values import kinds
from dslc.values.frames import Frame
from dslc.values.kinds import Value
from dslc.values.lists import ListValue
from dslc.values.matrix import Array

builtin = Family(Effects.WORLD)

_MAX_SERIES = 100
_MAX_BINS = 1000
_COPIES = 6  # of the cells, that drawing may hold at once


def _cells(session: Session, value: Value, role: str) -> Array:
    if type(value) is Frame:
        from dslc.library.dml.frame_overloads import frame_to_matrix

        value = frame_to_matrix(session, value)
    matrix = kinds.MATRIX.convert(value, role)
    if not matrix.shape.cells:
        raise ShapeError(f"{role} is {matrix.shape}, so there is nothing to draw")
    require_memory(matrix.shape.cells * 8 * _COPIES, f"drawing a {matrix.shape} matrix")
    return session.peek(matrix).astype(float, copy=False)


def _show(session: Session, figure: Figure, file: str) -> None:
    from dslc.io.plots import images, text

    if file:
        images.save(figure, file)
    elif images.can_display():
        session.output.flush()
        images.display(figure)
    else:
        text.draw(figure, session.output)


def _names(labels: Value, drawn: Value, count: int) -> list[str]:
    if labels is None:
        if type(drawn) is Frame and drawn.shape.cols == count:
            return list(drawn.names)
        return [f"column {number}" for number in range(1, count + 1)] if count > 1 else [""]
    given = labels.entries if type(labels) is ListValue else [labels]
    if len(given) != count:
        hint = 'give one for each column, as in labels=list("train", "test")'
        raise ScriptError(f"plot: {plural(len(given), 'label')} for {count} series", hint)
    return [kinds.STRING.convert(label, "plot: each label") for label in given]


@builtin("plot")
def plot(
    session: Session,
    x: Value,
    y: Value = None,
    title: str = "",
    xlabel: str = "",
    ylabel: str = "",
    labels: Value = None,
    type_: str = "line",
    log: bool = False,
    file: str = "",
) -> None:
    """Draw each column of y against x, or each column of x against its row number. `type` is "line" or "points",
    `labels` is a list with a name for each column, and `log` makes the vertical axis logarithmic. See plots.md."""
    if type_ not in ("line", "points"):
        raise ScriptError(f'plot: type must be "line" or "points", but it is "{type_}"')
    drawn = x if y is None else y
    up = _cells(session, drawn, "plot: x" if y is None else "plot: y")
    across = None if y is None else _cells(session, x, "plot: x")
    if len(up) == 1 and labels is None and type(drawn) is not Frame and (across is None or across.size == up.size):
        up = up.T
    if across is None:
        across = np.arange(1.0, len(up) + 1)[:, None]
    elif across.shape == (1, len(up)):
        across = across.T
    elif across.shape not in (up.shape, (len(up), 1)):
        hint = "x needs one value for each row of y, or the size of y"
        raise ShapeError(f"plot: the sizes do not match: x is {x.shape} and y is {drawn.shape}", hint)
    if up.shape[1] > _MAX_SERIES:
        message = f"plot: {up.shape[1]} columns are too many series: the limit is {_MAX_SERIES}"
        raise ShapeError(message, "t(...) makes each row a series, and imshow draws a whole matrix")

    shown = is_drawable(across) & is_drawable(up) & (up > 0 if log else True)
    across, up = (np.where(shown, each, math.nan) for each in (across, up))
    series = list(map(Series, across.T, up.T, _names(labels, drawn, up.shape[1])))
    _show(session, Chart(series, type_ == "line", log, title, xlabel, ylabel, int((~shown).sum())), file)


@builtin("hist")
def hist(
    session: Session, x: Value, bins: int | None = None, title: str = "", xlabel: str = "", file: str = ""
) -> None:
    """Draw a histogram of all cells. A bin holds its lower edge, and the last its upper edge too. See plots.md."""
    if bins is not None and not 1 <= bins <= _MAX_BINS:
        raise ScriptError(f"hist: bins must be from 1 to {_MAX_BINS}, but it is {bins}")
    _show(session, histogram(_cells(session, x, "hist: x"), bins, title, xlabel), file)


@builtin("imshow")
def imshow(
    session: Session,
    x: Value,
    height: int | None = None,
    width: int | None = None,
    min_: float | None = None,
    max_: float | None = None,
    title: str = "",
    file: str = "",
) -> None:
    """Draw a matrix as a picture, from black at `min` to white at `max`. With `height` and `width`, each row is an
    image of 1 or 3 channels, as the nn layers take them. See plots.md."""
    cells = _cells(session, x, "imshow: x")
    if height is None and width is None:
        images = cells[None, :, :, None]
    elif height is None or width is None or min(height, width) < 1:
        raise ScriptError("imshow: height and width go together, and must be at least 1")
    elif cells.shape[1] in (height * width, 3 * height * width):
        images = cells.reshape(len(cells), -1, height, width).transpose(0, 2, 3, 1)
    else:
        needed = f"{height * width} columns in grey or {3 * height * width} in colour"
        raise ShapeError(f"imshow: an image of {height}x{width} takes {needed}, but x has {cells.shape[1]}")
    least, greatest = extent(cells)
    low, high = least if min_ is None else min_, greatest if max_ is None else max_
    if not 0 < high - low < math.inf:
        raise ScriptError(f"imshow: min must be below max, and both finite, but they are {low:g} and {high:g}")
    _show(session, Picture(images, low, high, title), file)
