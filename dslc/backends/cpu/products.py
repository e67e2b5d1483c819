"""Matrix products, split over the pool's threads."""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import combinations, product

import numpy as np

from dslc.backends.cpu.resources import Resources
from dslc.backends.cpu.threads import pieces
from dslc.ops import einsum, linalg
from dslc.ops.op import CPU, kernel_for
from dslc.values.matrix import Array

_WORK_PER_THREAD = 3_000_000  # multiply-adds; less is done before another thread has woken
_COST_OF_A_READ = 10  # in multiply-adds
_MAX_PARTIAL_SUMS = 16
_WORK_PER_CALL = 10**10  # Ctrl-C has to wait for a call of BLAS
_stacking_of = lru_cache(maxsize=256)(einsum.stacking_of)


@kernel_for(CPU, linalg.matmul)
def matmul(host: Resources, left: Array, right: Array) -> Array:
    (rows, depth), cols = left.shape, right.shape[1]
    result = host.empty((rows, cols))
    worth = (rows * cols * depth + (left.size + right.size) * _COST_OF_A_READ) // _WORK_PER_THREAD
    if worth < 2:
        return np.matmul(left, right, out=result)
    calls = rows * cols * depth // _WORK_PER_CALL
    if depth >= 8 * max(rows, cols) and calls <= _MAX_PARTIAL_SUMS:
        # Each operand is then read once. NumPy still sees that t(X) %*% X is symmetric, and does half the work.
        parts = pieces(depth, max(calls, min(worth, _MAX_PARTIAL_SUMS, depth // max(rows, cols) // 4) // 2 * 2), 8)
        partials = host.empty((len(parts), rows, cols))
        tasks = zip(parts, partials, strict=True)
        host.threads.map(lambda task: np.matmul(left[:, task[0]], right[task[0]], out=task[1]), tasks)
        return partials.sum(axis=0, out=result)
    count = min(worth, host.threads.count)
    if _is_transpose_of(left, right):
        _symmetric_product(host, left, result, max(count, calls // 4))
    elif calls > count:
        _product_in_blocks(host, left, right, result, calls)
    elif rows >= cols:
        host.threads.map(lambda part: np.matmul(left[part], right, out=result[part]), pieces(rows, count, 8))
    else:
        host.threads.map(lambda part: np.matmul(left, right[:, part], out=result[:, part]), pieces(cols, count, 8))
    return result


@kernel_for(CPU, einsum.stacked_product)
def stacked_product(host: Resources, left: Array, right: Array, equation: einsum.Equation) -> Array:
    stack, rows, cols, depth, strides = _stacking_of(equation)
    result = host.empty(equation.result.shape)
    lefts, rights, results = (
        np.ndarray((*stack, *sides), cells.dtype, cells.ravel("K"), 0, [step * cells.itemsize for step in steps])
        for cells, sides, steps in zip(
            (left, right, result), [(rows, depth), (depth, cols), (rows, cols)], strides, strict=True
        )
    )
    work, count = math.prod(stack) * rows * cols * depth, host.threads.count
    tasks = max(min(work // _WORK_PER_THREAD, 4 * count if count > 1 else 1), work // _WORK_PER_CALL)
    longest = stack.index(max(stack))
    parts = [(*[slice(None)] * longest, part) for part in pieces(stack[longest], tasks)]
    host.threads.map(lambda part: np.matmul(lefts[part], rights[part], out=results[part]), parts)
    return result


def _product_in_blocks(host: Resources, left: Array, right: Array, result: Array, count: int) -> None:
    """Square blocks, as each call packs its parts of both operands."""
    rows, cols = result.shape
    down = pieces(rows, min(count, math.ceil(math.sqrt(count * rows / cols))), 8)
    across = pieces(cols, math.ceil(count / len(down)), 8)
    host.threads.map(lambda at: np.matmul(left[at[0]], right[:, at[1]], out=result[at]), product(down, across))


def _is_transpose_of(left: Array, right: Array) -> bool:
    return left.ctypes.data == right.ctypes.data and (left.shape, left.strides) == (right.T.shape, right.T.strides)


def _symmetric_product(host: Resources, left: Array, result: Array, threads: int) -> None:
    """Computes the blocks of one triangle. NumPy does half the work for those on the diagonal, which go last."""
    parts = pieces(len(left), 2 * math.ceil(math.sqrt(threads)) if threads > 1 else 1, 8)

    def block(place: tuple[slice, slice]) -> None:
        rows, cols = place
        np.matmul(left[rows], left[cols].T, out=result[rows, cols])
        if rows != cols:
            result[cols, rows] = result[rows, cols].T

    host.threads.map(block, [*combinations(parts, 2), *zip(parts, parts, strict=True)])
