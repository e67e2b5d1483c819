"""An op's gradient for operands of given shapes, and how it is computed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from dslc.base.errors import ScriptError
from dslc.base.lazy import np
from dslc.base.thresholds import THRESHOLDS
from dslc.ops import cell, gather, linalg, reduce, reorg  # noqa: F401  (linalg gives terms their @)
from dslc.ops.cell import CellOp
from dslc.ops.op import Op
from dslc.ops.scatter import gather_cells, scatter_cells
from dslc.ops.terms import Given, Part, Term
from dslc.runtime.blocks import read_block, write_block
from dslc.runtime.gather import scattered
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix, Shape, constant_matrix

_PLAIN: dict[Op, Op] = {cell.chain_multiply: cell.multiply, cell.chain_divide: cell.divide}


class Rule(NamedTuple):
    """Its given terms are numbered: the operands, then the results, then the results' gradients."""

    parts: tuple[tuple[int, Term], ...]  # the position of an operand, and its gradient
    reads: tuple[int, ...]  # the operands and results that must be kept for it


@lru_cache(maxsize=4096)
def rule_for(
    op: Op,
    params: tuple[Any, ...],
    operands: tuple[Shape, ...],
    results: tuple[Shape, ...],
    wanted: tuple[int, ...],
    is_norm: bool,
) -> Rule:
    """`wanted` are the positions of the operands whose gradient is asked for. A norm of 0 passes on no gradient."""
    assert op.gradient_rule is not None
    given = [Given(position, shape) for position, shape in enumerate((*operands, *results, *results))]
    first_result, first_gradient = len(operands), len(operands) + len(results)
    y, g = given[first_result:first_gradient], given[first_gradient:]
    terms = op.gradient_rule(*((g, y) if len(results) > 1 else (*g, *y)), *given[:first_result], *params)
    if isinstance(op, CellOp):
        terms = list(map(_folded, terms, given))
    if is_norm:
        terms = [cell.select(y[0], terms[0], 0.0)]  # type: ignore[arg-type]
    parts = tuple((at, term) for at in wanted if at < len(terms) and (term := terms[at]) is not None)

    givens = (term for term in _within(term for _, term in parts) if isinstance(term, Given))
    return Rule(parts, tuple(sorted(term.position for term in givens if term.position < first_gradient)))


def _folded(part: Term | None, operand: Term) -> Term | None:
    """A repeated operand of a cell op gets the sum over its repeats."""
    if part is None or part.shape == operand.shape:
        return part
    scope = (
        reduce.ALL if operand.shape.cells == 1 else reduce.EACH_ROW if operand.shape.cols == 1 else reduce.EACH_COLUMN
    )
    return reduce.total(part, params=[scope])


def _within(terms: Iterable[Term]) -> set[Term]:
    """These terms and all that they are made of."""
    found, unvisited = set(), list(terms)
    while unvisited:
        if (term := unvisited.pop()) not in found:
            found.add(term)
            unvisited += [each for each in term.operands if isinstance(each, Term)]
    return found


def run_op(session: Session, op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> Any:
    if op is reorg.window:
        return read_block(session, *operands, *params)
    return (session.apply if op.shape_rule else session.evaluate)(op, operands, params)


def _is_ordinary_number(operand: Any) -> bool:
    """Neither 0 nor infinite in any precision, so plain arithmetic with it makes no NaN."""
    return type(operand) is not Matrix and 1e-37 < abs(operand) < 1e38


class Evaluation:
    """Asks the session for the ops of a rule, each of them once."""

    def __init__(self, session: Session, given: dict[int, Any]) -> None:
        self._session = session
        self._given = given
        self._known: dict[Term, Any] = {}

    def __call__(self, term: Term | float) -> Any:
        if not isinstance(term, Term):
            return term
        if isinstance(term, Given):
            return self._given[term.position]
        if term not in self._known:
            self._known[term] = self._compute(term, [self(operand) for operand in term.operands])
        return self._known[term]

    def _compute(self, term: Term, operands: list[Any]) -> Any:
        if isinstance(term, Part):
            return operands[0][term.position]
        assert isinstance(term.op, Op)
        if term.op is reorg.fill:
            return constant_matrix(term.shape, operands[0])
        if term.op is reorg.insert:
            return write_block(self._session, *operands)
        if term.op is gather.add_rows:  # which rules use only on zeros
            zeros, rows, positions = operands
            self._require_exact_positions(Shape(zeros.shape.rows, 1))
            return scattered(self._session, rows, positions, zeros.shape)
        if term.op in (gather_cells, scatter_cells):
            self._require_exact_positions(operands[0].shape if term.op is gather_cells else term.params[0])
        if isinstance(term.op, CellOp) and Matrix not in map(type, operands):
            return float(term.op.formula(np, *map(np.float64, operands)))
        if term.op in _PLAIN and any(map(_is_ordinary_number, operands)):
            return self._session.apply(_PLAIN[term.op], operands)
        return run_op(self._session, term.op, operands, term.params)

    def _require_exact_positions(self, shape: Shape) -> None:
        if self._session.dtype == np.float32 and max(shape) > THRESHOLDS.max_float32_position:
            raise ScriptError(
                f"this gradient needs positions in a {shape} matrix, but float32 counts only to 2^24",
                "run with --precision float64",
            )
