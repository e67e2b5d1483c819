"""Sets a flag where cells are not what a faster method needs, so that a job that depends on it does the work again."""

from __future__ import annotations

from dslc.backends.cpu.native.tasks import Tasks
from dslc.backends.cpu.native.views import View
from dslc.backends.llvm.function import Function
from dslc.backends.llvm.vectors import Vectors


def flag_unless_below(f: Function, vectors: Vectors, value: str, limit: float, flag: str) -> None:
    """NaN is not."""
    is_below = vectors.emit("<", [value, vectors.constant(limit)])
    with f.when(vectors.any_lane(vectors.emit("==", [vectors.emit("number", [is_below]), vectors.constant(0)]))):
        f.store(int, 1, flag)


def _render_check(cell: str, lanes: int, limit: float) -> str:
    """Takes the cells, the flag, and the number of cells."""
    f = Function(cell)
    (cells, flag), (count,), index = f.arguments(2, "ptr"), f.arguments(1), "0"
    for vectors in (Vectors(f, 2 * lanes), Vectors(f, 1)):
        total = vectors.carried([vectors.constant(0)])
        with f.loop(count, total, start=index, step=vectors.lanes) as index:
            total[0] = vectors.emit("+", [total[0], vectors.emit("fabs", [vectors.load(f.at(cells, index))])])
        flag_unless_below(f, vectors, total[0], limit, flag)
    return f.text()


def require_below(tasks: Tasks, cells: View, limit: float, flag: View) -> None:
    """The absolute values of contiguous cells. Many that are near the limit may set the flag too."""
    tasks.run(_render_check, (tasks.lanes, limit), cells, flag, cells.size)
