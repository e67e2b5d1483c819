"""Matrices: the handle that a script holds, and the cells behind it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any  # a NumPy or CuPy array

MAX_SIDE = 2**53  # rows or columns; beyond it, doubles skip whole numbers


class Shape(NamedTuple):
    rows: int
    cols: int

    @property
    def cells(self) -> int:
        return self.rows * self.cols

    @property
    def is_vector(self) -> bool:
        return self.rows == 1 or self.cols == 1

    def __str__(self) -> str:
        return f"{self.rows}x{self.cols}"


ONE_CELL = Shape(1, 1)
TRACED = -2  # the slot of a handle that stands for another while its gradient is being recorded
HUGE_CELLS = 1 << 27  # from here on, memory matters more than the speed of dense kernels


class Storage:
    """The cells of a matrix, in one or more forms that all hold the same values."""

    __slots__ = ("__weakref__", "constant", "device", "from_plan", "host", "is_sparse", "last_use", "owned", "sparse")
    is_partitioned = False  # the cells are, or will be made, on a cluster; see runtime/partitioned
    is_one_hot = False  # it is kept as positions, which may be on the GPU; see runtime/device_tables.py
    picks: Any = None  # the index vector, if each row or each column is zeros and a single 1; see runtime/picks.py

    def __init__(self, host: Array = None, device: Array = None, owned: bool = False) -> None:
        self.host = host
        self.device = device
        self.sparse: Any = None  # a SciPy CSR array
        self.is_sparse = False  # ops on it go to the sparse back end. Unlike reading `sparse`, asking costs nothing
        self.constant: float | None = None  # the value of every cell
        self.owned = owned  # no other matrix shares these cells, so they may be overwritten
        self.from_plan = False
        self.last_use = 0

    @property
    def is_dense(self) -> bool:
        return not (self.is_sparse or self.is_partitioned)


class Matrix:
    """An immutable matrix value. Its storage is None until the work that was recorded for it has run."""

    __slots__ = ("__weakref__", "absent_zeros", "exclusive", "shape", "slot", "storage", "traced")
    traced: Any  # set only if the slot is TRACED; see runtime/gradients

    def __init__(self, shape: Shape, storage: Storage | None, slot: int = -1) -> None:
        self.shape = shape
        self.storage = storage
        self.slot = slot  # its position on the session's tape, -1, or TRACED
        self.exclusive = False  # one variable alone holds this handle, so an indexed write may change it
        self.absent_zeros = False  # it was made sparse, however it is stored; see ops/absence.py


def constant_matrix(shape: Shape, value: float) -> Matrix:
    storage = Storage()
    storage.constant = value
    storage.is_sparse = value == 0 and shape.cells >= HUGE_CELLS
    return Matrix(shape, storage)


def is_on_cluster(value: Any) -> bool:
    return type(value) is Matrix and value.storage is not None and value.storage.is_partitioned


class Pending:
    """A double or a boolean that is the one cell of a matrix which has not been fetched yet."""

    __slots__ = ("boolean", "cell", "fetch")

    def __init__(self, cell: Matrix, boolean: bool, fetch: Callable[[Matrix], Array]) -> None:
        self.cell = cell
        self.boolean = boolean
        self.fetch = fetch

    def value(self) -> float | bool:
        number = self.fetch(self.cell).item()
        return number != 0 if self.boolean else number


def untraced(value: Any) -> Any:
    """The same matrix or scalar, through which no gradient flows."""
    if type(value) is Pending and value.cell.slot == TRACED:
        return Pending(untraced(value.cell), value.boolean, value.fetch)
    while type(value) is Matrix and value.slot == TRACED:
        value = share(value.traced.value)
    return value


def share(value: Any) -> Any:
    """Note that a second holder may now see `value`, so that a write must copy it first."""
    if type(value) is Matrix:
        value.exclusive = False
    return value
