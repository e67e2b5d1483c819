"""Decides which hops are stored, and which are computed inside the loops of their users.

Computing a cheap cell op twice beats writing it out. A move of cells, such as a slice or a reshape, costs nothing: it
passes down through the cell ops below it, and changes the strides with which the loop loads.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from dslc.hops.node import Hop, users_of
from dslc.lops.layout import Orders, relayout
from dslc.lops.placement import Placement
from dslc.ops import reorg
from dslc.ops.axes import moved_strides
from dslc.ops.cell import CellOp
from dslc.ops.reduce import Reduction
from dslc.ops.strides import Strides, borders, dense
from dslc.values.matrix import Shape

_MAX_EXPRESSION = 64  # terms that one stored hop may inline or read
_MAX_BROADCAST = 32  # terms behind a vector or scalar that may be recomputed for every cell
_MAX_REREAD = 2  # matrices behind a value that may be recomputed for every user
_MAX_AWAITED = 4  # large results that must all exist at once for one loop; see `awaits_too_much`
_AWAITED_CELLS = 1 << 22  # which so many are always allowed
_SMALL_BLOCK = 4  # times smaller than its matrix, so that copying it beats copying the matrix

Term: TypeAlias = tuple[Hop, tuple[Hop, ...]]  # a hop, and the moves between it and the loop, its own user first
Borders: TypeAlias = frozenset[tuple[int, int]]  # where a loop must split the rows (0) or columns (1) into digits


class Expression(NamedTuple):
    """A hop with all that is inlined into it."""

    computed: frozenset[Term]
    loads: dict[Term, Strides]  # stored matrices, as the hop sees them
    numbers: frozenset[Hop]
    borders: Borders = frozenset()

    @property
    def size(self) -> int:
        return len(self.computed) + len(self.loads) + len(self.numbers)

    @property
    def costly(self) -> bool:
        return any(isinstance(hop.op, CellOp) and hop.op.costly for hop, _ in self.computed)

    @property
    def matrices(self) -> set[Hop]:
        return {hop for hop, _ in self.loads}


def awaits_too_much(read: Iterable[Hop]) -> bool:
    """Whether reading these together keeps too much alive, as gathering all turns of a script's loop would."""
    sizes = [hop.shape.cells for hop in read if hop.inputs and not hop.op.view]
    return len(sizes) > _MAX_AWAITED and sum(sizes) > max(_AWAITED_CELLS, _MAX_AWAITED * max(sizes))


def borders_of(strides: Iterable[Strides]) -> Borders:
    return frozenset((side, border) for each in strides for side in (0, 1) for border in borders(each[side]))  # type: ignore[arg-type]


def can_nest(found: Borders) -> bool:
    """Whether one nest of loops has them all, which it has not for the digits 2 x 3 and 3 x 2."""
    return not any(inner[0] == outer[0] and outer[1] % inner[1] for inner, outer in pairwise(sorted(found)))


def domain_of(hop: Hop) -> Shape:
    """The cells over which the loop for this hop runs."""
    return hop.inputs[0].shape if isinstance(hop.op, Reduction) else hop.inputs[1].shape if is_write(hop) else hop.shape


def is_write(hop: Hop) -> bool:
    return hop.op is reorg.insert


def store_strides(hop: Hop, order: str | None) -> Strides:
    """Where the loop for a hop puts each cell."""
    strides: Strides | None = dense(hop.shape, order)
    assert strides is not None
    if is_write(hop):
        strides = strides.block(*hop.inputs[2:], domain_of(hop))  # type: ignore[call-arg,arg-type]
    elif isinstance(hop.op, Reduction) and hop.params[0].spread:
        strides = moved_strides(strides, hop.params[0].spread)
    assert strides is not None
    return strides


def _has_a_loop(hop: Hop) -> bool:
    is_loop = isinstance(hop.op, CellOp | Reduction) or hop.op.moves or hop.op is reorg.fill or is_write(hop)
    return bool(is_loop) and all(each.shape.cells for each in (hop, *hop.inputs))


def _base(hop: Hop) -> Hop:
    while hop.op.view:
        hop = hop.inputs[0]
    return hop


def _is_small_beside(block: Shape, whole: Hop) -> bool:
    return block.cells * _SMALL_BLOCK <= whole.shape.cells


