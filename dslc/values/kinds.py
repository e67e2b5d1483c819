"""The kinds that a parameter or result may declare, and the conversions into them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from dslc.base.errors import ScriptError
from dslc.values import scalars
from dslc.values.frames import Frame
from dslc.values.lists import ListValue
from dslc.values.matrix import TRACED, Matrix, Pending, untraced

Value: TypeAlias = Any  # a scalar, Matrix, ListValue or Frame
Lazy: TypeAlias = Any  # a Value, or a Pending scalar
Stored: TypeAlias = Any  # a Value, or a Pending scalar that carries a gradient
Dimensions: TypeAlias = tuple[int, ...]  # what `[N, C, H, W]` gives

SCALAR_TYPES = (float, int, bool, str)


def settle(value: Lazy) -> Value:
    return value.value() if type(value) is Pending else value


def stored(value: Lazy) -> Stored:
    return value.value() if type(value) is Pending and value.cell.slot != TRACED else value


def is_double(value: Lazy) -> bool:
    return type(value) is float or (type(value) is Pending and not value.boolean)


def describe(value: Lazy) -> str:
    match value:
        case Matrix():
            return f"a {value.shape} matrix"
        case Frame():
            return f"a {value.shape} frame"
        case ListValue():
            return f"a list of {value.length}"
        case Pending():
            return "a boolean" if value.boolean else "a double"
        case str():
            return f'the string "{value[:60]}"'
        case tuple():
            return "sizes in brackets"
    return f"the scalar {scalars.text(value)}"


class Kind(NamedTuple):
    name: str
    exact: type | None  # values of this type pass as they are
    adapt: Callable[[Any], Any]  # converts any other value, or gives None
    hint: str | None = None
    lazy: bool = False  # whether a pending double passes too
    stores: bool = False  # whether one that carries a gradient does
    lossless: bool = False  # whether a number that it would change stays as it is

    def convert(self, value: Lazy, role: str) -> Lazy:
        """`role` names the place that wants this kind, such as "f: argument X"."""
        if type(value) is self.exact or (self.lazy and type(value) is Pending and not value.boolean):
            return value
        is_traced = type(value) is Pending and value.cell.slot == TRACED
        if is_traced and self.stores:
            return value
        converted = self.adapt(settle(untraced(value) if is_traced and self.exact in (int, bool, str) else value))
        if converted is None:
            raise ScriptError(f"{role} must be {self.name}, but it is {describe(value)}", self._hint_for(value))
        return value if is_traced and self.lossless and type(converted) is float else converted

    @property
    def certain(self) -> type | None:
        """The type of all that it gives."""
        return None if self.lazy or self.lossless else self.exact

    def _hint_for(self, value: Lazy) -> str | None:
        if type(value) is ListValue:
            return value.entry_hint()
        if self.hint is None and type(value) in (Matrix, Frame):
            return "as.scalar(...) takes the value out of a single cell"
        return self.hint


def _from_number(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def adapt(value: Any) -> Any:
        if type(value) is str:
            value = scalars.spelled(value)
        return convert(value) if type(value) in (float, int, bool) else None

    return adapt


def _int_if_whole(number: float) -> int | float:
    return int(number) if abs(number) < 2.0**63 and number == int(number) else number


def _never(value: Any) -> None:
    return None


def _sizes(value: Any) -> Dimensions | None:
    return tuple(INT.convert(size, "each size") for size in value.entries) if type(value) is ListValue else None


INT = Kind(
    "an integer scalar", int, _from_number(lambda value: value if type(value) is int else scalars.cut(float(value)))
)
DOUBLE = Kind("a number scalar", float, _from_number(float))
LAZY_DOUBLE = DOUBLE._replace(lazy=True)
BOOLEAN = Kind("a boolean or number scalar", bool, _from_number(bool))
STRING = Kind("a string", str, lambda value: scalars.text(value) if type(value) in SCALAR_TYPES else None)
SCALAR = Kind("a scalar", None, lambda value: value if type(value) in SCALAR_TYPES else None)
MATRIX = Kind("a matrix", Matrix, _never, "as.matrix(...) makes one of a scalar or a frame")
LIST = Kind("a list", ListValue, _never, "list(...) makes one")
FRAME = Kind("a frame", Frame, _never, "as.frame(...) makes one of a matrix")
DIMENSIONS = Kind("sizes in brackets", tuple, _sizes, "write them as [1, 1]")
VALUE = Kind("a value", None, lambda value: value)
STORED = VALUE._replace(stores=True)

# What a script's signatures may declare.
DECLARED = {
    "int": INT,
    "double": LAZY_DOUBLE,
    "boolean": BOOLEAN,
    "string": STRING,
    "scalar": SCALAR._replace(stores=True),
    "matrix": MATRIX,
    "list": LIST,
    "frame": FRAME,
    "unknown": STORED,
}
# In SystemDS's own scripts, a result may hold more than it declares, and so may a boolean parameter.
LOSSLESS = DECLARED | {
    "int": INT._replace(adapt=_from_number(_int_if_whole), lossless=True),
    "boolean": BOOLEAN._replace(adapt=_from_number(lambda x: bool(x) if x in (0, 1) else x), lossless=True),
}
