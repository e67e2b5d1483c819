"""Named axes: moving, folding and repeating them, and sums of products over them. See docs/axes.md."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial

from dslc.base.errors import ScriptError
from dslc.library.builtin import Effects
from dslc.library.dml import Family, axis_sizes
from dslc.library.dml.cellwise import operand
from dslc.library.dml.choices import chosen
from dslc.ops import reduce
from dslc.ops.axes import Form, Move, move_axes
from dslc.ops.einsum import Equation, contract, equation_of_letters, is_in_letters
from dslc.ops.patterns import Pattern, forms_of, is_number, read_pattern, role_of, shown
from dslc.runtime.recorder import Recorder
from dslc.values.kinds import Lazy, Value, describe
from dslc.values.matrix import ONE_CELL, Matrix, Shape, constant_matrix

builtin = Family(Effects.PURE)

_REDUCTIONS = {
    "sum": reduce.total,
    "mean": reduce.mean,
    "min": reduce.smallest,
    "max": reduce.largest,
    "prod": reduce.product,
}


def _require_same_axes(pattern: Pattern, may_drop: bool, may_add: bool) -> None:
    before, after = pattern.given_names, pattern.result_names
    # Equal numbers in two matrices look like one axis, but would be two.
    numbers = Counter(
        number
        for names in (*(rows + cols for rows, cols in pattern.operands), after)
        for number in {shown(name) for name in names if is_number(name)}
    )
    if shared := [number for number, count in numbers.items() if count > 1]:
        hint = f"write a name such as k, and give k={shared[0]}"
        raise pattern.error(f"axis {shared[0]} is in two matrices, so it needs a name", hint)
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


def _whole_sizes(name: str, text: str, sizes: Mapping[str, Value]) -> tuple[tuple[str, int], ...]:
    """A size such as `12 / 5` is refused: cut to 2, it might fit, and give other axes than were meant."""
    whole = []
    for axis, size in sizes.items():
        if not (type(size) is int or (type(size) is float and size.is_integer())) or size < 0:
            problem = f"the size of axis {axis} must be a whole number of at least 0, but it is {describe(size)}"
            raise ScriptError(f"{role_of(name, text)}: {problem}")
        whole.append((axis, int(size)))
    return tuple(whole)


def _move(name: str, target: Matrix, pattern: str, sizes: Mapping[str, Value]) -> Move:
    return Move(*_forms(name, pattern, (target.shape,), _whole_sizes(name, pattern, sizes)))


@builtin("rearrange", sizes=partial(axis_sizes.moved, "rearrange"))
def rearrange(session: Recorder, target: Matrix, pattern: str, /, **sizes: Value) -> Matrix:
    """The same cells with their axes in another order, as in `rearrange(X, "b (t h d) -> (b h t) d", h=8, d=64)`.

    Each side of the pattern names the rows and then the columns. Give the sizes of all axes of a group but one.
    """
    return session.apply(move_axes, (target,), (_move("rearrange", target, pattern, sizes),))


@builtin("repeat", sizes=partial(axis_sizes.moved, "repeat"))
def repeat(session: Recorder, target: Matrix, pattern: str, /, **sizes: Value) -> Matrix:
    """As `rearrange`, with the cells repeated along new axes, as in `repeat(b, "c 1 -> 1 (c p)", p=784)`."""
    return session.apply(move_axes, (target,), (_move("repeat", target, pattern, sizes),))


@builtin("reduce", sizes=partial(axis_sizes.moved, "reduce"))
def reduce_axes(session: Recorder, target: Matrix, pattern: str, reduction: str, /, **sizes: Value) -> Matrix:
    """As `rearrange`, with the "sum", "mean", "min", "max" or "prod" over the axes that the result lacks.

    `reduce(X, "n (c p) -> c 1", "mean", c=3)` gives the mean of each channel.
    """
    op = chosen(_REDUCTIONS, reduction, "reduce: the reduction")
    return session.apply(op, (target,), (reduce.onto(*_move("reduce", target, pattern, sizes)),))


@builtin("einsum", sizes=axis_sizes.contracted)
def einsum(session: Recorder, equation: str, /, *operands: Lazy, **sizes: Value) -> Lazy:
    """A sum of products, such as `einsum("ij,jk->ik", A, B)`. One free letter gives a column, and none a scalar.

    With names and groups as in `rearrange`, it multiplies stacks of matrices:
    `einsum("(b t) d, (b s) d -> (b t) s", Q, K, b=32)`.
    """
    matrices = [
        each if isinstance(each, Matrix) else constant_matrix(ONE_CELL, each) for each in map(operand, operands)
    ]
    shapes = tuple(matrix.shape for matrix in matrices)
    stated = _whole_sizes("einsum", equation, sizes)
    if is_in_letters(equation):
        parsed = equation_of_letters(equation, shapes, dict(stated))
    else:
        *forms, result = _forms("einsum", equation, shapes, stated)
        parsed = Equation(tuple(forms), result)
    product = session.apply(contract, matrices, (parsed,))
    return session.scalar(product) if equation.rstrip().endswith(">") else product
