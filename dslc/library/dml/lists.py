"""Lists, and joining values: matrices, frames, lists and strings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.base.thresholds import THRESHOLDS
from dslc.library import sizes
from dslc.library.builtin import UNLABELLED, Effects
from dslc.library.dml import Family
from dslc.ops import reorg
from dslc.runtime.recorder import Recorder
from dslc.values import kinds, strings
from dslc.values.frames import Frame
from dslc.values.kinds import SCALAR_TYPES, Stored, Value, describe
from dslc.values.lists import ENTRY, ListValue, list_of
from dslc.values.matrix import Matrix, Pending

builtin = Family(Effects.PURE)


@builtin("list", ENTRY, keeps_order=True, stores=True)
def make_list(session: Recorder, /, *entries: Stored, **named: Stored) -> ListValue:
    """A list of the given values, which may have names."""
    if not named:
        return list_of(entries)
    names = ["" if label.startswith(UNLABELLED) else label for label in named]
    return list_of([*entries, *named.values()], [""] * len(entries) + names)


def _names(target: Value, role: str) -> Sequence[str]:
    if type(target) is Frame:
        return target.names
    if type(target) is not ListValue:
        raise ScriptError(f"{role}: only lists and frames have names, but this is {describe(target)}")
    return target.names or [""] * target.length


@builtin("names", walks_list=True)
def names(session: Recorder, target: Value) -> ListValue:
    """The names of a list's entries, or of a frame's columns, as a list. An entry without one has ""."""
    return ListValue(list(_names(target, "names")))


@builtin("hasName")
def has_name(session: Recorder, target: Value, name: str) -> bool:
    """Whether a list has an entry of this name, or a frame a column."""
    return bool(name) and name in _names(target, "hasName")


@builtin("remove", any_labels=True, walks_list=True)
def remove(session: Recorder, target: ListValue, position: Value) -> tuple[ListValue, ListValue]:
    """The list without one entry, given by number or name, and that entry as a list of one."""
    if type(position) is str:
        index = target.position_of(position)
    else:
        index = kinds.INT.convert(position, "remove: the position") - 1
    if not 0 <= index < target.length:
        raise ScriptError(f"remove: entry {index + 1} is outside {describe(target)}")
    entries, names = target.entries, target.names
    del entries[index]
    return ListValue(entries, names and [*names[:index], *names[index + 1 :]]), target.sliced(index, index + 1)


@builtin("cbind", "append", joins_along=1, sizes=partial(sizes.joined, 1), stores=True, walks_list=True)
def cbind(session: Recorder, first: Value, *others: Stored) -> Value:
    """Join matrices or frames side by side, add entries to a list, or join strings as lines.

    Given one list, join its entries. A list of one, such as L[i], is added as the entry that it holds.
    """
    return _join(session, "cbind", first, others, by_columns=True)


@builtin("rbind", joins_along=0, sizes=partial(sizes.joined, 0), stores=True, walks_list=True)
def rbind(session: Recorder, first: Value, *others: Stored) -> Value:
    """Stack matrices or frames, or add entries to a list. Given one list, stack its entries."""
    return _join(session, "rbind", first, others, by_columns=False)


def _join(session: Recorder, name: str, first: Value, others: Sequence[Value], by_columns: bool) -> Value:
    if type(first) is ListValue and others:
        for entry in others:
            if type(entry) is ListValue and entry.length == 1:
                first = first.appended(entry.buffer[0], entry.names[0] if entry.names else "")
            else:
                first = first.appended(entry)
        return first
    parts = first.entries if type(first) is ListValue else [first, *others]
    if not parts:
        raise ScriptError(f"{name}: the list is empty")
    if type(first) is str and all(type(part) in (*SCALAR_TYPES, Pending) for part in parts):
        return strings.joined("\n", [kinds.STRING.convert(part, f"{name}: each part") for part in parts])
    if any(type(part) is Frame for part in parts):
        from dslc.library.dml.frame_overloads import join_frames

        return join_frames(parts, by_columns)
    matrices: list[Matrix] = [kinds.MATRIX.convert(part, f"{name}: each part") for part in parts]
    join = reorg.join_columns if by_columns else reorg.join_rows
    if len(matrices) > THRESHOLDS.max_recorded_parts and session.takes_shortcuts and all(map(_is_at_hand, matrices)):
        assert join.shape_rule is not None
        require_memory(8 * join.shape_rule(*[each.shape for each in matrices]).cells, f"the result of {name}")
        return session.evaluate(join, matrices)
    return session.apply(join, matrices)


def _is_at_hand(matrix: Matrix) -> bool:
    storage = matrix.storage
    is_small = matrix.shape.cells < THRESHOLDS.small_cells and not matrix.absent_zeros
    return is_small and storage is not None and storage.host is not None
