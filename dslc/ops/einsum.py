"""Sums of products in Einstein's notation."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from string import ascii_letters
from typing import Any, NamedTuple

from dslc.base.errors import ScriptError, ShapeError, plural
from dslc.base.lazy import np
from dslc.ops.axes import Axis, Form, Group, Move, move_axes, size_of
from dslc.ops.onnx_graph import Graph
from dslc.ops.op import Op, op
from dslc.ops.structure import diagonal_matrix
from dslc.ops.terms import Term
from dslc.values.matrix import Array, Shape

_LETTERS = re.compile(r"([A-Za-z]{0,2}(?:,[A-Za-z]{0,2})*)->([A-Za-z]{0,2})")
_MAX_OPERANDS = 31  # NumPy's limit
INTERMEDIATE_CELLS = 1 << 25  # always allowed. An order that needs larger ones gives way to one slow loop


class Equation(NamedTuple):
    operands: tuple[Form, ...]  # an axis that is twice in one of them stands for its diagonal
    result: Form

    @property
    def axes(self) -> Group:
        return tuple(dict.fromkeys(axis for form in self.operands for axis in form.axes))

    def __str__(self) -> str:
        return f'"{", ".join(map(str, self.operands))} -> {self.result}"'


def is_in_letters(text: str) -> bool:
    """Whether each letter is an axis, as in "ij,jk->ik"."""
    return "(" not in text and not any(len(part.split()) > 1 for part in text.partition("->")[0].split(","))


def equation_of_letters(text: str, shapes: Sequence[Shape], stated: Mapping[str, int]) -> Equation:
    match = _LETTERS.fullmatch(compact := "".join(text.split()))
    if match is None:
        raise ScriptError(
            f'einsum: cannot read "{text}"', 'give each operand and the result up to two letters, as in "ij,jk->ik"'
        )
    operands, result = match[1].split(","), match[2]
    for letter in (*result, *stated):
        if letter not in set(match[1]) or result.count(letter) > 1:
            raise ScriptError(f'einsum: index {letter} must be in an operand, and once in the result, of "{text}"')
    if len(shapes) != len(operands):
        raise ShapeError(f'einsum: "{compact}" takes {plural(len(operands), "operand")}, not {len(shapes)}')
    sizes, forms = dict(stated), []
    for letters, shape in zip(operands, shapes, strict=True):
        axes = tuple(map(Axis, letters, _extents(letters, shape)))
        for letter, size in axes:
            if sizes.setdefault(letter, size) != size:
                raise ShapeError(
                    f'einsum: index {letter} has size {sizes[letter]}, but {size} in the {shape} "{letters}"'
                )
        forms.append(Form((), axes) if len(axes) == 1 and shape.cols != 1 else Form(axes[:1], axes[1:]))
    free = tuple(Axis(letter, sizes[letter]) for letter in result)
    return Equation(tuple(forms), Form(free[:1], free[1:]))


def _extents(letters: str, shape: Shape) -> tuple[int, ...]:
    if len(letters) == 2:
        return shape
    if not (shape.is_vector if letters else shape.cells == 1):
        raise ShapeError(
            f'einsum: "{letters}" stands for a {"vector" if letters else "single cell"}, but it is {shape}'
        )
    return (shape.cells,) * len(letters)


def _result_shape(*shapes_then_equation: Any) -> Shape:
    if len(shapes_then_equation) - 1 > _MAX_OPERANDS:
        raise ScriptError(f"einsum takes at most {_MAX_OPERANDS} operands", "split it into several calls")
    return shapes_then_equation[-1].result.shape


def _multiply_adds(*shapes_then_equation: Any) -> int:
    equation = shapes_then_equation[-1]
    return size_of(equation.axes) if len(equation.operands) == 2 else 0


def _in_letters(equation: Equation) -> str:
    letters = dict(zip(equation.axes, ascii_letters, strict=False))
    *given, wanted = ("".join(letters[axis] for axis in form.axes) for form in (*equation.operands, equation.result))
    return f"{','.join(given)}->{wanted}"


@op(_result_shape, portable=True, multiply_adds=_multiply_adds)
def contract(xp: Array, *operands_then_equation: Any) -> Array:
    *operands, equation = operands_then_equation
    shape = equation.result.shape
    tensors = [
        cells.reshape([axis.size for axis in form.axes])
        for cells, form in zip(operands, equation.operands, strict=True)
    ]
    room = max(INTERMEDIATE_CELLS, shape.cells, *(cells.size for cells in operands))
    search = ("greedy", room) if xp is np else True  # CuPy's own limit is higher still
    result = xp.einsum(_in_letters(equation), *tensors, optimize=search)
    return xp.asarray(result).reshape(shape).copy()  # einsum may give a view


@contract.export
def _(onnx: Graph, *operands_then_equation: Any) -> str:
    *operands, equation = operands_then_equation
    tensors = [
        onnx.reshape(cells, [axis.size for axis in form.axes])
        for cells, form in zip(operands, equation.operands, strict=True)
    ]
    return onnx.reshape(onnx("Einsum", *tensors, equation=_in_letters(equation)), equation.result.shape)


@contract.gradient
def _(g: Term, y: Term, *operands_then_equation: Any) -> list[Term]:
    *operands, equation = operands_then_equation
    parts = []
    for position, form in enumerate(equation.operands):
        others = (*equation.operands[:position], *equation.operands[position + 1 :], equation.result)
        is_diagonal = len(set(form.axes)) < len(form.axes)
        whole = Form(form.rows, ()) if is_diagonal else form
        reached = whole.only(axis for other in others for axis in other.axes)
        part = contract(*operands[:position], *operands[position + 1 :], g, params=[Equation(others, reached)])
        part = part if reached == whole else move_axes(part, params=[Move(reached, whole)])
        parts.append(diagonal_matrix(part) if is_diagonal else part)
    return parts


# What plans make of a contraction: one whose `Stacking` exists.
stacked_product = Op(
    "stacked_product", _result_shape, contract.kernel, portable=True, orders=("CC", "C"), multiply_adds=_multiply_adds
)


class Stacking(NamedTuple):
    """A contraction as a stack of matrix products, on row-major operands as they are."""

    stack: tuple[int, ...]  # the sizes of the axes that all three matrices have
    rows: int
    cols: int
    depth: int
    strides: tuple[tuple[int, ...], ...]  # of the left, the right and the result: along the stack, down, and across


def product_axes(equation: Equation) -> tuple[Group, Group, Group, Group]:
    """Those of the stack, the rows, the columns and the depth. Each axis must be in at least two of the matrices."""
    (left, right), result = (form.axes for form in equation.operands), equation.result.axes
    return (
        tuple(axis for axis in result if axis in left and axis in right),
        tuple(axis for axis in result if axis not in right),
        tuple(axis for axis in result if axis not in left),
        tuple(axis for axis in left if axis not in result),
    )


def stack_strides(form: Form, stack: Group, down: Group, across: Group) -> tuple[int, ...] | None:
    """None if BLAS could not take its matrices where they lie."""
    axes = form.axes
    strides = {axis: size_of(axes[position + 1 :]) for position, axis in enumerate(axes)}
    for group in (down, across):
        if group and axes[axes.index(group[0]) :][: len(group)] != group:
            return None
    if down and across and axes[-1] in stack:
        return None
    return (*(strides[axis] for axis in stack), *(strides[group[-1]] if group else 1 for group in (down, across)))


def stacking_of(equation: Equation) -> Stacking:
    stack, rows, cols, depth = product_axes(equation)
    sides = zip((*equation.operands, equation.result), (rows, depth, rows), (depth, cols, cols), strict=True)
    strides = tuple(stack_strides(form, stack, down, across) or () for form, down, across in sides)
    return Stacking(tuple(axis.size for axis in stack), size_of(rows), size_of(cols), size_of(depth), strides)
