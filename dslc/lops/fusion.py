"""Gathers cell ops, moves and reductions into groups that each make one pass over memory.

Each stored hop, with all that is inlined into it, joins a recent group over the same cells, if that makes no cycle.
Layers are never matched by name or shape, so a user's own get the same treatment as ours.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence

from dslc.hops.node import Hop, after_their_inputs, matrix_input
from dslc.lops.expressions import Borders, Expression, Inliner, Term, awaits_too_much, can_nest, domain_of, is_write
from dslc.lops.layout import Orders
from dslc.lops.placement import PINNED, Placement
from dslc.ops.reduce import Reduction
from dslc.ops.strides import Strides

_MAX_GROUP = 160
_MAX_GROUP_MATRICES = 32
_MAX_GROUP_RESULTS = 12  # each reduction takes shared memory on a GPU
_RECENT_GROUPS = 12
_SHORT_LOOP = 8192


class Step:
    """One op with a kernel of its own, or a fused group."""

    def __init__(self, root: Hop, expression: Expression | None, placement: Placement, orders: Orders) -> None:
        self.placement = placement
        self.roots = [root]
        self.needs: dict[Step, None] = {}
        self.users: list[Step] = []
        self.fused = expression is not None
        self.domain = domain_of(root)
        self.computed: set[Term] = set(expression.computed if expression else [(root, ())])
        self.loads: dict[Term, Strides] = dict(expression.loads) if expression else {}
        self.read: set[Hop] = expression.matrices | expression.numbers if expression else set(root.inputs)
        self.read.update(root.inputs[:1] if is_write(root) else ())
        self.borders: Borders = expression.borders if expression else frozenset()
        self.scope: object = None  # of its reductions
        if isinstance(root.op, Reduction):
            self.scope, self.order = root.params[0], orders[root.inputs[0]]
            if root.params[0].spread and not self.domain.is_vector:
                self.order = self.order or "C"  # its results are laid out for that
        else:
            # A value that could have either order is stored row by row.
            self.order = orders[root] or (None if root.shape.is_vector else "C")

    def absorb(self, other: Step) -> None:
        self.computed |= other.computed
        self.loads.update((term, strides) for term, strides in other.loads.items() if term[0] not in self.roots)
        self.read |= other.read.difference(self.roots)
        self.roots += other.roots
        self.borders |= other.borders
        self.order, self.scope = self.order or other.order, self.scope or other.scope


def fuse(
    hops: Sequence[Hop], outputs: Sequence[Hop], placements: Mapping[Hop, Placement], orders: Orders
) -> list[Step]:
    """The steps in an order in which they can run."""
    inliner, grouper = Inliner(hops, outputs, placements, orders), _Grouper()
    for hop in hops:
        if hop in inliner.stored and not (hop.is_number or hop.op is matrix_input):
            step = Step(hop, inliner.expressions.get(hop), placements[hop], orders)
            computed = [each for each, _ in step.computed if each.pin]
            step = grouper.add(step, may_join=step.fused and not is_write(hop) and hop not in inliner.rescued)
            for each in computed:
                if placements[each].reason.startswith(PINNED):
                    step.placement = placements[each]
    steps = sorted(grouper.steps, key=lambda step: step.roots[-1].origin)
    return after_their_inputs(steps, lambda step: step.needs)


class _Grouper:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._producers: dict[Hop, Step] = {}
        self._recent: deque[Step] = deque(maxlen=_RECENT_GROUPS)

    def add(self, alone: Step, may_join: bool) -> Step:
        """Gives the step that now holds its one root."""
        needs = sorted(
            {self._producers[hop] for hop in alone.read if hop in self._producers},
            key=lambda step: step.roots[0].origin,
        )
        candidates = reversed(self._recent) if may_join else ()
        step = next((group for group in candidates if self._can_join(group, alone, needs)), alone)
        if step is not alone:
            step.absorb(alone)
        else:
            self.steps.append(step)
            if may_join:
                self._recent.append(step)
        for needed in needs:
            if needed is not step and needed not in step.needs:
                step.needs[needed] = None
                needed.users.append(step)
        self._producers[alone.roots[0]] = step
        return step

    def _can_join(self, group: Step, alone: Step, needs: Sequence[Step]) -> bool:
        if group.domain != alone.domain or group.placement.device != alone.placement.device:
            return False
        for ours, theirs in ((group.order, alone.order), (group.scope, alone.scope)):
            if ours and theirs and ours != theirs:
                return False
        from_group = alone.read.intersection(group.roots)
        if any(isinstance(hop.op, Reduction) for hop in from_group):
            return False
        if from_group and any(moves and hop in from_group for hop, moves in alone.loads):
            return False
        shares = any(hop.shape.cells >= group.domain.cells for hop, _ in alone.loads.keys() & group.loads.keys())
        # Unrelated neighbours save only a call, which counts if they are short or need a second stage.
        cheap_together = group.domain.cells < _SHORT_LOOP or (alone.scope and group.scope)
        if not (from_group or shares or (cheap_together and group is self.steps[-1] and len(group.roots) <= 2)):
            return False
        if len(group.roots) >= _MAX_GROUP_RESULTS or not can_nest(group.borders | alone.borders):
            return False
        read = group.read | alone.read
        if len(read) + len(group.computed | alone.computed) > _MAX_GROUP or awaits_too_much(read - from_group):
            return False
        if len(group.loads.keys() | alone.loads.keys()) + len(group.roots) >= _MAX_GROUP_MATRICES:
            return False
        return not _leads_to(group, {step for step in needs if step is not group})


def _leads_to(start: Step, targets: set[Step]) -> bool:
    seen, unvisited = set(), [start]
    while unvisited and targets:
        for user in unvisited.pop().users:
            if user in targets:
                return True
            if user not in seen:
                seen.add(user)
                unvisited.append(user)
    return False
