"""What a builtin is: a Python function whose signature tells the compiler how scripts may call it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum, auto
from functools import cached_property, wraps
from typing import Any, NamedTuple, Protocol

from dslc.base.errors import ScriptError, plural
from dslc.runtime.session import Session
from dslc.values import kinds
from dslc.values.kinds import Kind, Lazy

UNLABELLED = "\0"  # starts the label that stands for none; see `Signature.keeps_order`

_KINDS: dict[str, Kind | None] = {
    "int": kinds.INT,
    "float": kinds.DOUBLE,
    "bool": kinds.BOOLEAN,
    "str": kinds.STRING,
    "Scalar": kinds.SCALAR,
    "Matrix": kinds.MATRIX,
    "ListValue": kinds.LIST,
    "Frame": kinds.FRAME,
    "Dimensions": kinds.DIMENSIONS,
    "Value": kinds.VALUE,
    "Stored": kinds.STORED,
    "Lazy": None,
}


class Effects(IntEnum):
    """What a builtin may do beside giving its results or failing. Each level allows all that those before it do."""

    PURE = auto()  # it only asks a `Recorder` for ops, so a compiled loop may run it on symbols
    RECORDS = auto()  # it needs a real session, but only to record ops, which a call memo may repeat in its place
    REPEATABLE = auto()  # it may read cells and print, so --verify may run it twice if it drops the output
    SESSION = auto()  # it may draw seeds, read the clock or call the script's functions, as a parfor's worker can
    WORLD = auto()  # it may do anything, such as write a file


class Parameter(NamedTuple):
    name: str
    kind: Kind | None  # None takes anything as it is
    optional: bool = False
    default: Any = None


class Signature(NamedTuple):
    parameters: tuple[Parameter, ...]
    results: tuple[type | None, ...]  # the type of each, where it is always the same
    rest: Parameter | None = None  # takes further positional arguments
    named_rest: Parameter | None = None  # takes further named arguments
    any_labels: bool = False  # an argument whose label names no parameter counts by its position
    keeps_order: bool = False  # positional arguments that follow a named one go to `named_rest` too, as UNLABELLED
    skips_unknown: bool = False  # an argument whose label names no parameter is left out, with a warning


class Inline(NamedTuple):
    """A Python expression that stands for a builtin when the types of its arguments are known."""

    template: str
    result: type


class Scope(Protocol):
    """What a builtin that calls script functions takes in place of the session."""

    @property
    def session(self) -> Session: ...

    def call(self, name: str, arguments: Sequence[Lazy], named: Mapping[str, Lazy]) -> tuple[Lazy, ...]: ...

    def export(self, name: str, file: str, arguments: Sequence[Lazy], named: Mapping[str, Lazy]) -> None:
        """Write the call as an ONNX model."""

    def result_names(self, name: str) -> list[str] | None: ...

    def signature(self, name: str) -> Signature: ...

    def full_name(self, name: str) -> str:
        """A name for the same function that any other file can call it by."""

    def argument_text(self, name: str) -> str | None:
        """An argument of the script as it was typed, if it was given."""

    def running(self) -> tuple[str, Signature] | None:
        """The name and the signature of what the current statement calls."""

    def loop_variables(self) -> list[Lazy]:
        """The values of the variables that a loop assigns, in all calls under way."""


class Builtin:
    """The function takes a Session or a Scope, then the script's arguments, converted as their annotations say.

    A parameter `lambda_` is `lambda` to scripts, and `empty__return` is `empty.return`. The return annotation gives the
    number of results: None, one type, a tuple of types, or `tuple[Lazy, ...]` for a number that only the run shows.
    The docstring is the help. Each trait's default is the reading that is safe for any builtin.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        *,
        effects: Effects = Effects.WORLD,
        sizes: Callable[..., Any] | None = None,
        inline: Mapping[tuple[type | None, ...], Inline] | None = None,
        total: bool = False,
        any_labels: bool = False,
        keeps_order: bool = False,
        skips_unknown: bool = False,
        joins_along: int | None = None,
        joins_text: bool = False,
        measures: tuple[int, ...] = (),
        sized_by_doubles: bool = False,
        unwraps: bool = False,
        stores: bool = False,
        walks_list: bool = False,
        differentiates: bool = False,
        draws: bool = False,
        passes_on_from: int | None = None,
        casts_to: type | None = None,
        takes_cell: bool = False,
        giving_cell: Callable[..., Any] | None = None,
        bit_operator: str | None = None,
        reads_files: bool = False,
    ) -> None:
        self.name = name
        self.function = function
        self.effects = effects
        self.sizes = sizes  # what can be said of its results where it cannot be run; see sizes.py
        self.inline = inline or {}
        self.total = total  # on doubles it cannot fail and has no effect
        self.any_labels = any_labels
        self.keeps_order = keeps_order
        self.skips_unknown = skips_unknown
        self.joins_along = joins_along  # the axis along which it adds matrices to its first, which may grow in place
        self.joins_text = joins_text  # given a string, it gives the text of its two arguments as one
        self.measures = measures  # it reads no cell, and gives the product of its argument's sizes along these axes
        self.sized_by_doubles = sized_by_doubles  # the size of its result depends on its parameters of that kind
        self.unwraps = unwraps  # given a list of one, it works on the entry
        self.stores = stores  # where it gives a list, it puts values into it without looking at them
        self.walks_list = walks_list  # given a list, it takes, adds or replaces entries, as a loop over layers does
        self.differentiates = differentiates  # it has no effects but those of the function that it calls
        self.draws = draws  # its only effect is to draw a seed, which a call memo can do too
        self.passes_on_from = passes_on_from  # it calls its first argument with those from this position on
        self.casts_to = casts_to  # it converts a number, a single cell or a list of one to this type of scalar
        self.takes_cell = takes_cell  # it gives the same for a 1x1 matrix and for the double in it
        self.giving_cell = giving_cell  # a quicker function for such a reader, which may give that double
        self.bit_operator = bit_operator  # the Python operator that it applies to two ints
        self.reads_files = reads_files  # `check` does not call it, as the files may be others when the script runs

    def taking(self, count: int) -> Builtin:
        """The builtin as a call sees it that takes this many results."""
        if self.function.__annotations__["return"] != "tuple[Lazy, ...]":
            return self

        @wraps(self.function)
        def function(*arguments: Lazy, **named: Lazy) -> Lazy:
            results = self.function(*arguments, **named)
            if len(results) < count:
                raise ScriptError(f"{self.name} gives {plural(len(results), 'result')} here, but {count} are taken")
            return results[:count] if count > 1 else results[0]

        fitted = Builtin(self.name, function, effects=self.effects, differentiates=self.differentiates)
        fitted.passes_on_from = self.passes_on_from
        fitted.signature = self.signature._replace(results=(None,) * max(count, 1))
        return fitted

    @property
    def ends_run(self) -> bool:
        return self.function.__annotations__["return"] == "NoReturn"

    @cached_property
    def wants_scope(self) -> bool:
        return next(iter(self.function.__annotations__.values())) == "Scope"

    @cached_property
    def signature(self) -> Signature:
        declared = inspect.signature(self.function)
        fixed, further = [], {}
        for each in list(declared.parameters.values())[1:]:
            name = each.name.rstrip("_").replace("__", ".")
            optional = each.default is not each.empty
            kind = _KINDS.get(each.annotation.removesuffix(" | None"), kinds.VALUE)
            parameter = Parameter(name, kind, optional, each.default if optional else None)
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                further[each.kind] = parameter
            else:
                fixed.append(parameter)
        rest, named_rest = further.get(inspect.Parameter.VAR_POSITIONAL), further.get(inspect.Parameter.VAR_KEYWORD)
        results = _result_types(declared.return_annotation)
        return Signature(tuple(fixed), results, rest, named_rest, self.any_labels, self.keeps_order, self.skips_unknown)


def _result_types(annotation: str) -> tuple[type | None, ...]:
    if annotation in ("None", "NoReturn"):
        return ()
    names = annotation[len("tuple[") : -1].split(", ") if annotation.startswith("tuple[") else [annotation]
    return tuple(range if name == "range" else kind.exact if (kind := _KINDS.get(name)) else None for name in names)
