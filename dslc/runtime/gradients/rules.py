"""An op's gradient for operands of given shapes, and how it is computed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from dslc.base.lazy import np
from dslc.ops import reorg
from dslc.ops.cell import CellOp
from dslc.ops.op import Op
from dslc.ops.terms import Given, Part, Term
from dslc.runtime.blocks import read_block, write_block
from dslc.runtime.session import Session
from dslc.values.matrix import Matrix, Shape, constant_matrix


class Rule(NamedTuple):
    """Its given terms are numbered: the operands, then the results, then the results' gradients."""

    parts: tuple[tuple[int, Term], ...]  # the position of an operand, and its gradient
    reads: tuple[int, ...]  # the operands and results that must be kept for it


@lru_cache(maxsize=4096)
def rule_for(
    op: Op, params: tuple[Any, ...], operands: tuple[Shape, ...], results: tuple[Shape, ...], wanted: tuple[int, ...]
) -> Rule:
    """`wanted` are the positions of the operands whose gradient is asked for."""
    assert op.gradient_rule is not None
    given = [Given(position, shape) for position, shape in enumerate((*operands, *results, *results))]
    first_result, first_gradient = len(operands), len(operands) + len(results)
    y, g = given[first_result:first_gradient], given[first_gradient:]
    terms = op.gradient_rule(*((g, y) if len(results) > 1 else (*g, *y)), *given[:first_result], *params)
    parts = tuple((at, term) for at in wanted if at < len(terms) and (term := terms[at]) is not None)

    reads, unvisited = set(), [term for _, term in parts]
    while unvisited:
        term = unvisited.pop()
        if isinstance(term, Given) and term.position < first_gradient:
            reads.add(term.position)
        unvisited += [each for each in term.operands if isinstance(each, Term)]
    return Rule(parts, tuple(reads))


def run_op(session: Session, op: Op, operands: Sequence[Any], params: tuple[Any, ...]) -> Any:
    if op is reorg.window:
        return read_block(session, *operands, *params)
    return (session.apply if op.shape_rule else session.evaluate)(op, operands, params)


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
        if term.op is reorg.fill:
            return constant_matrix(term.shape, operands[0])
        if term.op is reorg.insert:
            return write_block(self._session, *operands)
        if isinstance(term.op, CellOp) and Matrix not in map(type, operands):
            return float(term.op.formula(np, *map(np.float64, operands)))
        return run_op(self._session, term.op, operands, term.params)
