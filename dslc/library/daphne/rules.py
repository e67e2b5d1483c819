"""What a builtin of DaphneDSL is: a rule, which the compiler runs on the types of the arguments.

A rule picks the primitives that the run will call, and says what they give:

    @primitive()
    def _reversed(session: Session, table: Frame) -> Frame: ...

    @builtin("reverseFrame")
    def reverse_frame(call: Call, arg: AnyFrame) -> Operand:
        return call.run(_reversed, arg, gives=arg.type)

A rule gives None, an Operand or a tuple of them, and raises ScriptError to refuse the call. Its parameter `num_rows`
is `numRows` to scripts, an optional one defaults to None, and its docstring is the help.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol

from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.source import Place
from dslc.library.builtin import Builtin, Parameter, Signature
from dslc.library.daphne.types import Operand, Type
from dslc.library.dml import find_builtin
from dslc.values.scalars import Scalar
from dslc.values.value_types import BOOL, F64, SI64, STR, ValueType


class Call(Protocol):
    """What the front end offers to a rule."""

    @property
    def name(self) -> str: ...

    @property
    def place(self) -> Place: ...

    @property
    def config(self) -> Config: ...

    @property
    def memory(self) -> dict[Any, Any]:
        """For what rules remember while one script and its imports are compiled, in the order written."""

    def constant(self, value: Scalar, value_type: ValueType | None = None) -> Operand: ...

    def run(self, primitive: Builtin, *arguments: Any, gives: Type) -> Operand:
        """Call a primitive here. An argument that is no Operand must be hashable, and is passed as it is."""

    def run_for_all(self, primitive: Builtin, *arguments: Any, gives: Sequence[Type] = ()) -> tuple[Operand, ...]:
        """As `run`, for a primitive with no result or several."""

    def cast(self, operand: Operand, value_type: ValueType) -> Operand:
        """A scalar or a matrix in another value type."""

    def builtin(self, name: str, *arguments: Operand | None) -> Any:
        """Apply another rule, such as "+" or "sum"."""


def primitive(name: str | None = None, **traits: Any) -> Callable[[Callable[..., Any]], Builtin]:
    """A function for the run, with the conventions of `Builtin`.

    The compiler of hot loops and the data-free walker know a few forms by name, such as "[]". A primitive that is given
    such a name must take the same arguments.
    """
    return lambda function: Builtin(name or function.__name__, function, **traits)


def shared(name: str) -> Builtin:
    """A primitive that DML has too, with the same meaning on doubles."""
    found = find_builtin(name)
    assert found is not None
    return found


# For each annotation: the data types that it takes, whether they must hold numbers, and how an error names them.
_ACCEPTED = {
    "AnyMatrix": (("matrix",), False, "a matrix"),
    **dict.fromkeys(("Numbers", "Floats"), (("matrix",), True, "a matrix of numbers")),
    "AnyFrame": (("frame",), False, "a frame"),
    "Table": (("matrix", "frame"), False, "a matrix or a frame"),
    "AnyList": (("list",), False, "a list"),
    "AnyScalar": (("scalar",), False, "a scalar"),
    "Text": (("scalar",), False, "a string"),
    **dict.fromkeys(("Number", "Whole", "Double", "Flag"), (("scalar",), True, "a number")),
}
_CASTS = {"Whole": SI64, "Double": F64, "Flag": BOOL, "Text": STR}


def accepted(call: Call, operand: Operand, annotation: str, role: str) -> Operand:
    """The operand as a parameter with this annotation gets it. `role` names it in an error."""
    if annotation not in _ACCEPTED:
        return operand
    kinds, numeric, wanted = _ACCEPTED[annotation]
    if annotation in _CASTS and operand.kind == "matrix" and annotation != "Text":
        operand = call.builtin("as.scalar", operand)  # a 1x1 matrix may stand where a cast is implied
    has_wrong_cells = operand.value is STR if numeric else annotation == "Text" and operand.value not in (STR, None)
    if operand.kind not in kinds or has_wrong_cells:
        raise ScriptError(f"{role} must be {wanted}, but it is {operand.type}", _conversion(operand, kinds[0]))
    if annotation in _CASTS:
        return call.cast(operand, _CASTS[annotation])
    if (numeric and operand.value is None) or (annotation == "Floats" and operand.value and operand.value.is_whole):
        return call.cast(operand, F64)
    return operand


def _conversion(operand: Operand, kind: str) -> str | None:
    if kind == "list":
        return "createList(...) makes one"
    return None if operand.kind in (kind, "list") else f"as.{kind}(...) converts it"


class Rule:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.function = function

    @cached_property
    def _declared(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1:]

    @cached_property
    def signature(self) -> Signature:
        """Its parameters. How many results it has is known only once it has been applied."""
        parameters = [Parameter(_spelt(each.name), None, each.default is not each.empty) for each in self._declared]
        has_rest = self._declared and self._declared[-1].kind is inspect.Parameter.VAR_POSITIONAL
        return Signature(tuple(parameters[:-1]), (), parameters[-1]) if has_rest else Signature(tuple(parameters), ())

    def apply(self, call: Call, arguments: Sequence[Operand | None]) -> Any:
        """The arguments are in the order of the parameters."""
        checked = []
        for position, argument in enumerate(arguments):
            declared = self._declared[min(position, len(self._declared) - 1)]
            role = f"{call.name}: {_spelt(declared.name)}"
            checked.append(argument and accepted(call, argument, declared.annotation.removesuffix(" | None"), role))
        return self.function(call, *checked)


def _spelt(name: str) -> str:
    return re.sub(r"_(.?)", lambda match: match[1].upper(), name)
