"""The size rules of the builtins with named axes, for when a size of an operand or of an axis is not known."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from dslc.base.errors import ShapeError
from dslc.library.sizes import as_size, cell_count
from dslc.ops.einsum import equation_of_letters, is_in_letters
from dslc.ops.patterns import read_pattern, shown
from dslc.values.kinds import Lazy
from dslc.values.matrix import ONE_CELL, Matrix
from dslc.values.unknown import Size, Unknown, kind_of, sizes_of

_Group: TypeAlias = tuple[Sequence[str], Size]  # some axes, and the product of their sizes


def moved(function: str, target: Lazy, pattern: Lazy, /, *_: Lazy, **stated: Lazy) -> Unknown:
    return _by_names(function, pattern, [target], stated) if type(pattern) is str else Unknown(Matrix)


def contracted(equation: Lazy, /, *operands: Lazy, **stated: Lazy) -> Unknown:
    if type(equation) is not str:
        return Unknown()
    if is_in_letters(equation):
        result = _by_letters(equation, operands, stated)
    else:
        result = _by_names("einsum", equation, operands, stated)
    return Unknown(float) if equation.rstrip().endswith(">") else result


def _by_names(function: str, text: str, operands: Sequence[Lazy], stated: Mapping[str, Lazy]) -> Unknown:
    pattern = read_pattern(function, text)
    groups: list[_Group] = [((name,), size) for name, size in pattern.numbers]
    for sides, operand in zip(pattern.operands, operands, strict=False):
        groups += zip(sides, (1, 1) if kind_of(operand) is float else sizes_of(operand), strict=True)
    return _result(pattern.role, groups, stated, pattern.result or ((), ()))


def _by_letters(text: str, operands: Sequence[Lazy], stated: Mapping[str, Lazy]) -> Unknown:
    equation = equation_of_letters(text, [ONE_CELL] * len(operands), {})
    groups: list[_Group] = []
    for form, operand in zip(equation.operands, operands, strict=True):
        extents = sizes_of(operand) if len(form.axes) == 2 else [cell_count(operand)]
        groups += [((axis.name,), size) for axis, size in zip(form.axes, extents, strict=False)]
    return _result(f'einsum: in "{text}"', groups, stated, [[axis.name for axis in side] for side in equation.result])


def _result(role: str, groups: list[_Group], stated: Mapping[str, Lazy], sides: Sequence[Sequence[str]]) -> Unknown:
    groups = [*(((name,), as_size(size)) for name, size in stated.items()), *groups]
    sizes, products = _settled(role, [(names, size) for names, size in groups if size is not None])
    rows, cols = (_product(set(side), sizes, products) for side in sides)
    return Unknown(Matrix, rows, cols)


def _settled(role: str, groups: list[tuple[Sequence[str], int]]) -> tuple[dict[str, int], list[tuple[set[str], int]]]:
    """The sizes of single axes, and the products of those that are known only together."""
    sizes: dict[str, int] = {}
    products = []
    while groups:
        names, total = group = min(groups, key=lambda each: sum(name not in sizes for name in each[0]))
        groups.remove(group)
        unknown, known = {*names} - sizes.keys(), math.prod(sizes.get(name, 1) for name in names)
        if (total % known if known else total) if unknown else known != total:
            settled = " x ".join(_stated(name, sizes[name]) for name in names if name in sizes) or 1
            raise ShapeError(f"{role}: a size of {total} {'cannot be split by' if unknown else 'is not'} {settled}")
        if known and len(unknown) == 1:
            sizes[unknown.pop()] = total // known
        elif known and unknown:
            products.append((unknown, total // known))
    return sizes, products


def _stated(name: str, size: int) -> str:
    return f"{name}={size}" if shown(name) == name else str(size)


def _product(names: set[str], sizes: Mapping[str, int], products: Sequence[tuple[set[str], int]]) -> Size:
    total, left = math.prod(sizes.get(name, 1) for name in names), names - sizes.keys()
    for together, product in products:
        if together <= left:
            total, left = total * product, left - together
    return None if left else total
