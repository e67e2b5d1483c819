"""Statistics by group."""

from __future__ import annotations

from dslc.base.errors import ScriptError, ShapeError
from dslc.library.builtin import Effects
from dslc.library.dml import Family
from dslc.library.dml.choices import chosen
from dslc.ops import reorg
from dslc.ops.groups import Grouping, Statistic, by_group, class_meet
from dslc.runtime.session import Session
from dslc.values import scalars
from dslc.values.matrix import Matrix

builtin = Family(Effects.REPEATABLE)

_STATISTICS: dict[str, Statistic] = {
    "sum": Grouping.total,
    "count": Grouping.size,
    "mean": Grouping.mean,
    "variance": Grouping.variance,
    "centralmoment": Grouping.central_moment,
    "min": Grouping.smallest,
    "max": Grouping.largest,
}


def _moment_order(text: str | None) -> int:
    order = scalars.parse_number(text or "")
    if order not in (2, 3, 4):
        raise ScriptError('aggregate: fn="centralmoment" needs an order of 2, 3 or 4')
    return int(order)


@builtin("aggregate", "groupedAggregate", skips_unknown=True)
def aggregate(
    session: Session,
    target: Matrix,
    groups: Matrix,
    fn: str,
    weights: Matrix | None = None,
    ngroups: int | None = None,
    order: str | None = None,
) -> Matrix:
    """One row for each group number from 1 to `ngroups`, or to the largest, with a statistic of each column.

    `fn` is "sum", "count", "mean", "variance", "min", "max", or "centralmoment" with an `order` of 2, 3 or 4.
    Weights are counts. A group with no rows gives 0.
    """
    statistic = chosen(_STATISTICS, fn, "aggregate: fn")
    if target.shape.rows == 1 and target.shape.cols == groups.shape.cells > 1:
        target = session.apply(reorg.transpose, (target,))
    for label, vector in (("groups", groups), ("weights", weights)):
        if vector is not None and (min(vector.shape) > 1 or vector.shape.cells != target.shape.rows):
            raise ShapeError(
                f"aggregate: {label} needs one cell for each row of the {target.shape} target, but it is {vector.shape}"
            )
    if ngroups is not None and ngroups < -1:
        raise ScriptError(f"aggregate: ngroups cannot be {ngroups}")
    power = _moment_order(order) if statistic is Grouping.central_moment else 0
    return session.evaluate(
        by_group, (target, groups, weights or 1.0), (statistic, None if ngroups == -1 else ngroups, power)
    )


@builtin("rowClassMeet", "rcm", any_labels=True)
def row_class_meet(session: Session, A: Matrix, B: Matrix) -> tuple[Matrix, Matrix]:
    """Within a row, cells are in one class if they agree in A and in B, and are 0 in neither. B may be one row.

    Gives the number of each cell's class, and its size.
    """
    if B.shape not in (A.shape, (1, A.shape.cols)):
        raise ShapeError(f"rowClassMeet: B must be {A.shape} like A, or one such row, but it is {B.shape}")
    return session.evaluate(class_meet, (A, B))
