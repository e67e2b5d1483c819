"""Turns LLVM IR into functions that Python calls, and tells how wide this processor's vectors are."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from dslc.backends.llvm.vectors import CELL_BYTES, cell_of
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.llvm.machine import Machine

LONG_RUN = 128  # cells, beside which those that are left over after the widest vectors cost little
MIN_LANES = 8  # where the registers are narrower, these unroll the loop
_TAKES_WORDS = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_DATA_FIELD = object.__basicsize__  # NumPy's C interface promises that an array's struct starts with its address
_pointer_at = ctypes.c_void_p.from_address
_OPTIMISED: set[Callable[..., str]] = set()
_lock = threading.Lock()  # there is one engine, and its code dies with it


@cache
def _machine() -> Machine:
    from dslc.backends.llvm.machine import Machine

    return Machine()


def vector_bytes() -> int:
    """The widest vector of which the registers hold sixteen."""
    with _lock:
        return _machine().vector_bytes


def vector_registers() -> int:
    """How many of those the registers hold."""
    return 32 if vector_bytes() >= 64 else 16


def vector_lanes(dtype: np.dtype) -> int:
    return vector_bytes() // dtype.itemsize


def loop_lanes(cell: str, is_long: bool) -> int:
    """For a loop over a run of cells."""
    return max(MIN_LANES, vector_bytes() // CELL_BYTES[cell]) if is_long else MIN_LANES


def entry_of(text: str, optimise: bool = False, vectorise: bool = False) -> int:
    """The address of the function that `text` calls @kernel. One that has slots needs `optimise`.

    With `vectorise` too, LLVM runs loops over scalars in vectors where that changes no result.
    """
    with _lock:
        return _machine().entry_of(text, optimise, vectorise)


@cache
def compiled(render: Callable[..., str], *options: Any) -> int:
    return entry_of(render(*options), optimise=render in _OPTIMISED)


def optimised(render: Callable[..., str]) -> Callable[..., str]:
    """Marks a renderer whose function has slots."""
    _OPTIMISED.add(render)
    return render


def address_of(array: Array) -> int:
    """Of its first cell. `array.ctypes.data` takes ten times as long, which counts in a short kernel."""
    return _pointer_at(id(array) + _DATA_FIELD).value or 0


@cache
def kernel(render: Callable[..., str], dtype: np.dtype, *options: Any) -> Callable[..., None]:
    """`render(cell, *options)` as a function of arrays and integers, which become words. A call releases the GIL."""
    function = _TAKES_WORDS(compiled(render, cell_of(dtype.name), *options))

    def call(*arguments: Array | int) -> None:
        words = [address_of(each) if isinstance(each, np.ndarray) else each for each in arguments]
        function(struct.pack(f"{len(words)}q", *words))

    return call
