"""Adds up the gradients that reach each traced value."""

from __future__ import annotations

from dataclasses import dataclass, field

from dslc.ops import cell, reorg
from dslc.runtime.blocks import read_block, write_block
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix, Shape, constant_matrix

_MAX_BLOCKS = 1024


@dataclass
class _Blocks:
    """Gradients of parts of a matrix, by their first row, first column and shape."""

    whole: Shape
    cells: int = 0
    parts: dict[tuple[int, int, Shape], Matrix] = field(default_factory=dict)

    def strips(self, axis: int) -> list[Matrix] | None:
        """In order, if they lie side by side along this axis and fill the matrix."""
        places, end = sorted(self.parts, key=lambda place: place[axis]), 0
        for *corner, shape in places:
            if corner[axis] != end or shape[1 - axis] != self.whole[1 - axis]:
                return None
            end += shape[axis]
        return [self.parts[place] for place in places] if end == self.whole[axis] else None


class Totals:
    """A loop that reads a matrix part by part costs one pass over it, and not one for each part."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._sums: dict[int, Matrix] = {}
        self._blocks: dict[int, _Blocks] = {}

    def __contains__(self, number: int) -> bool:
        return number in self._sums or number in self._blocks

    def _plus(self, total: Matrix | None, part: Matrix) -> Matrix:
        return part if total is None else self._session.apply(cell.add, (total, part))

    def add(self, number: int, part: Matrix) -> None:
        self._sums[number] = self._plus(self._sums.get(number), part)

    def add_block(self, number: int, whole: Shape, block: Matrix, top: int, left: int) -> None:
        blocks, place = self._blocks.setdefault(number, _Blocks(whole)), (top, left, block.shape)
        blocks.cells += 0 if place in blocks.parts else block.shape.cells
        blocks.parts[place] = self._plus(blocks.parts.get(place), block)
        if blocks.cells > whole.cells or len(blocks.parts) > _MAX_BLOCKS:
            self.get(number)

    def get(self, number: int) -> Matrix | None:
        if (blocks := self._blocks.pop(number, None)) is None:
            return self._sums.get(number)
        session = self._session
        for axis, join in enumerate((reorg.join_rows, reorg.join_columns)):
            if strips := blocks.strips(axis):
                self.add(number, session.apply(join, strips) if len(strips) > 1 else strips[0])
                return self._sums[number]
        total = self._sums.pop(number, None)
        for (top, left, shape), block in blocks.parts.items():
            block = self._plus(total and read_block(session, total, top, left, shape), block)
            total = write_block(session, total or constant_matrix(blocks.whole, 0.0), block, top, left)
        assert total is not None
        self._sums[number] = total
        return total

    def pop(self, number: int) -> Matrix | None:
        self.get(number)
        return self._sums.pop(number, None)
