"""--trap-nan: stops at the first call whose result holds a NaN or an infinity that its operands did not.

The check follows each call of a builtin, and so sees scalars and dense, sparse and device matrices alike. It needs
the result at once, which takes fused groups apart: a group's own results would not do, as exp(log(0)) is finite.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.source import Place
from dslc.compile.emitter import Emitter
from dslc.compile.linker import LoopCompiler
from dslc.ir.units import Binding, Routine
from dslc.ops import reorg
from dslc.ops.op import Op
from dslc.probes import ProbeSession
from dslc.probes.finiteness import Finding, newly_non_finite, summary_of
from dslc.runtime.base_session import Operand
from dslc.runtime.gradients.totals import Totals
from dslc.runtime.gradients.trace import Statement, Trace
from dslc.runtime.origins import LateError, Origin
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy
from dslc.values.lists import ListValue

_EXEMPTION = "allow-nan"
_ALWAYS_FINITE = (int, bool, str, range, tuple, Frame)


class _TrappingEmitter(Emitter):
    def _select(self, branch: ir.If) -> bool:
        """It would compute the arm that is not taken too."""
        return False

    def _hand_over(self, hot: LoopCompiler, turns: str) -> None:
        """Machine code has no checks, so only the loops that would have none anyway become that."""
        if _is_bundled(self._routine):
            super()._hand_over(hot, turns)

    def _expression(self, statement: ir.Assign) -> str:
        code, call = super()._expression(statement), statement.value
        if not isinstance(call, ir.Call) or not self._is_watched(statement, call):
            return code
        place = Place(self._routine.unit.source, call.span)
        check = _Check(cast(TrappingSession, self._linker.session), call, self._linker.bindings[call], place)
        operands = "".join(f"{self._atom(atom)}, " for atom in call.arguments)
        return f"{self._linker.constant(check)}(({operands}), {code})"

    def _is_watched(self, statement: ir.Assign, call: ir.Call) -> bool:
        """A bundled builtin is judged by its results, as it may pass through NaN on purpose."""
        callee, source = self._linker.bindings[call].callee, self._routine.unit.source
        if _is_bundled(self._routine) or statement.updates:
            return False
        if isinstance(callee, Routine) and not _is_bundled(callee):
            return False
        match call.arguments:
            case (ir.Const(), ir.Const(0)) if call.name == "/":  # 1/0 and 0/0 are how scripts spell Inf and NaN
                return False
        may_be_spoilt = any(each not in _ALWAYS_FINITE for each in self._types.results[statement])
        return may_be_spoilt and _EXEMPTION not in source.text[slice(*source.line_around(call.span.start))]


class _TrappingTrace(Trace):
    """Leads a gradient that is not finite back to the op in the forward pass. A later step may yet mask it out."""

    def __init__(self, session: TrappingSession, statement: Callable[[], Statement]) -> None:
        super().__init__(session, statement)
        self._trap, session.spoilt_gradient = session, None
        self._origins: dict[int, Origin | None] = {}  # by the position of the step

    def _record(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...], result: Any) -> Any:
        self._origins[len(self._steps)] = self._trap.current_origin()
        return super()._record(op, operands, params, result)

    def _step_back(self, step: Any, totals: Totals) -> None:
        before = [totals.get(number) for number in step.operands]
        super()._step_back(step, totals)
        if self._trap.spoilt_gradient or step.op in (reorg.insert, reorg.window):  # these only move cells, in place
            return
        made = tuple(totals.get(number) for number in step.operands)
        origin = self._origins[len(self._steps)]
        finding = newly_non_finite(self._trap, made, [*before, *step.kept.values()])
        if origin and finding:
            hint = "keep its operand away from where it has no derivative, as in sqrt(X + 1e-12)"
            error = self._trap.spoilt_gradient = LateError(f"the gradient of {step.op.name} makes {finding.text}", hint)
            error.place, error.stack = origin


class TrappingSession(ProbeSession):
    emitter = _TrappingEmitter
    trace = _TrappingTrace
    spoilt_gradient: ScriptError | None = None  # the first of the backward pass that has just run


def _is_bundled(routine: Routine) -> bool:
    return routine.unit.is_builtin


class _Check:
    """Of one call in the script."""

    def __init__(self, session: TrappingSession, call: ir.Call, binding: Binding, place: Place) -> None:
        self._session, self._call, self._place = session, call, place
        self._name = call.name if call.name[0].isalpha() else f'"{call.name}"'
        self._runs_scripts = isinstance(binding.callee, Routine) or binding.callee.wants_scope
        self._subject = None if self._runs_scripts else next(iter(binding.fixed), None)  # the main argument's position
        self._has_noted = False

    def __call__(self, operands: Sequence[Lazy], result: Any) -> Any:
        if type(result) is float and math.isfinite(result):
            return result
        if not self._runs_scripts and (type(result) is ListValue or ListValue in map(type, operands)):
            return result  # it only puts values into a list or takes them out
        session, spoilt_gradient = self._session, None
        if self._runs_scripts:
            spoilt_gradient, session.spoilt_gradient = session.spoilt_gradient, None
        if Frame in map(type, operands) or (self._subject is not None and type(operands[self._subject]) is str):
            if not self._has_noted and (finding := newly_non_finite(session, result, operands)):
                self._has_noted = True
                session.note(f"{self._place}: note: {self._name} brings in {finding.kind} as data, so the run goes on")
        elif finding := newly_non_finite(session, result, operands):
            raise spoilt_gradient or self._error(finding, operands)
        return result

    def _error(self, finding: Finding, operands: Sequence[Lazy]) -> ScriptError:
        hint = f"if that is meant, write {_EXEMPTION} in a comment on this line"
        error = ScriptError(f"{self._name} makes {finding.text}", hint, self._place)
        for atom, operand in zip(self._call.arguments, operands, strict=True):
            if isinstance(atom, ir.Var) and (summary := summary_of(self._session, operand, finding)):
                error.labels.append((atom.span, summary))
        return error
