"""Whole numbers that follow the number of rows, as polynomials in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

# The numbers of rows at which a function is followed. The first three settle a polynomial, and the others test it.
SAMPLES = (1, 2, 3, 64, 2**24 - 1)


@dataclass(frozen=True)
class Size:
    """Never a constant: arithmetic gives an int for one."""

    coefficients: tuple[int, ...]  # the constant first

    def __add__(self, other: Size | int) -> Any:
        return _polynomial([a + b for a, b in zip_longest(self.coefficients, _coefficients(other), fillvalue=0)])

    def __mul__(self, other: Size | int) -> Any:
        terms = enumerate(_coefficients(other))
        return sum(_polynomial([0] * power + [factor * each for each in self.coefficients]) for power, factor in terms)

    def __sub__(self, other: Size | int) -> Any:
        return self + other * -1

    def __rsub__(self, other: int) -> Any:
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__


def _coefficients(size: Size | int) -> tuple[int, ...]:
    return size.coefficients if isinstance(size, Size) else (size,)


def _polynomial(coefficients: list[int]) -> Size | int:
    while len(coefficients) > 1 and not coefficients[-1]:
        coefficients.pop()
    return Size(tuple(coefficients)) if len(coefficients) > 1 else coefficients[0]


def at(size: Any, rows: int) -> Any:
    if not isinstance(size, Size):
        return size
    return sum(factor * rows**power for power, factor in enumerate(size.coefficients))


def fitted(samples: Sequence[int], numbers: Sequence[float]) -> Size | int | None:
    """The polynomial of degree 2 at most, with whole coefficients, that gives these numbers at these samples."""
    if not all(abs(each) < 2**62 and float(each).is_integer() for each in numbers):
        return None
    one, two, three = (int(numbers[samples.index(rows)]) for rows in SAMPLES[:3])
    square = (three - 2 * two + one) // 2
    linear = two - one - 3 * square
    size = _polynomial([one - linear - square, linear, square])
    return size if all(at(size, rows) == number for rows, number in zip(samples, numbers, strict=True)) else None


def keeps_sign(size: Any, offset: float = 0) -> bool:
    """Whether `size - offset` has one sign from 4 rows on, so that the samples show every sign that it takes."""
    if not isinstance(size, Size):
        return True
    _, linear, square = (*size.coefficients, 0)[:3]
    value, slope = at(size, 4) - offset, linear + 8 * square
    return value != value or (value != 0 and all(each * value >= 0 for each in (slope, square) if each))
