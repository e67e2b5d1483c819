"""Einstein's notation."""

from __future__ import annotations

from dslc.library.dml import builtin
from dslc.library.dml.cellwise import operand
from dslc.ops.einsum import contract, parse_equation
from dslc.runtime.session import Session
from dslc.values.kinds import Lazy
from dslc.values.matrix import ONE_CELL, Matrix, constant_matrix


@builtin("einsum")
def einsum(session: Session, equation: str, *operands: Lazy) -> Lazy:
    """A sum of products over matrices and vectors, such as `einsum("ij,jk->ik", A, B)`.

    One free index gives a column, and none a scalar.
    """
    parsed = parse_equation(equation)
    matrices = [
        each if isinstance(each, Matrix) else constant_matrix(ONE_CELL, each) for each in map(operand, operands)
    ]
    result = session.apply(contract, matrices, (parsed,))
    return result if parsed.result else session.scalar(result)
