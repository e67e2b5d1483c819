"""Records the ops that depend on a function's argument, and then asks for their gradients, last first.

Such a value is a handle without storage, so every way to its cells leads through the session and from there to here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from dslc.base.errors import ScriptError
from dslc.base.lazy import np
from dslc.ops import reorg
from dslc.ops.op import Op
from dslc.runtime.base_session import Operand
from dslc.runtime.blocks import write_block
from dslc.runtime.gradients.guards import Masks, Squares
from dslc.runtime.gradients.rules import Evaluation, Rule, rule_for, run_op
from dslc.runtime.gradients.totals import Totals
from dslc.runtime.session import Session
from dslc.values.matrix import ONE_CELL, TRACED, Matrix, Shape, constant_matrix, share


class NoGradient(ScriptError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} has no gradient, but is used here on a value that needs one",
            "stopGradient(...) around that value treats it as a constant",
        )


class Statement(NamedTuple):
    """What the script is doing."""

    name: str
    only_looks: bool  # nothing that it gives could carry a gradient


class _Traced(NamedTuple):
    trace: Trace
    value: Matrix
    number: int


class _Step(NamedTuple):
    op: Op
    params: tuple[Any, ...]
    rule: Rule
    kept: dict[int, Any]
    operands: tuple[int | None, ...]  # the numbers of those that are traced
    results: tuple[tuple[int, Shape], ...]
    leaves_out: bool


class Trace:
    def __init__(self, session: Session, statement: Callable[[], Statement]) -> None:
        self._session = session
        self._statement = statement
        self._steps: list[_Step] = []
        self._masks, self._squares = Masks(session), Squares()
        self._count = 0
        self._depth = 0  # from 1 while it records; the gradient of a gradient has one trace inside another

    def __enter__(self) -> Trace:
        self._session.traces += 1
        self._depth = self._session.traces
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.traces -= 1
        self._depth = 0

    def watch(self, value: Matrix) -> Matrix:
        handle = Matrix(value.shape, None, TRACED)
        handle.traced = _Traced(self, value, self._count)
        self._count += 1
        return handle

    def number_of(self, operand: Operand) -> int | None:
        is_mine = type(operand) is Matrix and operand.slot == TRACED and operand.traced.trace is self
        return operand.traced.number if is_mine else None  # type: ignore[union-attr]

    def value_of(self, operand: Any) -> Any:
        return operand if self.number_of(operand) is None else operand.traced.value

    def reveal(self, handle: Matrix) -> Matrix:
        """The matrix for one who wants its cells. Whatever was computed from those would lose its gradient."""
        if self._depth and not (statement := self._statement()).only_looks:
            raise NoGradient(statement.name)
        return self.value_of(handle)

    def apply(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Any:
        trace = _innermost(operands)
        if trace._depth and op.gradient_rule is None:
            if op.expansion:
                return op.expansion(self._session.apply, *operands, *params)
            raise NoGradient(self._statement().name)
        result = run_op(self._session, op, [trace.value_of(operand) for operand in operands], params)
        return trace._record(op, operands, params, result)

    def write(self, matrix: Matrix, block: Operand, top: int, left: int) -> Matrix:
        """As `write_block`: in place, unless a gradient will need the old cells."""
        trace = _innermost((matrix, block))
        target = trace.value_of(matrix) if matrix.exclusive else share(trace.value_of(matrix))
        result = write_block(self._session, target, trace.value_of(block), top, left)
        return trace._record(reorg.insert, (matrix, block, top, left), (), result)

    def _record(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...], result: Any) -> Any:
        if not self._depth:
            return result
        results = result if isinstance(result, tuple) else (result,)
        numbers = tuple(map(self.number_of, operands))
        is_norm = self._squares.is_norm(op, operands, numbers)
        rule = rule_for(
            op,
            params,
            tuple([each.shape if type(each) is Matrix else ONE_CELL for each in operands]),
            tuple([each.shape for each in results]),
            tuple([position for position, number in enumerate(numbers) if number is not None]),
            is_norm,
        )
        if not (rule.parts and results[0].shape.cells):
            return result
        given = (*operands, *results)
        kept = {position: share(self.value_of(given[position])) for position in rule.reads}
        handles = tuple(map(self.watch, results))
        made = tuple([(each.traced.number, each.shape) for each in handles])
        leaves_out = self._masks.leaves_out(op, operands, numbers, made[0][0])
        self._steps.append(_Step(op, params, rule, kept, numbers, made, leaves_out))
        self._squares.note(op, operands, numbers, made[0][0])
        return handles if isinstance(result, tuple) else handles[0]

    def gradients(self, upstream: Iterable[tuple[Matrix, Matrix]]) -> Callable[[Matrix], Matrix]:
        """Given results with their gradients, gives the gradient of any watched argument. The trace is used up."""
        totals = Totals(self._session)
        for result, gradient in upstream:
            if (number := self.number_of(result)) is not None:
                totals.add(number, share(gradient))
                if result.shape != ONE_CELL:  # the caller of vjp may leave rows out
                    self._masks.add([number])
        while self._steps:
            step = self._steps.pop()
            try:
                self._step_back(step, totals)
            except np.linalg.LinAlgError:
                raise ScriptError(f"the gradient of {step.op.name} does not exist here: a matrix is singular") from None
        return lambda handle: share(totals.get(handle.traced.number)) or constant_matrix(handle.shape, 0.0)

    def _step_back(self, step: _Step, totals: Totals) -> None:
        if not any(number in totals for number, _ in step.results):
            return
        for position, (number, shape) in enumerate(step.results, len(step.operands) + len(step.results)):
            gradient = totals.pop(number) or constant_matrix(shape, 0.0)
            step.kept[position] = gradient if step.op is reorg.insert else share(gradient)
        is_masked = any(self._masks.is_masked(*result) for result in step.results)
        if is_masked:
            self._masks.clear_factors(step.op, step.params, step.kept, gradient)
        if is_masked or step.leaves_out:
            self._masks.add(step.operands)
        elif step.op is reorg.window:
            self._masks.add_block(step.operands[0], step.kept[1], step.kept[2], *step.params)
        evaluate = Evaluation(self._session, step.kept)
        # Last first, since the gradient of a write takes its block out before it clears that block in place.
        for position, term in reversed(step.rule.parts):
            target = step.operands[position]
            assert target is not None
            if step.op is reorg.window:
                totals.add_block(target, term.shape, *map(evaluate, term.operands[1:]))
            else:
                totals.add(target, evaluate(term))


def _innermost(operands: Sequence[Operand]) -> Trace:
    traces = [each.traced.trace for each in operands if type(each) is Matrix and each.slot == TRACED]
    return max(traces, key=lambda trace: trace._depth)
