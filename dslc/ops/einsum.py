"""Sums of products in Einstein's notation, over matrices and vectors."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from dslc.base.errors import ScriptError, ShapeError, plural
from dslc.base.lazy import np
from dslc.ops import reorg
from dslc.ops.op import op
from dslc.ops.structure import diagonal_matrix
from dslc.ops.terms import Term
from dslc.values.matrix import Array, Shape

_EQUATION = re.compile(r"([A-Za-z]{0,2}(?:,[A-Za-z]{0,2})*)->([A-Za-z]{0,2})")
_MAX_OPERANDS = 31  # NumPy's limit
_INTERMEDIATE_CELLS = 1 << 25  # always allowed. An order that needs larger ones gives way to one slow loop


class Equation(NamedTuple):
    operands: tuple[str, ...]  # the index letters of each
    result: str

    def __str__(self) -> str:
        return f"{','.join(self.operands)}->{self.result}"


def parse_equation(text: str) -> Equation:
    match = _EQUATION.fullmatch("".join(text.split()))
    if match is None:
        raise ScriptError(
            f'einsum: cannot read "{text}"', 'give each operand and the result up to two letters, as in "ij,jk->ik"'
        )
    equation = Equation(tuple(match[1].split(",")), match[2])
    if len(equation.operands) > _MAX_OPERANDS:
        raise ScriptError(f"einsum takes at most {_MAX_OPERANDS} operands", "split it into several calls")
    for letter in equation.result:
        if letter not in match[1] or equation.result.count(letter) > 1:
            raise ScriptError(f'einsum: index {letter} must be in an operand, and once in the result, of "{text}"')
    return equation


def _extents(letters: str, shape: Shape) -> tuple[int, ...]:
    if len(letters) == 2:
        return shape
    if not (shape.is_vector if letters else shape.cells == 1):
        raise ShapeError(
            f'einsum: "{letters}" stands for a {"vector" if letters else "single cell"}, but it is {shape}'
        )
    return (shape.cells,) * len(letters)


def _result_shape(*shapes_then_equation: Any) -> Shape:
    *shapes, equation = shapes_then_equation
    if len(shapes) != len(equation.operands):
        raise ShapeError(f'einsum: "{equation}" takes {plural(len(equation.operands), "operand")}, not {len(shapes)}')
    sizes: dict[str, int] = {}
    for letters, shape in zip(equation.operands, shapes, strict=True):
        for letter, size in zip(letters, _extents(letters, shape), strict=True):
            if sizes.setdefault(letter, size) != size:
                raise ShapeError(
                    f'einsum: index {letter} has size {sizes[letter]}, but {size} in the {shape} "{letters}"'
                )
    return Shape(*[*(sizes[letter] for letter in equation.result), 1, 1][:2])


@op(_result_shape, portable=True)
def contract(xp: Array, *operands_then_equation: Any) -> Array:
    """One free index gives a column."""
    *operands, equation = operands_then_equation
    shapes = [Shape(*cells.shape) for cells in operands]
    tensors = map(xp.reshape, operands, map(_extents, equation.operands, shapes))
    shape = _result_shape(*shapes, equation)
    room = max(_INTERMEDIATE_CELLS, *(each.cells for each in (shape, *shapes)))
    search = ("greedy", room) if xp is np else True  # CuPy's own limit is higher still
    result = xp.einsum(str(equation), *tensors, optimize=search)
    return xp.asarray(result).reshape(shape).copy()  # einsum may give a view


@contract.gradient
def _(g: Term, y: Term, *operands_then_equation: Any) -> list[Term]:
    *operands, equation = operands_then_equation
    parts = []
    for position, letters in enumerate(equation.operands):
        # Ones stand in for the operand, since an index may occur nowhere else.
        shape, free = operands[position].shape, "".join(dict.fromkeys(letters))
        factors = [*operands[:position], reorg.ones(shape), *operands[position + 1 :], g]
        part = contract(*factors, params=[Equation((*equation.operands, equation.result), free)])
        parts.append(reorg.reshape(part, params=[shape]) if free == letters else diagonal_matrix(part))
    return parts
