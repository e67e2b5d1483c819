"""Lists of matrices of one value type."""

from __future__ import annotations

from dslc.base.errors import ScriptError
from dslc.library.builtin import Effects
from dslc.library.daphne import builtin
from dslc.library.daphne.rules import Call, primitive, shared
from dslc.library.daphne.storage import Cells
from dslc.library.daphne.types import OPAQUE, AnyList, AnyMatrix, Operand, Type, Whole, interchangeable, matrix, scalar
from dslc.runtime.recorder import Recorder
from dslc.values.kinds import Value
from dslc.values.lists import ListValue
from dslc.values.value_types import F64, SIZE, ValueType


def _entry(call: Call, entry: Operand, value_type: ValueType) -> Operand:
    if entry.value and not interchangeable(entry.value, value_type):
        hint = f"cast it with as.{value_type}(...)"
        raise ScriptError(f"{call.name}: a list of matrix<{value_type}> cannot hold {entry.type}", hint)
    return call.cast(entry, value_type)


@builtin("createList")
def create_list(call: Call, first: AnyMatrix, *others: AnyMatrix) -> Operand:
    """A list of matrices, which all have the same value type."""
    value_type = first.value or F64
    entries = [_entry(call, each, value_type) for each in (first, *others)]
    return call.run(shared("list"), *entries, gives=Type("list", value_type))


@builtin("length")
def length(call: Call, arg: AnyList) -> Operand:
    """The number of a list's entries."""
    return call.run(shared("length"), arg, gives=scalar(SIZE))


@primitive("append", effects=Effects.PURE, walks_list=True)
def _appended(session: Recorder, entries: ListValue, entry: Cells) -> ListValue:
    return entries.appended(entry)


@builtin("append")
def append(call: Call, list_: AnyList, elem: AnyMatrix) -> Operand:
    """The list with one more matrix at its end."""
    entry = _entry(call, elem, list_.value) if list_.value else call.cast(elem, F64)
    return call.run(_appended, list_, entry, gives=list_.type)


@primitive("remove", walks_list=True)
def _removed(session: Recorder, source: ListValue, position: int) -> tuple[ListValue, Value]:
    if not 0 <= position < source.length:
        raise ScriptError(
            f"remove: there is no position {position} in a list of {source.length}",
            f"positions count from 0 to {source.length - 1}" if source.length else "the list is empty",
        )
    entries = source.entries
    entry = entries.pop(position)
    return ListValue(entries, source.names and [*source.names[:position], *source.names[position + 1 :]]), entry


@builtin("remove")
def remove(call: Call, list_: AnyList, idx: Whole) -> tuple[Operand, ...]:
    """The list without the entry at a position, and that entry."""
    return call.run_for_all(_removed, list_, idx, gives=(list_.type, matrix(list_.value) if list_.value else OPAQUE))
