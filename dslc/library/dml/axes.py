"""Named axes: moving, folding and repeating them, and sums of products over them. See docs/axes.md."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

from dslc.library.builtin import Effects
from dslc.library.dml import Family, axis_sizes
from dslc.library.dml.cellwise import operand
from dslc.library.dml.choices import chosen
from dslc.ops import reduce
from dslc.ops.axes import Form, Move, move_axes
from dslc.ops.einsum import Equation, contract, equation_of_letters, is_in_letters
from dslc.ops.patterns import Pattern, forms_of, read_pattern, shown
from dslc.runtime.session import Session
from dslc.values.kinds import Lazy
from dslc.values.matrix import ONE_CELL, Matrix, Shape, constant_matrix

builtin = Family(Effects.RECORDS)

_REDUCTIONS = {
    "sum": reduce.total,
    "mean": reduce.mean,
    "min": reduce.smallest,
    "max": reduce.largest,
    "prod": reduce.product,
}


def _require_same_axes(pattern: Pattern, may_drop: bool, may_add: bool) -> None:
    before, after = pattern.given_names, pattern.result_names
    if not may_drop and (dropped := [name for name in before if name not in after]):
        raise pattern.error(f"axis {shown(dropped[0])} is missing from the result", "reduce(...) folds an axis away")
    if not may_add and (added := [name for name in after if name not in before]):
        raise pattern.error(f"axis {shown(added[0])} is only in the result", "repeat(...) adds an axis")


@lru_cache(maxsize=1024)
def _forms(name: str, text: str, shapes: tuple[Shape, ...], sizes: tuple[tuple[str, int], ...]) -> Sequence[Form]:
    pattern = read_pattern(name, text)
    if pattern.result is None and name != "einsum":
        raise pattern.error("nothing follows the arrow", 'write "1 1" for a single cell')
    _require_same_axes(pattern, may_drop=name in ("reduce", "einsum"), may_add=name == "repeat")
    return forms_of(pattern, shapes, dict(sizes))


def _move(name: str, target: Matrix, pattern: str, sizes: Mapping[str, int]) -> Move:
    return Move(*_forms(name, pattern, (target.shape,), tuple(sizes.items())))


@builtin("rearrange", sizes=partial(axis_sizes.moved, "rearrange"))
def rearrange(session: Session, target: Matrix, pattern: str, /, **sizes: int) -> Matrix:
    """The same cells with their axes in another order, as in `rearrange(X, "b (t h d) -> (b h t) d", h=8, d=64)`.

    Each side of the pattern names the rows and then the columns. Give the sizes of all axes of a group but one.
    """
    return session.apply(move_axes, (target,), (_move("rearrange", target, pattern, sizes),))


@builtin("repeat", sizes=partial(axis_sizes.moved, "repeat"))
def repeat(session: Session, target: Matrix, pattern: str, /, **sizes: int) -> Matrix:
    """As `rearrange`, with the cells repeated along new axes, as in `repeat(b, "c 1 -> 1 (c p)", p=784)`."""
    return session.apply(move_axes, (target,), (_move("repeat", target, pattern, sizes),))


@builtin("reduce", sizes=partial(axis_sizes.moved, "reduce"))
def reduce_axes(session: Session, target: Matrix, pattern: str, reduction: str, /, **sizes: int) -> Matrix:
    """As `rearrange`, with the "sum", "mean", "min", "max" or "prod" over the axes that the result lacks.

    `reduce(X, "n (c p) -> c 1", "mean", c=3)` gives the mean of each channel.
    """
    op = chosen(_REDUCTIONS, reduction, "reduce: the reduction")
    return session.apply(op, (target,), (reduce.onto(*_move("reduce", target, pattern, sizes)),))


@builtin("einsum", sizes=axis_sizes.contracted)
def einsum(session: Session, equation: str, /, *operands: Lazy, **sizes: int) -> Lazy:
    """A sum of products, such as `einsum("ij,jk->ik", A, B)`. One free letter gives a column, and none a scalar.

    With names and groups as in `rearrange`, it multiplies stacks of matrices:
    `einsum("(b t) d, (b s) d -> (b t) s", Q, K, b=32)`.
    """
    matrices = [
        each if isinstance(each, Matrix) else constant_matrix(ONE_CELL, each) for each in map(operand, operands)
    ]
    shapes = tuple(matrix.shape for matrix in matrices)
    if is_in_letters(equation):
        parsed = equation_of_letters(equation, shapes, sizes)
    else:
        *forms, result = _forms("einsum", equation, shapes, tuple(sizes.items()))
        parsed = Equation(tuple(forms), result)
    product = session.apply(contract, matrices, (parsed,))
    return session.scalar(product) if equation.rstrip().endswith(">") else product
