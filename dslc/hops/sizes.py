"""Sizes that a plan takes at run time.

The planner computes with a `Size` as with an int. A ledger notes each step, and the outcome of each comparison. For
other sizes under which all comparisons come out the same, the planner would have made the same plan.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any


class Ledger:
    def __init__(self, values: Sequence[int]) -> None:
        self.unknowns = [Size(self, number, value) for number, value in enumerate(values)]
        self._steps: dict[tuple[Any, ...], Any] = {}  # a function and its operands, each a constant or a size's number
        self.is_open = True

    def apply(self, function: Callable[..., Any], left: Any, right: Any) -> Any:
        result = function(value_of(left), value_of(right))
        if not self.is_open:
            return result
        key = (function, *((True, each.number) if type(each) is Size else (False, each) for each in (left, right)))
        if key not in self._steps:
            is_outcome = type(result) is bool
            self._steps[key] = result if is_outcome else Size(self, len(self.unknowns) + len(self._steps), result)
        return self._steps[key]

    def values_for(self, unknowns: Sequence[int]) -> list[Any] | None:
        """Of every size, by its number. None if a comparison comes out differently."""
        values = list(unknowns)
        for (function, *operands), outcome in self._steps.items():
            values.append(result := function(*[values[each] if is_size else each for is_size, each in operands]))
            if type(outcome) is bool and result != outcome:
                return None
        return values


def value_of(number: Any) -> Any:
    return number.value if type(number) is Size else number


def _binary(function: Callable[..., Any], flipped: bool = False) -> Any:
    def method(size: Size, other: Any) -> Any:
        if not isinstance(other, Size | int | float):
            return NotImplemented
        return size.ledger.apply(function, other, size) if flipped else size.ledger.apply(function, size, other)

    return method


class Size:
    """It is no int, so that whatever needs one has to ask. That ties the plan to the present value."""

    __slots__ = ("ledger", "number", "value")

    def __init__(self, ledger: Ledger, number: int, value: Any) -> None:
        self.ledger, self.number, self.value = ledger, number, value

    __add__, __radd__ = _binary(operator.add), _binary(operator.add, flipped=True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, flipped=True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, flipped=True)
    __mod__, __rmod__ = _binary(operator.mod), _binary(operator.mod, flipped=True)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv), _binary(operator.floordiv, flipped=True)
    __lt__, __le__, __gt__, __ge__ = map(_binary, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        self.ledger.apply(operator.eq, self, self.value)
        return self.value

    def __float__(self) -> float:
        return float(self.__index__())

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        return repr(self.value)
