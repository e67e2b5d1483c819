"""Calls of DML's functions and builtins."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from dslc.base.errors import ScriptError, did_you_mean
from dslc.frontend.daphne.builder import Builder
from dslc.frontend.daphne.scopes import File
from dslc.ir.units import Callee, Routine, Unit, bind
from dslc.library.builtin import Effects, Parameter
from dslc.library.daphne import casts
from dslc.library.daphne.rules import primitive, shared
from dslc.library.daphne.types import OPAQUE, Operand, Type, frame, matrix, scalar
from dslc.runtime.recorder import Recorder
from dslc.runtime.session import Session
from dslc.values import kinds
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix
from dslc.values.value_types import BOOL, F64, SI64, STR

BUILTINS_PREFIX = "dml"
_MAIN_PREFIXES = ("", "m_", "s_", "f_")  # of the functions in SystemDS's builtins/NAME.dml
_CASTS: dict[type | None, str] = {int: "as.integer", bool: "as.logical"}  # DML may give more than it declares
_TYPES: dict[type | None, Type] = {
    int: scalar(SI64),
    float: scalar(F64),
    bool: scalar(BOOL),
    str: scalar(STR),
    Matrix: matrix(F64),
    Frame: frame(),
    ListValue: Type("list"),
}


def dml_callee(file: File, name: str) -> Callee | None:
    """What `prefix.name` stands for, if the prefix is that of a DML file or of DML's builtins."""
    prefix, _, bare = name.rpartition(".")
    if prefix in file.dml_modules:
        return _function_in(file.dml_modules[prefix], prefix, bare)
    if not name.startswith(f"{BUILTINS_PREFIX}."):
        return None
    bare, loader = name.partition(".")[2], file.compilation.dml
    if (callee := loader.builtin(bare)) is None:
        raise ScriptError(f"DML has no builtin {bare}", did_you_mean(bare, loader.builtin_names()))
    return callee


def _function_in(module: Unit, prefix: str, name: str) -> Routine:
    for each in _MAIN_PREFIXES:
        if each + name in module.routines:
            return module.routines[each + name]
    hint = did_you_mean(name, module.routines) or f"it has {', '.join(module.routines) or 'none'}"
    raise ScriptError(f"{prefix} ({module.source.name}) has no function {name}", hint)


@primitive()
def _sizes(session: Session, column: Matrix) -> Lazy:
    return tuple(int(each) for each in session.peek(column).ravel())


@primitive(effects=Effects.PURE)
def _floats(session: Recorder, entries: ListValue) -> ListValue:
    return ListValue([casts.to_floats.function(session, each) for each in entries.entries], entries.names)


def _passed(builder: Builder, operand: Operand, parameter: Parameter | None) -> Operand:
    """DML has matrices of doubles only."""
    if operand.kind == "matrix" and operand.value is STR:
        return builder.builtin("as.frame", operand)
    if operand.kind == "matrix":
        operand = builder.cast(operand, F64)
        takes_sizes = parameter is not None and parameter.kind is kinds.DIMENSIONS
        return builder.run(_sizes, operand, gives=OPAQUE) if takes_sizes else operand
    if operand.kind == "list" and operand.value and not operand.value.is_float:
        return builder.run(_floats, operand, gives=operand.type)
    return builder.cast(operand, SI64) if operand.value and operand.value.highest > SI64.highest else operand


def _result_types(callee: Callee, count: int | None) -> list[Type]:
    if isinstance(callee, Routine):
        return [_TYPES.get(kinds.DECLARED[each.kind].exact, OPAQUE) for each in callee.function.results[:count]]
    return [_TYPES.get(each, OPAQUE) for each in callee.taking(count or 0).signature.results[:count]]


def call_dml(
    builder: Builder, callee: Callee, arguments: Sequence[Operand], labels: Sequence[str | None], count: int | None
) -> Sequence[Operand]:
    """As in DML, defaults apply, and the last results may be left out."""
    positions = bind(callee, builder.name, labels).fixed
    parameters = dict(zip(positions, callee.signature.parameters, strict=True))
    passed = [_passed(builder, each, parameters.get(position)) for position, each in enumerate(arguments)]
    if not callee.signature.results:
        builder.verify()
    results = builder.emit(callee, passed, _result_types(callee, count), labels)
    declared = callee.result_kinds if isinstance(callee, Routine) else []
    typed = [
        builder.run(shared(_CASTS[kind.exact]), each, gives=each.type) if kind and kind.lossless else each
        for each, kind in zip_longest(results, declared[: len(results)])
    ]
    return [casts.adopted(builder, each) for each in typed]
