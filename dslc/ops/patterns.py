"""Reads patterns of named axes, such as "b (t h d) -> (b h t) d", and finds the sizes of the axes."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from dslc.base.errors import ScriptError, ShapeError, did_you_mean, plural
from dslc.ops.axes import Axis, Form
from dslc.values.matrix import MAX_SIDE, Shape

MAX_AXES = 24
_TOKEN = re.compile(r"\w+|->|\.\.\.|\S")
_NUMBER = re.compile(r"[0-9]{1,18}")
_OPERANDS_PART = re.compile(r",(?![^()]*\))")  # a comma outside a group
_SIDES = ("row", "column")

Names: TypeAlias = tuple[tuple[str, ...], tuple[str, ...]]  # of the rows' axes and the columns'


class Pattern(NamedTuple):
    role: str  # how errors start
    operands: tuple[Names, ...]
    result: Names | None  # None if nothing follows the arrow
    numbers: tuple[tuple[str, int], ...]  # a name and the size of each axis that is written as a number

    def error(self, problem: str, hint: str | None = None) -> ScriptError:
        return ScriptError(f"{self.role}: {problem}", hint)

    @property
    def given_names(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.operands for name in names[0] + names[1]))

    @property
    def result_names(self) -> tuple[str, ...]:
        return self.result[0] + self.result[1] if self.result else ()


def is_number(name: str) -> bool:
    return "#" in name


def shown(name: str) -> str:
    return name.partition("#")[0]


def role_of(function: str, text: str) -> str:
    return f'{function}: in "{text[:200]}"'


@lru_cache(maxsize=512)
def read_pattern(function: str, text: str) -> Pattern:
    pattern = Pattern(role_of(function, text), (), None, ())
    before, arrow, after = text.partition("->")
    if not arrow:
        raise pattern.error("there is no ->", 'write the operand, then the result, as in "b (t d) -> (b t) d"')
    numbers: list[tuple[str, int]] = []
    operands = tuple(_read_matrix(pattern, part, numbers) for part in _OPERANDS_PART.split(before))
    result = _read_matrix(pattern, after, numbers) if after.strip() else None
    pattern = Pattern(pattern.role, operands, result, tuple(numbers))
    if len({*pattern.given_names, *pattern.result_names}) > MAX_AXES:
        raise pattern.error(f"there are more than {MAX_AXES} axes")
    return pattern


def _read_matrix(pattern: Pattern, text: str, numbers: list[tuple[str, int]]) -> Names:
    items: list[list[str]] = []
    is_open = False
    for token in _TOKEN.findall(text):
        if token in "()":
            if is_open == (token == "("):
                raise pattern.error("the parentheses do not pair up", "a group cannot hold another group")
            is_open = not is_open
            items += [[]] * is_open
            continue
        if _NUMBER.fullmatch(token):
            size, token = int(token), f"{int(token)}#{len(numbers)}"  # no two of these are the same axis
            numbers += [(token, size)] * (size != 1)
        elif not token.isidentifier():
            hint = 'name each axis, with blanks between those of a group, as in "n (c h w)"'
            raise pattern.error(f'"{token[:60]}" is no name of an axis', hint)
        items += [[]] * (not is_open)
        items[-1] += [token] * (shown(token) != "1")
    if is_open:
        raise pattern.error("the parentheses do not pair up")
    if len(items) != 2:
        hint = "put several axes in parentheses, and write 1 for a single row or column"
        raise pattern.error(
            f'"{text.strip()}" has {plural(len(items), "item")}, but a matrix has rows and columns', hint
        )
    names = items[0] + items[1]
    if len(set(names)) < len(names):
        raise pattern.error(
            f'axis {next(name for name in names if names.count(name) > 1)} is twice in "{text.strip()}"'
        )
    return tuple(items[0]), tuple(items[1])


def forms_of(pattern: Pattern, shapes: Sequence[Shape], stated: Mapping[str, int]) -> list[Form]:
    """Of the operands, and then of the result."""
    if len(shapes) != len(pattern.operands):
        raise pattern.error(f"there {_count(len(pattern.operands), 'operand')}, but the call has {len(shapes)}")
    known = [*pattern.given_names, *pattern.result_names]
    for name in stated:
        if name not in known:
            raise pattern.error(f"there is no axis {name}", did_you_mean(name, known))
    sizes = {**stated, **dict(pattern.numbers)}
    sides = [
        (names[side], shape, side) for names, shape in zip(pattern.operands, shapes, strict=True) for side in (0, 1)
    ]
    while sides:
        # One side's sizes may settle another's.
        side = min(sides, key=lambda each: sum(name not in sizes for name in each[0]))
        _settle(pattern, sizes, *side)
        sides.remove(side)
    for name in pattern.result_names:
        if name not in sizes:
            raise pattern.error(f"the size of the new axis {name} is not known", f"give it as {name}=...")
    matrices = [*pattern.operands, pattern.result or ((), ())]
    forms = [Form(*(tuple(Axis(name, sizes[name]) for name in side) for side in names)) for names in matrices]
    if max(forms[-1].shape) > MAX_SIDE:
        raise ShapeError(
            f"{pattern.role}: the result would be {forms[-1].shape}, but the limit is 2^53 rows or columns"
        )
    return forms


def _count(count: int, noun: str) -> str:
    return f"{'is' if count == 1 else 'are'} {plural(count, noun)}"


def _settle(pattern: Pattern, sizes: dict[str, int], names: Sequence[str], shape: Shape, side: int) -> None:
    total, unknown = shape[side], [name for name in names if name not in sizes]
    product = math.prod(sizes[name] for name in names if name in sizes)
    lines = f"the {plural(total, _SIDES[side])} of the {shape} matrix"
    settled = " x ".join(shown(name) if is_number(name) else f"{name}={sizes[name]}" for name in names if name in sizes)
    if len(unknown) > 1 or (unknown and not product and not total):
        raise ShapeError(
            f"{pattern.role}: {lines} do not settle the size of {' and '.join(unknown)}",
            f"give all sizes of a group but one, as in {unknown[0]}=...",
        )
    if not unknown and product != total:
        raise ShapeError(f"{pattern.role}: {lines} do not match {settled or 1}")
    if unknown:
        if not product or total % product:
            raise ShapeError(f"{pattern.role}: {lines} cannot be split by {settled}, to give axis {unknown[0]}")
        sizes[unknown[0]] = total // product
