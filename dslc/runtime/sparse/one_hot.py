"""A large one-hot table whose positions may be recorded or on the GPU; see runtime/device_tables.py."""

from __future__ import annotations

from typing import Any

import numpy as np

from dslc.backends.sparse import csr
from dslc.backends.sparse.storage import SparseStorage
from dslc.runtime.base_session import BaseSession
from dslc.values.matrix import Matrix, Shape, Storage


class OneHot(SparseStorage):
    """Its sparse array is made when it is asked for. A position outside the choices stands for a line of zeros."""

    __slots__ = ("_is_formed", "axis", "choices", "positions", "session")
    is_one_hot = True

    def __init__(self, session: BaseSession, positions: Matrix, choices: int, axis: int) -> None:
        Storage.__init__(self)
        del self.sparse
        self.is_sparse, self.picks, self._is_formed = True, None, False
        self.session, self.positions, self.choices = session, positions, choices
        self.axis = axis  # 0 if each row has its 1 at its position, and 1 for the transpose of that

    def __getattr__(self, name: str) -> Any:
        if self._is_formed or name not in (*SparseStorage.__slots__, "sparse"):
            return super().__getattr__(name)
        positions = self.session.peek(self.positions).ravel()
        self.session.verify()
        lines = np.flatnonzero((positions >= 1) & (positions <= self.choices))
        ones, shape = np.ones(len(lines), self.session.dtype), Shape(len(positions), self.choices)
        SparseStorage.__init__(self, [csr.from_coordinates(ones, lines, positions[lines] - 1, shape), None], self.axis)
        self._is_formed = True
        return getattr(self, name)
