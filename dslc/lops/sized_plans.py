"""Plans for work that comes again and again with other sizes, such as a step on a cache that grows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from dslc.hops.node import Form, Hop, Work
from dslc.hops.sizes import Ledger, Size
from dslc.lops.plan import Lop, Plan, Transfer
from dslc.ops import axes
from dslc.ops.einsum import Equation
from dslc.ops.reduce import Scope
from dslc.values.matrix import Shape

# The ints inside these are sizes. Those of other parameters, such as a convolution's window, stay as they are.
_HOLD_SIZES = (Shape, axes.Axis, axes.Form, axes.Move, Equation, Scope, tuple)


def _rebuilt(value: tuple[Any, ...], parts: Sequence[Any]) -> Any:
    return tuple(parts) if type(value) is tuple else type(value)(*parts)


def _with_sizes(value: Any, change: Callable[[int], Any], is_size: bool = False) -> Any:
    if type(value) in _HOLD_SIZES:
        return _rebuilt(value, [_with_sizes(part, change, type(value) in (Shape, axes.Axis)) for part in value])
    return change(value) if is_size and type(value) is int else value


@lru_cache(maxsize=4096)
def _taken_apart(kind: Hashable, value: Hashable) -> tuple[Hashable, list[int]]:
    """The kind of entry keeps a shape apart from an equal pair of other ints."""
    sizes: list[int] = []
    return _with_sizes(value, sizes.append), sizes


def _has_shape_or_parameters(entry: tuple[Any, ...]) -> bool:
    return len(entry) > 1 and entry[0] is not Form.PIN and entry[1] != ()


def outline_of(work: Work) -> tuple[Work, list[int]]:
    """The work without its sizes, and those."""
    entries, sizes = [], []
    for entry in work.entries:
        if _has_shape_or_parameters(entry):
            bare, found = _taken_apart(entry[0], entry[1])
            entry = (entry[0], bare, *entry[2:])
            sizes += found
        entries.append(entry)
    return work._replace(entries=tuple(entries)), sizes


class SizedPlan:
    def __init__(self, work: Work, sizes: Sequence[int], changes: Sequence[bool], plan_of: Callable[[Work], Plan]):
        """Of the sizes that change, those that are equal now are taken to be one and the same."""
        values = list(dict.fromkeys(size for size, does in zip(sizes, changes, strict=True) if does))
        self._ledger = Ledger(values)
        unknowns = dict(zip(values, self._ledger.unknowns, strict=True))
        self._sizes = [unknowns[size] if does else size for size, does in zip(sizes, changes, strict=True)]
        coming = iter(self._sizes)
        entries = [
            (entry[0], _with_sizes(entry[1], lambda _: next(coming)), *entry[2:])
            if _has_shape_or_parameters(entry)
            else entry
            for entry in work.entries
        ]
        self._plan = plan_of(work._replace(entries=tuple(entries)))
        # Lops that differ only in their slots, as those of a loop over heads do, are prepared once for all.
        self._twins: dict[Hashable, list[int]] = {}
        for position, each in enumerate(self._plan.instructions):
            if any(_sizes_in(described := _described(each))):
                is_alone = isinstance(each, Transfer) or each.stages
                self._twins.setdefault(position if is_alone else described, []).append(position)
        self._ledger.is_open = False

    def at(self, sizes: Sequence[int]) -> Plan | None:
        """None if it does not hold for these sizes."""
        unknowns: dict[int, int] = {}
        for own, size in zip(self._sizes, sizes, strict=True):
            if (unknowns.setdefault(own.number, size) if type(own) is Size else own) != size:
                return None
        if (values := self._ledger.values_for([unknowns[number] for number in range(len(unknowns))])) is None:
            return None
        instructions: list[Any] = list(self._plan.instructions)
        for first, *others in self._twins.values():
            instructions[first] = model = _resolved(instructions[first], values)
            for position in others:
                own = instructions[position]
                instructions[position] = replace(
                    model, inputs=own.inputs, numbers=own.numbers, outputs=own.outputs, frees=own.frees
                )
        literals = {slot: _resolved(value, values) for slot, value in self._plan.literals.items()}
        return self._plan._replace(instructions=instructions, literals=literals)


def _described(instruction: Lop | Transfer) -> Any:
    """All that a back end looks at."""
    if isinstance(instruction, Transfer):
        return instruction.hop.shape
    lop = instruction
    results = tuple((hop.op, hop.params, hop.shape, *(each.shape for each in hop.inputs)) for hop in lop.results)
    stages = tuple((stage.rows, _described(stage.lop)) for stage in lop.stages)
    repeats = tuple(map(lop.inputs.index, lop.inputs))
    return (
        lop.device,
        lop.loop,
        lop.product,
        results,
        stages,
        repeats,
        (*lop.shapes, *lop.orders, *lop.overwrites.items()),
    )


def _sizes_in(value: Any) -> Iterator[bool]:
    if isinstance(value, tuple):
        for part in value:
            yield from _sizes_in(part)
    elif type(value) is Size:
        yield True


def _resolved(value: Any, values: Sequence[Any]) -> Any:
    """With a number for each size. Of a hop's inputs, only the ops and the shapes are kept."""
    if type(value) is Size:
        return values[value.number]
    if isinstance(value, tuple):
        return _rebuilt(value, [_resolved(part, values) for part in value])
    if type(value) is Hop:
        inputs = tuple(Hop(each.op, (), (), _resolved(each.shape, values), each.origin, None) for each in value.inputs)
        return Hop(
            value.op, inputs, _resolved(value.params, values), _resolved(value.shape, values), value.origin, None
        )
    if type(value) is Lop:
        loop = value.loop and value.loop._replace(
            **{name: _resolved(getattr(value.loop, name), values) for name in value.loop._fields[1:]}
        )
        parts: dict[str, Any] = {
            name: [_resolved(each, values) for each in getattr(value, name)] for name in ("results", "shapes", "stages")
        }
        return replace(value, loop=loop, product=_resolved(value.product, values), runners={}, recordings={}, **parts)
    return value
