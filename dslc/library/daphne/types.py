"""The static types of DaphneDSL, and what stands for each of them in a run.

Types are settled before the run and are not stored with the values:

| Type | Value |
| --- | --- |
| f64, f32 | `float` or `Pending` |
| Any integer type | `int` |
| bool, str | `bool`, `str` |
| matrix<f64>, matrix<f32> | `Matrix` |
| A matrix of integers or booleans | `Matrix` while the session's floats hold every cell exactly, else `HostMatrix` |
| matrix<str> | `HostMatrix` |
| A matrix whose value type only the run can tell | `HostMatrix`, or `Matrix` if that type is f64 |
| frame | `Frame` with no missing cells; the dtype of a column tells its value type |
| list | `ListValue` of matrices |

`storage.py` converts between these and NumPy arrays.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from dslc.values.scalars import Scalar
from dslc.values.value_types import BOOL, F64, SI64, SIZE, STR, UI64, ValueType, Wide, promoted

SCALAR_VALUE_TYPES = {bool: BOOL, int: SI64, Wide: UI64, float: F64, str: STR}  # where only the value can tell


class Type(NamedTuple):
    kind: str  # "scalar", "matrix", "frame", "list", or that of one of the two constants below
    value: ValueType | None = None  # None if only the run can tell; arithmetic is then in f64. A frame's, if all alike
    columns: tuple[ValueType | None, ...] | None = None  # of a frame, if known
    labels: tuple[str | None, ...] | None = None

    def __str__(self) -> str:
        if self.value is None:
            return self.kind
        return str(self.value) if self.kind == "scalar" else f"{self.kind}<{self.value}>"


OPAQUE = Type("value of unknown type")  # from an untyped function. It can be cast, printed and passed on
UNCHECKED = Type("unchecked")  # after an error, or for an argument that `dslc check` was not given. It fits anywhere


def scalar(value: ValueType | None) -> Type:
    return Type("scalar", value)


def matrix(value: ValueType | None) -> Type:
    return Type("matrix", value)


def frame(columns: Iterable[ValueType | None] | None = None, labels: Iterable[str | None] | None = None) -> Type:
    if columns is None:
        return Type("frame")
    types = tuple(columns)
    return Type("frame", None, types, (None,) * len(types) if labels is None else tuple(labels))


def interchangeable(one: ValueType, other: ValueType) -> bool:
    """Scripts cannot name the type of a size, so it passes for either 64-bit integer type."""
    return one is other or {one, other} in ({SIZE, SI64}, {SIZE, UI64})


def common(one: Type, other: Type) -> Type | None:
    """The type of a variable that may have either, or None if it must not."""
    if one == other or UNCHECKED in (one, other):
        return one if one == other else UNCHECKED
    if one.kind != other.kind:
        return None
    if one.kind == "frame":
        if one.columns is None or other.columns is None or len(one.columns) != len(other.columns):
            return frame()
        return frame(_agreed(one.columns, other.columns), _agreed(one.labels or (), other.labels or ()))
    if one.value is None or other.value is None:
        return None if one.kind == "list" and F64 not in (one.value, other.value) else Type(one.kind)
    return Type(one.kind, promoted(one.value, other.value)) if interchangeable(one.value, other.value) else None


def _agreed(one: Iterable[Any], other: Iterable[Any]) -> list[Any]:
    return [mine if mine == theirs else None for mine, theirs in zip(one, other, strict=True)]


class Operand(NamedTuple):
    """A value of the script, as the compiler sees it."""

    type: Type
    atom: Any  # where the run finds it; only the front end looks inside
    constant: Scalar | None = None  # its value, if that is known before the run
    is_mask: bool = False  # it holds only 0 and 1
    truth: Any = None  # for the scalar result of a comparison, the atom that holds it as a boolean

    @property
    def kind(self) -> str:
        return self.type.kind

    @property
    def value(self) -> ValueType | None:
        return self.type.value

    @property
    def text(self) -> str | None:
        """Its value, if that is a string that is known before the run."""
        return self.constant if isinstance(self.constant, str) else None


# As annotations of a rule's parameters, these check and convert the arguments. See `rules.py`.
AnyMatrix: TypeAlias = Operand
Numbers: TypeAlias = Operand  # a matrix of any numeric value type
Floats: TypeAlias = Operand  # the same, with integers cast to f64
AnyFrame: TypeAlias = Operand
Table: TypeAlias = Operand  # a matrix or a frame
AnyList: TypeAlias = Operand
AnyScalar: TypeAlias = Operand
Number: TypeAlias = Operand  # a scalar of any numeric value type
Whole: TypeAlias = Operand  # a number, cast to si64
Double: TypeAlias = Operand  # a number, cast to f64
Flag: TypeAlias = Operand  # a number, cast to bool
Text: TypeAlias = Operand
