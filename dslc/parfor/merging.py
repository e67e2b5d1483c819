"""Checks the outcome of a stretch against the turns before it, and applies it to the loop's variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dslc.base.errors import ScriptError
from dslc.library.dml import find_builtin
from dslc.library.dml.indexing import read_indexed, write_indexed
from dslc.parfor.journal import Bounds, Change, Outcome, stamp_of
from dslc.parfor.roles import ADDS, MustRunInOrder, Role
from dslc.runtime.origins import Origin
from dslc.runtime.session import Session
from dslc.values.frames import Frame
from dslc.values.lists import ListValue
from dslc.values.matrix import ONE_CELL, Matrix, Shape, share


def extent_of(value: Any) -> Shape:
    if type(value) is ListValue:
        return Shape(value.length, 1)
    return value.shape if type(value) in (Matrix, Frame) else ONE_CELL


def _lines(first: Any = None, last: Any = None) -> slice:
    """An entry that is picked by its name counts as all of them."""
    if first is None or type(first) is str or type(last) is str:
        return slice(None)
    return slice(first - 1, last or first)


class _Footprint:
    """The rows and the columns that have been changed. A cell that is not in both is as it was."""

    def __init__(self, extent: Shape) -> None:
        self._rows, self._cols = np.zeros(extent.rows, bool), np.zeros(extent.cols, bool)

    def add(self, bounds: Bounds) -> None:
        self._rows[_lines(*bounds[:2])] = self._cols[_lines(*bounds[2:])] = True

    def meets(self, bounds: Bounds) -> bool:
        return bool(self._rows[_lines(*bounds[:2])].any() and self._cols[_lines(*bounds[2:])].any())


class Merger:
    def __init__(self, session: Session, roles: Mapping[str, Role], sent: Mapping[str, Any], read: set[str]) -> None:
        """`sent` has the variables as the tasks see them, and `read` names the logged ones that turns may read."""
        self._session, self._roles = session, roles
        shared = {name: sent[name] for name, role in roles.items() if role is not Role.PRIVATE}
        self._forms = {name: _form(value) for name, value in shared.items()}
        self._footprints = {name: _Footprint(extent_of(shared[name])) for name in read}

    def merge(self, outcome: Outcome, blocks: Mapping[str, Bounds], variables: dict[str, Any]) -> None:
        """Raises MustRunInOrder, with nothing changed, if the stretch's turns might now do something else."""
        self._check(outcome, variables)
        scalars = self._scalars_after(outcome, variables)
        session = self._session
        for name, value in outcome.values.items():
            if name in blocks:
                variables[name] = write_indexed(session, variables[name], value, *blocks[name])
            else:
                variables[name] = self._sum(variables[name], value) if self._roles[name] is Role.SUMMED else value
        for name, changes in outcome.changes.items():
            variables[name] = scalars[name] if name in scalars else self._changed(variables[name], changes)
            if name in self._footprints:
                for change in changes:
                    self._footprints[name].add(change.bounds)
        session.flush()
        if outcome.seeds is not None:
            session.seeds.bit_generator.state = outcome.seeds
        self._repeat(outcome.effects)

    def _check(self, outcome: Outcome, variables: Mapping[str, Any]) -> None:
        for name, form in self._forms.items():
            block = outcome.values.get(name)
            retyped = type(block) is Frame and self._roles[name] is Role.OWN_ROWS and block.schema != form[1]
            if retyped or _form(variables[name]) != form:
                raise MustRunInOrder(f"a turn changes the size of {name} or the types of its columns")
        for name, reads in outcome.reads.items():
            if any(map(self._footprints[name].meets, reads)):
                raise MustRunInOrder(f"a turn may read a part of {name} that an earlier one changes")
        for path, stamp in outcome.files.items():
            if stamp_of(path) != stamp:
                raise MustRunInOrder(f"a turn reads {path}, which an earlier one writes")

    def _scalars_after(self, outcome: Outcome, variables: Mapping[str, Any]) -> dict[str, Any]:
        """A sum that went well from the value that the worker had can fail from the true one, as by overflow."""
        names = [name for name in outcome.changes if type(variables[name]) not in (Matrix, Frame, ListValue)]
        try:
            return {name: self._replayed(variables[name], outcome.changes[name]) for name in names}
        except ScriptError as error:
            raise MustRunInOrder(f"a sum stopped with: {error.message}") from None

    def _repeat(self, effects: Sequence[tuple[str, Any]]) -> None:
        session = self._session
        for kind, content in effects:
            if kind == "output":
                session.output.write(content)
            elif kind == "notes":
                session.output.flush()
                session.notes.write(content)
            else:
                self._write_file(*content)

    def _write_file(self, origin: Origin, arguments: Sequence[Any]) -> None:
        try:
            _call("write", self._session, *arguments)
        except ScriptError as error:
            error.place, error.stack = origin.place, list(origin.stack)
            raise

    def _sum(self, left: Any, right: Any) -> Any:
        return share(_call("+", self._session, left, right))

    def _changed(self, value: Any, changes: Sequence[Change]) -> Any:
        spans = [_lines(*change.bounds[:2]) for change in changes]
        if type(value) not in (ListValue, Frame) or slice(None) in spans:
            return self._replayed(value, changes)
        if max(span.stop for span in spans) > extent_of(value).rows:  # a change adds an entry
            return self._replayed(value, changes)
        # Each write copies a list or a frame, so it gets only the rows that this stretch has changed.
        skipped = min(span.start for span in spans)
        rows = (skipped + 1, max(span.stop for span in spans), None, None)
        shifted = [
            change._replace(bounds=(span.start + 1 - skipped, span.stop - skipped, *change.bounds[2:]))
            for change, span in zip(changes, spans, strict=True)
        ]
        part = self._replayed(read_indexed(self._session, value, *rows), shifted)
        return write_indexed(self._session, value, part, *rows)

    def _replayed(self, value: Any, changes: Sequence[Change]) -> Any:
        for verb, operand, bounds in changes:
            if verb == ADDS:
                operand = self._sum(read_indexed(self._session, value, *bounds) if bounds else value, operand)
            value = write_indexed(self._session, value, operand, *bounds) if bounds else operand
        return value


def _form(value: Any) -> tuple[Any, ...]:
    """What a turn can see of a variable without reading the cells that others write."""
    return extent_of(value), value.schema if type(value) is Frame else type(value) is Matrix


def _call(name: str, session: Session, *arguments: Any) -> Any:
    builtin = find_builtin(name)
    assert builtin is not None
    return builtin.function(session, *arguments)
