"""A stack of products on one thread, for kernels that share out their work themselves."""

from __future__ import annotations

import ctypes
import math
import struct
from functools import cache, lru_cache

import numpy as np

from dslc.backends.cpu.native.jobs import SCRATCH, Call, Word, start_of
from dslc.backends.cpu.products.llvm_multiply import multiplying
from dslc.backends.cpu.products.multiplication import ROWS, Multiplication, Ranges
from dslc.backends.cpu.resources import Resources
from dslc.backends.llvm.jit import address_of
from dslc.lops.loops import PerLoop, Product
from dslc.values.matrix import Array


@cache
def _function() -> ctypes._CFunctionType:
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_char_p)(multiplying())


@lru_cache(maxsize=256)
def _prepared(dtype: np.dtype, extents: PerLoop, *strides: PerLoop) -> tuple[Call, int]:
    *stack, rows, cols, depth = extents
    (*outer, a, b), (*middle, c, d), (*inner, e, f) = ([step // dtype.itemsize for step in each] for each in strides)
    left, right, result = (
        tuple(step * (extent > 1) for step, extent in zip(each, extents, strict=True))
        for each in ((*outer, a, 0, b), (*middle, 0, d, c), (*inner, e, f, 0))
    )
    plan = Multiplication(Product(extents, (left, right), (result,)), dtype)
    whole = Ranges(range(rows), range(cols), range(depth), range(math.prod(stack)))
    return plan.call([Word(0), Word(1), Word(2)], [whole], ROWS), plan.scratch


def multiply(host: Resources, left: Array, right: Array, result: Array, adds: bool = False) -> Array:
    """All have the same stack. Each matrix is contiguous along one side, and those of the result along their rows."""
    call, size = _prepared(host.dtype, (*result.shape, left.shape[-1]), left.strides, right.strides, result.strides)
    arrays = dict(enumerate((left, right, result))) | {SCRATCH: host.empty((size // result.itemsize,))}
    values = [address_of(arrays[word.operand]) + word.offset for word in call.words]
    *bounds, _ = call.bounds[0]
    _function()(struct.pack(f"{len(values)}q", *values), start_of(call.table), struct.pack("10q", *bounds, -adds))
    return result
