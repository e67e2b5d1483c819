"""The static types of DaphneDSL, and what stands for each of them in a run.

Types are settled before the run and are not stored with the values:

| Type | Value |
| --- | --- |
| f64, f32 | `float` or `Pending` |
| Any integer type | `int` |
| bool, str | `bool`, `str` |
| matrix<f64>, matrix<f32> | `Matrix` |
| A matrix of integers or booleans | `Matrix` while the session's floats hold every cell exactly, else `HostMatrix` |
| matrix<str>, or a matrix whose value type only the run can tell | `HostMatrix` |
| frame | `Frame`; the dtype of a column tells its value type |
| list | `ListValue` of matrices |

`storage.py` converts between these and NumPy arrays.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

from dslc.values.scalars import Scalar
from dslc.values.value_types import ValueType


class Type(NamedTuple):
    kind: str  # "scalar", "matrix", "frame", "list", or that of one of the two constants below
    value: ValueType | None = None  # None: only the run can tell. Arithmetic then works in f64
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


class Operand(NamedTuple):
    """A value of the script, as the compiler sees it."""

    type: Type
    atom: Any  # where the run finds it; only the front end looks inside
    constant: Scalar | None = None  # its value, if that is known before the run

    @property
    def kind(self) -> str:
        return self.type.kind

    @property
    def value(self) -> ValueType | None:
        return self.type.value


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
