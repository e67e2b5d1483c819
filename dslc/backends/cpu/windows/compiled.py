"""Calls the compiled inner loops of convolution and pooling on NumPy arrays."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dslc.backends.cpu import jit
from dslc.backends.cpu.memory import address_of
from dslc.backends.cpu.windows.llvm_direct import render_packing
from dslc.values.matrix import Array

if TYPE_CHECKING:
    from dslc.backends.cpu.host import Host

_TAKES_WORDS = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_ACCUMULATORS = 12  # vector registers; the other four hold the operands


@cache
def kernel(render: Callable[..., str], dtype: np.dtype, *options: Any) -> Callable[..., None]:
    """A function of arrays and integers."""
    compiled = jit.compile_function(render("float" if dtype == np.float32 else "double", *options), _TAKES_WORDS)

    def call(*arguments: Array | int) -> None:
        words = [address_of(each) if isinstance(each, np.ndarray) else each for each in arguments]
        compiled(struct.pack(f"{len(words)}q", *words))

    return call


def vector_lanes(dtype: np.dtype) -> int:
    return jit.vector_bytes() // dtype.itemsize


class RegisterTile(NamedTuple):
    rows: int
    width: int


def register_tile(dtype: np.dtype, rows: int, cols: int) -> RegisterTile | None:
    """The tile of a rows x cols result that the registers should hold, or None if too much of it would be idle."""

    def busy(tile: RegisterTile) -> float:
        return rows / (-(-rows // tile.rows) * tile.rows) * cols / (-(-cols // tile.width) * tile.width)

    lanes = vector_lanes(dtype)
    wide, narrow = RegisterTile(_ACCUMULATORS // 2, 2 * lanes), RegisterTile(_ACCUMULATORS * 2 // 3, lanes)
    # A narrow tile needs more loads for each multiplication.
    best = wide if busy(wide) >= 0.85 * busy(narrow) else narrow
    return best if busy(best) >= 0.7 else None


def pack(host: Host, source: Array, width: int, nesting: tuple[int, int, int]) -> Array:
    """Panels of `width` along the first axis, as panel x the other three axes in the order `nesting` x lane."""
    sizes = [source.shape[axis] for axis in nesting]
    packed = host.empty((-(-len(source) // width), *sizes, width))
    axes = sorted(nesting, key=lambda axis: -abs(source.strides[axis]) if source.shape[axis] > 1 else -(2**62))
    size = source.itemsize
    kernel(render_packing, host.dtype, width, source.strides[0] == size)(
        packed,
        source,
        *(source.shape[axis] for axis in (0, *axes)),
        *(source.strides[axis] // size for axis in (0, *axes)),
        *(packed.strides[1 + nesting.index(axis)] // size for axis in axes),
        packed.strides[0] // size,
    )
    return packed
