"""Random matrices."""

from __future__ import annotations

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.base.thresholds import THRESHOLDS
from dslc.library import sizes
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.choices import chosen
from dslc.library.dml.constructors import checked_shape
from dslc.ops import poisson, random, sampling
from dslc.runtime.session import Session
from dslc.runtime.tape import RAND_SEEDS
from dslc.values import kinds, scalars
from dslc.values.kinds import Value
from dslc.values.matrix import Matrix, Shape, constant_matrix
from dslc.values.sparsity import made_sparse, prefers_sparse

builtin = Family(Effects.SESSION)

# SystemDS's counter-based generators have the same distributions, though not the same numbers.
_DISTRIBUTIONS = {
    name: name.removeprefix("cb_") for name in ("uniform", "normal", "poisson", "cb_uniform", "cb_normal")
}
_SAMPLING_BYTES = 64  # for each number drawn, temporaries included


@builtin("rand", "Rand", sizes=sizes.stated, draws=True)
def rand(
    session: Session,
    rows: int = 1,
    cols: int = 1,
    min: float = 0.0,
    max: float = 1.0,
    sparsity: float = 1.0,
    seed: int = -1,
    pdf: str = "uniform",
    lambda_: float = 1.0,
) -> Matrix:
    """Random cells: "uniform" between min and max, standard "normal", or "poisson" with the mean lambda.

    Each cell is drawn with probability `sparsity`, and is 0 otherwise. A seed other than -1 fixes the result.
    """
    shape, pdf = checked_shape(rows, cols), chosen(_DISTRIBUTIONS, pdf, "rand: pdf")
    if not 0 <= sparsity <= 1:
        raise ScriptError(f"rand: sparsity must be between 0 and 1, but it is {sparsity}")
    sparsity = sparsity if shape.cells else 0.0  # or the generator would walk down rows that hold nothing
    if pdf == "poisson":
        drawn = _poisson(session, shape, lambda_, sparsity, seed)
    else:
        drawn = _drawn(session, shape, pdf, *((min, max) if pdf == "uniform" else (0.0, 1.0)), sparsity, seed)
    return made_sparse(drawn, sparsity)


def _is_middling(session: Session, shape: Shape) -> bool:
    """Too small to be recorded, but large enough that NumPy's sines and cosines take most of a step's time."""
    is_plain = session.takes_shortcuts and not (session.watched or session.offloads)
    return is_plain and THRESHOLDS.max_plain_normal_cells < shape.cells < session.small_cells


def _drawn(session: Session, shape: Shape, pdf: str, low: float, high: float, sparsity: float, seed: int) -> Matrix:
    if sparsity == 0 or (sparsity == 1 and low == high):
        return constant_matrix(shape, low if sparsity else 0.0)
    seed = session.fresh_seed() if (is_fresh := seed == -1) else seed
    if session.outgrows(shape.cells * session.dtype.itemsize):
        from dslc.runtime.partitioned.dispatch import partitioned_rand
        from dslc.runtime.partitioned.nodes import estimated_bytes

        if session.outgrows(estimated_bytes(shape, sparsity, session.dtype.itemsize)):
            return partitioned_rand(session.partitioner, seed, low, high, sparsity, shape, pdf)
    if prefers_sparse(shape, sparsity * shape.cells):
        from dslc.backends.sparse.random import sparse_rand

        return session.matrix(sparse_rand(seed, low, high, sparsity, shape, pdf))
    # Which normal cells are drawn depends on the last bit of a logarithm, and a GPU's may differ.
    is_for_host = pdf == "normal" and sparsity < 1
    previous = session.pin("cpu") if is_for_host else None
    try:
        run = session.evaluate_by_kernel if pdf == "normal" and _is_middling(session, shape) else session.apply
        drawn = run(random.rand, (seed % RAND_SEEDS, low, high, sparsity), (shape, pdf))
    finally:
        if is_for_host:
            session.pin(previous)
    if is_fresh and session.watched and drawn.slot >= 0:
        session.tape.fresh_seeds.append(session.tape.entries[drawn.slot][2])
    return drawn


def _poisson(session: Session, shape: Shape, mean: float, sparsity: float, seed: int) -> Matrix:
    if not 0 < mean < poisson.MAX_MEAN:
        raise ScriptError(f"rand: lambda must be above 0 and below 2^31, but it is {scalars.text(mean)}")
    if sparsity == 0:
        return constant_matrix(shape, 0.0)
    if prefers_sparse(shape, sparsity * shape.cells):
        from dslc.backends.sparse.random import sparse_poisson, sparse_rand

        if seed == -1:
            return session.matrix(sparse_poisson(session.fresh_seed(), mean, sparsity, shape))
        return session.matrix(sparse_rand(seed, 0.0, 1.0, sparsity, shape, poisson.source(mean)))
    if seed == -1:
        return session.apply(poisson.poisson, (session.fresh_seed(), mean, sparsity), (shape,))
    return session.apply(poisson.seeded_poisson, (seed, mean, sparsity), (shape,))


@builtin("sample", any_labels=True, sizes=sizes.sampled)
def sample(session: Session, range: int, size: int, replace: Value = False, seed: int | None = None) -> Matrix:
    """A column of `size` random whole numbers from 1 to `range`, all different unless `replace` is TRUE.

    A seed other than -1 fixes the result. In `sample(range, size, 7)`, the third number is the seed.
    """
    if seed is None and type(scalars.spelled(replace) if type(replace) is str else replace) is not bool:
        replace, seed = False, kinds.INT.convert(replace, "sample: the seed")
    replace, shape = kinds.BOOLEAN.convert(replace, "sample: replace"), checked_shape(size, 1)
    if size == 0:
        return constant_matrix(shape, 0.0)
    if range < 1:
        raise ScriptError(f"sample: the range must be at least 1, but it is {range}")
    if size > range and not replace:
        raise ScriptError(
            f"sample: cannot draw {size} different numbers from 1 to {range}", "pass TRUE to draw with replacement"
        )
    require_memory(size * _SAMPLING_BYTES, f"a sample of {size}")
    if seed is None or seed == -1:
        return session.evaluate(sampling.sample, (session.fresh_seed(),), (range, size, replace))
    like_systemds = replace or range <= sampling.MAX_SEEDED_POPULATION
    op = sampling.seeded_sample if like_systemds else sampling.sample
    return session.evaluate(op, (seed % 2**48,), (range, size, replace))
