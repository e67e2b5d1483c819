"""Random matrices."""

from __future__ import annotations

from dslc.base.errors import ScriptError, did_you_mean
from dslc.library.dml import builtin
from dslc.library.dml.constructors import checked_shape
from dslc.ops import random
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix, constant_matrix


@builtin("rand", "Rand")
def rand(
    session: Session,
    rows: int = 1,
    cols: int = 1,
    min: float = 0.0,
    max: float = 1.0,
    sparsity: float = 1.0,
    seed: int = -1,
    pdf: str = "uniform",
) -> Matrix:
    """Random cells: "uniform" between min and max, or standard "normal".

    Each cell is drawn with probability `sparsity`, and is 0 otherwise. A seed other than -1 fixes the result.
    """
    shape, pdf = checked_shape(rows, cols), pdf.lower()
    if pdf not in random.STREAMS:
        raise ScriptError(f'rand: unknown pdf "{pdf}"', did_you_mean(pdf, random.STREAMS))
    if not 0 <= sparsity <= 1:
        raise ScriptError(f"rand: sparsity must be between 0 and 1, but it is {sparsity}")
    low, high = (min, max) if pdf == "uniform" else (0.0, 1.0)
    if sparsity == 0 or (sparsity == 1 and low == high):
        return constant_matrix(shape, low if sparsity else 0.0)
    return session.apply(random.rand, (session.fresh_seed() if seed == -1 else seed, low, high, sparsity), (shape, pdf))
