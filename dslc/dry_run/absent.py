"""Matrices that have a size but no cells."""

from __future__ import annotations

from types import SimpleNamespace
from typing import NoReturn

from dslc.values.matrix import Matrix, Shape, Storage


class NeedsData(Exception):
    """Raised where a real run would look at cells."""


class _AbsentCells:
    flags = SimpleNamespace(c_contiguous=True)

    def __getattr__(self, name: str) -> NoReturn:
        raise NeedsData


class AbsentStorage(Storage):
    """It looks like a copy on the device, so builtins record their work on it and do not try it on the host."""

    __slots__ = ("on_gpu",)

    def __init__(self, on_gpu: bool) -> None:
        super().__init__(device=_AbsentCells())
        self.on_gpu = on_gpu


def absent_matrix(shape: Shape, on_gpu: bool = False) -> Matrix:
    return Matrix(shape, AbsentStorage(on_gpu))


def is_in_flight(matrix: Matrix) -> bool:
    """Whether a real run would have to wait for its cells."""
    storage = matrix.storage
    return storage is None or storage.is_partitioned or (isinstance(storage, AbsentStorage) and storage.on_gpu)


def has_cells(matrix: Matrix) -> bool:
    return not is_in_flight(matrix) and not isinstance(matrix.storage, AbsentStorage)
