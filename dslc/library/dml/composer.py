"""Shorthand for builtins that are made of other ops, so that they fuse and run on any device."""

from __future__ import annotations

from dslc.ops import linalg, reduce, reorg
from dslc.ops.op import Op
from dslc.runtime.base_session import Operand
from dslc.runtime.recorder import Recorder
from dslc.values.matrix import Matrix, Shape


class Composer:
    def __init__(self, session: Recorder) -> None:
        self.session = session

    def __call__(self, op: Op, *operands: Operand) -> Matrix:
        return self.session.apply(op, operands)

    def sum(self, cells: Matrix, scope: reduce.Scope = reduce.ALL) -> Matrix:
        return self.session.apply(reduce.total, (cells,), (scope,))

    def matmul(self, left: Matrix, right: Matrix) -> Matrix:
        return self(linalg.matmul, left, right)

    def t(self, cells: Matrix) -> Matrix:
        return self(reorg.transpose, cells)

    def reshape(self, cells: Matrix, rows: int, cols: int) -> Matrix:
        return self.session.apply(reorg.reshape, (cells,), (Shape(rows, cols),))

    def rows(self, cells: Matrix, top: int, count: int) -> Matrix:
        return self.session.apply(reorg.window, (cells, top, 0), (Shape(count, cells.shape.cols),))

    def stacked(self, cells: Matrix, parts: int) -> list[Matrix]:
        """Equally high blocks of rows."""
        height = cells.shape.rows // parts
        return [self.rows(cells, each * height, height) for each in range(parts)]

    def split(self, cells: Matrix, parts: int) -> list[Matrix]:
        """Equally wide blocks of columns."""
        part = Shape(cells.shape.rows, cells.shape.cols // parts)
        return [self.session.apply(reorg.window, (cells, 0, each * part.cols), (part,)) for each in range(parts)]
