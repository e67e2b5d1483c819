"""Calls the real builtins on a dry session, with arguments that may be unknown."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from dslc.base.errors import ScriptError
from dslc.dry_run.absent import NeedsData, absent_matrix, has_cells
from dslc.dry_run.session import DrySession, is_small
from dslc.dry_run.unknown import hides_unknown, sized
from dslc.io.store import describe
from dslc.ir.units import Binding
from dslc.library import sizes
from dslc.library.builtin import Builtin, Parameter
from dslc.values import kinds
from dslc.values.frames import Frame
from dslc.values.kinds import Kind, Lazy
from dslc.values.lists import ListValue
from dslc.values.matrix import ONE_CELL, Matrix, Pending, Shape
from dslc.values.sparsity import prefers_sparse
from dslc.values.unknown import Unknown, kind_of, sizes_of, unknown_of

_ANY_NUMBER = 0.5  # stands for a number that is only an input of a plan


class Passed(NamedTuple):
    parameter: Parameter
    value: Lazy
    label: str | None = None  # of a further named argument


class Results(NamedTuple):
    values: tuple[Lazy, ...]
    guessed: bool = False  # the builtin could not be run, so nothing of it was recorded


def converted(value: Lazy, kind: Kind | None, role: str) -> Lazy:
    if kind is None or value is None:
        return value
    if isinstance(value, Unknown):
        return value if kind.exact in (None, value.kind) else unknown_of(kind.exact)
    try:
        return kind.convert(value, role)
    except NeedsData:
        return unknown_of(kind.exact or float)


def passed(binding: Binding, name: str, values: list[Lazy]) -> list[Passed]:
    """The arguments in the order of the parameters, each converted."""
    arguments = []
    for parameter, position, label in binding.slots():
        role = f"{name}: {parameter.name}"
        value = parameter.default if position is None else converted(values[position], parameter.kind, role)
        arguments.append(Passed(parameter, value, label))
    return arguments


def call_builtin(session: DrySession, builtin: Builtin, arguments: list[Passed]) -> Results:
    """A builtin without results is called only for its effect, so here it is not called at all."""
    values, labels = [each.value for each in arguments], [each.label for each in arguments]
    if builtin.name == "write":
        session.files_written.add(_by_name(arguments)["iofilename"])
    if builtin.name == "logMetrics":
        session.files_written.add(values[0])
    if not builtin.signature.results:
        for value in values:
            if isinstance(value, Matrix | ListValue):
                session.synchronize()
        return Results(())
    if builtin.name == "time":
        session.synchronize()
        return Results((Unknown(float),))
    if builtin.name == "read":
        return Results((_contents(session, _by_name(arguments)),))
    if builtin.reads_files:
        return _guess(builtin, labels, values)
    unwraps = builtin.unwraps and type(values[0]) is ListValue and values[0].length == 1
    if unwraps and isinstance(entry := values[0].buffer[0], Unknown):
        return _guess(builtin, labels, [entry, *values[1:]])

    stores = builtin.stores and (builtin.signature.results == (ListValue,) or type(values[0]) is ListValue)
    if stores and not (builtin.name == "[]=" and any(isinstance(each, Unknown) for each in values[2:])):
        usable = values
    else:
        usable = [_stand_in(session, builtin, each, values) for each in arguments]
        # Any other, such as flatten, would take an unknown entry of a list for something that it is not.
        passes_entries_on = builtin.walks_list or builtin.unwraps or builtin.measures
        is_blocked = any(isinstance(each, Unknown) if passes_entries_on else hides_unknown(each) for each in usable)
        if is_blocked or builtin.wants_scope or _is_sparse_rand(builtin, arguments):
            return _guess(builtin, labels, values)
    if builtin.name == "[]=" and type(values[0]) is Matrix and has_cells(values[0]) and not is_small(values[0]):
        usable[0] = values[0] = absent_matrix(values[0].shape)
    try:
        result = _invoke(partial(builtin.function, session), labels, usable)
    except NeedsData:
        return _guess(builtin, labels, values)
    except (ScriptError, TypeError):
        if any(map(hides_unknown, values)):
            return _guess(builtin, labels, values)
        raise
    results = (result,) if len(builtin.signature.results) == 1 else tuple(result)
    if any(mine is not theirs for mine, theirs in zip(usable, values, strict=True)):
        results = tuple(map(_blurred, results))
    return Results(tuple(map(_as_dense, results)))


def _as_dense(result: Lazy) -> Lazy:
    """Ops on a sparse matrix would run at once."""
    is_sparse = type(result) is Matrix and result.storage is not None and result.storage.is_sparse
    return absent_matrix(result.shape) if is_sparse else result


def _invoke(function: Callable[..., Any], labels: list[str | None], values: list[Lazy]) -> Any:
    named = {label: value for label, value in zip(labels, values, strict=True) if label}
    return function(*values[: len(values) - len(named)], **named)


def _stand_in(session: DrySession, builtin: Builtin, argument: Passed, values: list[Lazy]) -> Lazy:
    """Something to pass for an unknown number, if the sizes of the results cannot depend on it."""
    parameter, value, _ = argument
    if not isinstance(value, Unknown) or value.kind is not float:
        return value
    if builtin.total:
        return _ANY_NUMBER if any(type(each) in (Matrix, Pending) for each in values) else value
    if parameter.name == "seed":
        return 1
    if parameter.kind is kinds.DOUBLE and not builtin.sized_by_doubles:
        return _ANY_NUMBER
    return Pending(absent_matrix(ONE_CELL), False, session.peek) if parameter.kind is None else value


def _blurred(result: Lazy) -> Lazy:
    """A result that was made from a stand-in keeps only its size."""
    if type(result) is Matrix:
        return absent_matrix(result.shape) if has_cells(result) else result
    return result if type(result) is Pending else Unknown(kind_of(result))


def _guess(builtin: Builtin, labels: list[str | None], values: list[Lazy]) -> Results:
    declared = builtin.signature.results
    if builtin.measures:
        extents = [sizes_of(values[0])[axis] for axis in builtin.measures]
        known = [size for size in extents if size is not None]
        return Results((math.prod(known) if known == extents else Unknown(float),), guessed=True)
    rule = builtin.sizes or (sizes.cellwise if builtin.total else None)
    if rule is None:
        return Results(tuple(map(unknown_of, declared)), guessed=True)
    result = _invoke(rule, labels, values)
    results = (result,) if len(declared) == 1 else result
    return Results(
        tuple(sized(each.rows, each.cols) if each.kind is Matrix else each for each in results), guessed=True
    )


def _is_sparse_rand(builtin: Builtin, arguments: list[Passed]) -> bool:
    """Such a matrix is drawn at once, not recorded."""
    if builtin.name != "rand":
        return False
    rows, cols, sparsity = (_by_name(arguments)[name] for name in ("rows", "cols", "sparsity"))
    if isinstance(rows, Unknown) or isinstance(cols, Unknown) or isinstance(sparsity, Unknown):
        return True
    return 0 < sparsity < 1 and prefers_sparse(Shape(rows, cols), sparsity * rows * cols)


def _by_name(arguments: list[Passed]) -> dict[str, Lazy]:
    return {each.label or each.parameter.name: each.value for each in arguments}


def _contents(session: DrySession, options: dict[str, Lazy]) -> Lazy:
    name = options.pop("iofilename")
    if type(options["naStrings"]) is ListValue:
        options["naStrings"] = options["naStrings"].entries
    if not any(map(hides_unknown, (name, *options.values()))) and name not in session.files_written:
        try:
            found = describe(name, options, session.config.data_folder)
            options = {"data_type": found.data_type, "rows": found.rows, "cols": found.cols}
        except ScriptError as error:
            # Not a fault of the script: the file may be there when it runs.
            session.on_unreadable_file(error)
    kind = {"matrix": Matrix, "frame": Frame, "list": ListValue}.get(options["data_type"])
    rows, cols = (size if type(size) is int and size >= 0 else None for size in (options["rows"], options["cols"]))
    if kind is Matrix and rows and cols and session.outgrows(rows * cols * session.dtype.itemsize):
        return session.partitioner.read(Shape(rows, cols))
    return sized(rows, cols, kind) if kind is Matrix or kind is Frame else Unknown(kind)
