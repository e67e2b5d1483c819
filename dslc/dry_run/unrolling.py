"""Decides how many turns of a loop the data-free walker takes, and what is known once it skips the rest."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TypeAlias

from dslc import ir
from dslc.base.thresholds import THRESHOLDS
from dslc.dry_run.absent import absent_matrix
from dslc.dry_run.session import DrySession
from dslc.dry_run.unknown import either, outline
from dslc.values.kinds import SCALAR_TYPES, Lazy
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, Pending
from dslc.values.unknown import Unknown

Variables: TypeAlias = dict[str, Lazy]


@dataclass
class Effort:
    """What a walk has done so far."""

    statements: int = 0
    list_steps: int = 0
    guessed_ops: int = 0  # matrices that were made without the session, for want of sizes or data
    course: int = 0  # a hash of the sizes and list positions that the current turn has met

    def note(self, fact: Hashable) -> None:
        self.course = hash((self.course, fact))

    @property
    def is_spent(self) -> bool:
        return self.statements > THRESHOLDS.dry_max_statements


class Unrolling:
    def __init__(self, loop: ir.For | ir.While, count: int | None, effort: Effort, session: DrySession) -> None:
        self._loop = loop
        self._is_short = count is None or count <= THRESHOLDS.dry_max_light_turns
        self._effort = effort
        self._session = session
        self._names = ir.assigned_in([loop])
        self._at_start = self._at_turn = replace(effort)
        self._waits = session.waits
        self._ops = self._session.ops
        self._before: Variables = {}
        self._courses: set[int] = set()
        self._taken = 0
        self._entries_copied = 0
        self._skipped = False
        self.may_have_ended = False  # by a break whose condition is not known

    def takes_turn(self, variables: Variables, certain: bool) -> bool:
        if self._taken and not self._is_worthwhile(variables, certain and not self.may_have_ended):
            self._skipped = True
            return False
        self._taken += 1
        self._effort.course = 0
        self._at_turn, self._waits, self._ops = replace(self._effort), self._session.waits, self._session.ops
        self._before = {name: self._detached(variables[name]) for name in self._names if name in variables}
        return True

    def _is_worthwhile(self, variables: Variables, certain: bool) -> bool:
        effort = self._effort
        effort.note(frozenset((name, outline(variables[name])) for name in self._names if name in variables))
        is_new = effort.course not in self._courses
        self._courses.add(effort.course)
        statements = effort.statements - self._at_start.statements
        if (
            effort.is_spent
            or statements > THRESHOLDS.dry_max_loop_statements
            or self._entries_copied > THRESHOLDS.dry_max_entries_copied
        ):
            return False
        if (
            certain
            and self._is_short
            and self._session.waits == self._waits
            and self._taken < THRESHOLDS.dry_max_light_turns
        ):
            goes_through_lists = is_new and effort.list_steps > self._at_turn.list_steps
            is_on_scalars = self._session.ops == self._ops and effort.guessed_ops == self._at_turn.guessed_ops
            if goes_through_lists or (is_on_scalars and statements < THRESHOLDS.dry_max_scalar_statements):
                return True
        return is_new and self._taken < THRESHOLDS.dry_max_turns

    def finish(self, variables: Variables) -> None:
        self._effort.course = self._at_start.course
        self._effort.note(frozenset(self._courses))
        if not (self._skipped or self.may_have_ended):
            return
        if self.may_have_ended and isinstance(self._loop, ir.For) and self._loop.variable in variables:
            variables[self._loop.variable] = Unknown(float)
        for name, earlier in self._before.items():
            if name in variables:
                variables[name] = either(earlier, variables[name])
        # A skipped turn may take an arm that no walked turn took.
        branches: ir.Block = [each for each in ir.walk([self._loop]) if isinstance(each, ir.If)]
        for name in ir.assigned_in(branches) & variables.keys():
            if type(variables[name]) in SCALAR_TYPES:
                variables[name] = Unknown(str if type(variables[name]) is str else float)

    def _detached(self, value: Lazy) -> Lazy:
        """A copy that keeps no recorded work alive."""
        if type(value) is ListValue:
            self._entries_copied += value.length
            return ListValue(list(map(self._detached, value.entries)), value.names)
        if type(value) is Matrix:
            return absent_matrix(value.shape)
        return Unknown(float) if type(value) is Pending else value