class Inliner:
    """A hop without an expression has a kernel of its own. A stored transpose or reshape is one of these."""

    def __init__(
        self, hops: Sequence[Hop], outputs: Sequence[Hop], placements: Mapping[Hop, Placement], orders: Orders
    ) -> None:
        self.expressions: dict[Hop, Expression] = {}
        self._orders, self._users = orders, users_of(hops)
        self._loops = set(filter(_has_a_loop, hops))
        targets = {hop.inputs[0] for hop in hops if is_write(hop)}
        # These are copied out before their matrix is written to, which can then happen in place.
        self.rescued = {
            hop
            for hop in hops
            if hop.op is reorg.window and _base(hop.inputs[0]) in targets and _is_small_beside(hop.shape, hop.inputs[0])
        }
        self.stored = {*outputs, *targets, *self.rescued}
        for hop in reversed(hops):
            if (
                hop not in self._loops
                or isinstance(hop.op, Reduction)
                or hop.op is relayout
                or is_write(hop)
                or any(
                    user not in self._loops or placements[user].device != placements[hop].device
                    for user in self._users[hop]
                )
            ):
                self.stored.add(hop)
            if hop.op.view and hop in self.stored:
                self._loops.discard(hop)
        # Storing an operand after all changes what its earlier users load.
        while False in [self._decide(hop) for hop in hops if hop in self._loops]:
            self.expressions.clear()

    def _decide(self, hop: Hop) -> bool:
        """Tells whether it has left its operands as they were."""
        expression = self._expression(hop)
        inlined = [each for each in hop.inputs if each not in self.stored]
        if hop.op.view and (expression is None or not inlined or not self._worth_inlining(hop, expression)):
            self._loops.remove(hop)
            self.stored.update((hop, *inlined))
            return not inlined
        if expression is None or (is_write(hop) and inlined and self._would_copy_target(hop, expression)):
            self.stored.update(inlined)
            expression = self._expression(hop)
        else:
            inlined = []
        assert expression is not None
        self.expressions[hop] = expression
        if hop not in self.stored and not self._worth_inlining(hop, expression):
            self.stored.add(hop)
        return not inlined

    def _would_copy_target(self, write: Hop, expression: Expression) -> bool:
        target, block = write.inputs[:2]
        return _is_small_beside(block.shape, target) and _base(target) in map(_base, expression.matrices)

    def _operand(self, hop: Hop) -> Expression:
        if hop.is_number:
            return Expression(frozenset(), {}, frozenset([hop]))
        if hop in self.stored:
            return Expression(frozenset(), {(hop, ()): dense(hop.shape, self._orders[hop])}, frozenset())
        return self.expressions[hop]

    def _expression(self, hop: Hop) -> Expression | None:
        """None if its operands lie so that one loop cannot read them."""
        parts = [self._operand(each) for each in hop.inputs[is_write(hop) :]]
        numbers = frozenset().union(*(part.numbers for part in parts))
        if hop.op.moves:
            loads = {}
            for (source, moves), strides in parts[0].loads.items():
                moved = hop.op.moves(strides.broadcast(hop.inputs[0].shape), *hop.inputs[1:], *hop.params)
                if moved is None:
                    return None
                loads[source, (*moves, hop)] = moved
            computed = frozenset((each, (*moves, hop)) for each, moves in parts[0].computed)
            found = borders_of(loads.values())
        else:
            loads = {term: strides for part in parts for term, strides in part.loads.items()}
            computed = frozenset().union(*(part.computed for part in parts))
            found = frozenset().union(*(part.borders for part in parts))
            if isinstance(hop.op, Reduction) and hop.params[0].spread:
                found |= borders_of([store_strides(hop, "C")])
        return Expression(computed | {(hop, ())}, loads, numbers, found) if can_nest(found) else None

    def _worth_inlining(self, hop: Hop, expression: Expression) -> bool:
        users, size = self._users[hop], expression.size
        repeated = any(domain_of(user).cells > hop.shape.cells for user in users)
        if repeated and (expression.costly or size > _MAX_BROADCAST):
            return False
        if size > _MAX_EXPRESSION or awaits_too_much(expression.matrices):
            return False
        if len(users) > 1:
            reread = sum(each.shape.cells >= hop.shape.cells for each, _ in expression.loads)
            return not expression.costly and reread <= _MAX_REREAD
        return True
