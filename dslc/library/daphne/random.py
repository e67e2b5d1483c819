"""Random matrices."""

from __future__ import annotations

import math

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.daphne import builtin, wholes
from dslc.library.daphne.casts import filled
from dslc.library.daphne.rules import Call, primitive
from dslc.library.daphne.storage import Cells, matrix_of, needs_data
from dslc.library.daphne.types import Double, Flag, Number, Operand, Whole, matrix
from dslc.library.dml.constructors import checked_shape
from dslc.ops.mersenne import Twister, scattered, twister_rand
from dslc.runtime.session import Session
from dslc.values.kinds import Value
from dslc.values.sparsity import made_sparse, prefers_sparse
from dslc.values.value_types import BOOL, ValueType


def _seed(session: Session, seed: int) -> int:
    """A fresh one is always drawn from, which tells a walk without data that the cells are not known."""
    return (session.fresh_seed() if seed == -1 else seed) % 2**32


@primitive("rand", effects=Effects.SESSION, sizes=sizes.stated)
def _rand(
    session: Session, rows: int, cols: int, low: Value, high: Value, sparsity: float, seed: int, value_type: ValueType
) -> Cells:
    shape = checked_shape(rows, cols)
    if not (low <= high and math.isfinite(high - low)):
        raise ScriptError(f"rand: min and max must be finite and in order, but they are {low:g} and {high:g}")
    if not 0 <= sparsity <= 1:
        raise ScriptError(f"rand: sparsity must be from 0 to 1, but it is {sparsity:g}")
    count = math.floor(sparsity * shape.cells + 0.5)
    if low == high == 0 or not count or (low == high and count == shape.cells):
        return filled.function(session, low if count else 0, rows, cols, value_type)
    operands, params = (_seed(session, seed), low, high, count), (shape, value_type.dtype)
    if value_type.is_whole and not wholes.fits(session, (low, high), value_type):
        require_memory(8 * shape.cells, f"a {shape} matrix")
        return matrix_of(session, twister_rand.kernel(np, *operands, *params))
    if prefers_sparse(shape, count):
        from scipy.sparse import csr_array

        needs_data(session)
        require_memory(48 * count, f"a {shape} matrix with {count} cells that are not 0")
        positions, values = scattered(*operands, *params)
        return session.matrix(csr_array((values.astype(session.dtype), np.divmod(positions, cols)), shape=shape))
    drawn = made_sparse(session.apply(twister_rand, operands, params), sparsity)
    return wholes.noted(drawn, min(low, 0), max(high, 0))


def _drawn_type(call: Call, operand: Operand) -> ValueType:
    if operand.value is None or operand.value is BOOL:
        raise ScriptError(f"{call.name} draws integers or floats, not booleans")
    return operand.value


@builtin("rand")
def rand(
    call: Call, num_rows: Whole, num_cols: Whole, min_: Number, max_: Number, sparsity: Double, seed: Whole
) -> Operand:
    """Uniform cells in the type of min. The share `sparsity` of them is not 0. A seed of -1 gives new ones."""
    value_type = _drawn_type(call, min_)
    max_ = call.cast(max_, value_type)
    return call.run(_rand, num_rows, num_cols, min_, max_, sparsity, seed, value_type, gives=matrix(value_type))


@primitive("sample", effects=Effects.SESSION, sizes=sizes.sampled)
def _sample(session: Session, limit: Value, size: int, repeats: bool, seed: int, value_type: ValueType) -> Cells:
    if size <= 0 or not 0 < limit < math.inf:
        raise ScriptError(f"sample: range and size must be positive, but they are {limit:g} and {size}")
    if not repeats and size > (limit if value_type.is_whole else 2 ** (np.finfo(value_type.dtype).nmant - 1)):
        raise ScriptError(
            f"sample: cannot draw {size} different {value_type} values below {limit:g}", "draw with replacement"
        )
    needs_data(session)
    require_memory(64 * size, f"a sample of {size}")
    twister = Twister(_seed(session, seed))
    if value_type.is_whole and not repeats:
        cells = twister.generator.choice(min(limit, 2**63 - 1), size, replace=False).astype(value_type.dtype)
        return matrix_of(session, cells.reshape(-1, 1))
    high = limit - 1 if value_type.is_whole else math.nextafter(limit, 0)
    cells = twister.draws(size, 0, high, value_type.dtype, allow_zero=True)
    for _ in range(0 if repeats else 64):
        cells = cells[np.sort(np.unique(cells, return_index=True)[1])]
        if len(cells) == size:
            break
        cells = np.concatenate([cells, twister.draws(size - len(cells), 0, high, value_type.dtype, allow_zero=True)])
    return matrix_of(session, cells.reshape(-1, 1))


@builtin("sample")
def sample(call: Call, range_: Number, size: Whole, with_replacement: Flag, seed: Whole) -> Operand:
    """A column of draws from 0 up to, but without, range, in the type of range."""
    value_type = _drawn_type(call, range_)
    return call.run(_sample, range_, size, with_replacement, seed, value_type, gives=matrix(value_type))
