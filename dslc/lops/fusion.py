"""Gathers cell ops and reductions into groups that each make one pass over memory.

First each cell op is either stored, or inlined into every user; computing a cheap op twice beats writing it out. Then
each stored op and each reduction joins a recent group over the same cells, if that makes no cycle. Layers are never
matched by name or shape, so a user's own get the same treatment as ours.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dslc.hops.node import Hop, after_their_inputs, matrix_input, users_of
from dslc.lops.layout import Orders, relayout
from dslc.lops.placement import PINNED, Placement
from dslc.ops import reorg
from dslc.ops.cell import CellOp, ChannelOp
from dslc.ops.reduce import Reduction

_MAX_EXPRESSION = 64  # hops that one stored hop may inline or read
_MAX_GROUP = 160
_MAX_GROUP_MATRICES = 32
_MAX_GROUP_RESULTS = 12  # each reduction takes shared memory on a GPU
_MAX_BROADCAST = 32  # hops behind a vector or scalar that may be recomputed for every cell
_MAX_REREAD = 2  # matrices behind a value that may be recomputed for every user
_RECENT_GROUPS = 12
_SHORT_LOOP = 8192
_MAX_AWAITED = 4  # large results that must all exist at once for one loop; see `awaits_too_much`
_AWAITED_CELLS = 1 << 22  # which so many are always allowed


def is_fusable(hop: Hop) -> bool:
    is_loop = isinstance(hop.op, CellOp | Reduction) or hop.op is reorg.fill
    return is_loop and all(each.shape.cells for each in (hop, *hop.inputs))


def awaits_too_much(read: Iterable[Hop]) -> bool:
    """Whether reading these together keeps too much alive, as gathering all turns of a script's loop would."""
    sizes = [hop.shape.cells for hop in read if hop.inputs and not hop.op.view]
    return sum(sizes) > max(_AWAITED_CELLS, _MAX_AWAITED * max(sizes, default=0))


def channels_of(hop: Hop) -> int:
    """Into how many channels this op itself splits the columns, or 0."""
    if isinstance(hop.op, ChannelOp):
        return hop.inputs[1].shape.rows
    return hop.params[0].channels if isinstance(hop.op, Reduction) else 0


class _Expression(NamedTuple):
    """A hop with all that is inlined into it."""

    computed: frozenset[Hop]
    read: frozenset[Hop]  # stored matrices, and numbers
    channels: int

    @property
    def size(self) -> int:
        return len(self.computed) + len(self.read)

    @property
    def costly(self) -> bool:
        return any(isinstance(hop.op, CellOp) and hop.op.costly for hop in self.computed)


class Step:
    """One op with a kernel of its own, or a fused group."""

    def __init__(self, first: Hop, placement: Placement) -> None:
        self.placement = placement
        self.roots: list[Hop] = []
        self.computed: set[Hop] = set()
        self.read: set[Hop] = set()
        self.needs: dict[Step, None] = {}
        self.users: list[Step] = []
        self.fused = is_fusable(first)
        self.domain = (first.inputs[0] if isinstance(first.op, Reduction) else first).shape
        self.channels = 0
        self.order: str | None = None
        self.scope: object = None  # of its reductions


def fuse(
    hops: Sequence[Hop], outputs: Sequence[Hop], placements: Mapping[Hop, Placement], orders: Orders
) -> list[Step]:
    """The steps in an order in which they can run."""
    grouper = _Grouper(placements, orders)
    stored = _stored_hops(hops, set(outputs), placements)
    expressions: dict[Hop, _Expression] = {}
    for hop in hops:
        if hop.is_number or hop.op is matrix_input:
            continue
        if is_fusable(hop):
            expressions[hop] = _expression(hop, expressions, stored)
        if hop in stored:
            grouper.add(hop, expressions.get(hop) or _Expression(frozenset([hop]), frozenset(hop.inputs), 0))
    steps = sorted(grouper.steps, key=lambda step: step.roots[-1].origin)
    return after_their_inputs(steps, lambda step: step.needs)


def _expression(hop: Hop, expressions: Mapping[Hop, _Expression], stored: set[Hop]) -> _Expression:
    computed, read, channels = {hop}, set(), channels_of(hop)
    for operand in hop.inputs:
        if operand in stored or operand not in expressions:
            read.add(operand)
        else:
            inner = expressions[operand]
            computed |= inner.computed
            read |= inner.read
            channels = channels or inner.channels
    return _Expression(frozenset(computed), frozenset(read), channels)


def _stored_hops(hops: Sequence[Hop], outputs: set[Hop], placements: Mapping[Hop, Placement]) -> set[Hop]:
    users = users_of(hops)
    fusable = set(filter(is_fusable, hops))
    stored = set(hops) - fusable
    expressions: dict[Hop, _Expression] = {}
    for hop in hops:
        if hop not in fusable:
            continue
        channels = channels_of(hop)
        for operand in hop.inputs:
            if operand not in stored and (inner := expressions[operand].channels):
                channels = channels or inner
                if inner != channels:
                    stored.add(operand)
        expression = expressions[hop] = _expression(hop, expressions, stored)
        device = placements[hop].device
        if (
            hop in outputs
            or isinstance(hop.op, Reduction)
            or hop.op is relayout
            or any(user not in fusable or placements[user].device != device for user in users[hop])
            or not _worth_inlining(hop, expression, users[hop])
        ):
            stored.add(hop)
    return stored


def _worth_inlining(hop: Hop, expression: _Expression, users: Sequence[Hop]) -> bool:
    repeated = any(user.shape.cells > hop.shape.cells for user in users)
    if repeated and (expression.costly or expression.size > _MAX_BROADCAST):
        return False
    if awaits_too_much(expression.read):
        return False
    if len(users) > 1:
        reread = sum(each.shape == hop.shape and not each.is_number for each in expression.read)
        return not expression.costly and reread <= _MAX_REREAD and expression.size <= _MAX_EXPRESSION
    return expression.size <= _MAX_EXPRESSION


class _Grouper:
    def __init__(self, placements: Mapping[Hop, Placement], orders: Orders) -> None:
        self.steps: list[Step] = []
        self._placements = placements
        self._orders = orders
        self._producers: dict[Hop, Step] = {}
        self._recent: deque[Step] = deque(maxlen=_RECENT_GROUPS)

    def add(self, root: Hop, expression: _Expression) -> None:
        alone = Step(root, self._placements[root])
        alone.channels = expression.channels
        if isinstance(root.op, Reduction):
            alone.scope, alone.order = root.params[0], self._orders[root.inputs[0]]
        else:
            # A value that could have either order is stored row by row.
            alone.order = self._orders[root] or (None if root.shape.is_vector else "C")
        needs = sorted(
            {self._producers[hop] for hop in expression.read if hop in self._producers},
            key=lambda step: step.roots[0].origin,
        )
        candidates = reversed(self._recent) if alone.fused else ()
        step = next((group for group in candidates if self._can_join(group, alone, expression, needs)), alone)
        if step is alone:
            self.steps.append(step)
            if step.fused:
                self._recent.append(step)

        for hop in expression.computed:
            if hop.pin and self._placements[hop].reason.startswith(PINNED):
                step.placement = self._placements[hop]
        step.roots.append(root)
        step.computed |= expression.computed
        step.read |= expression.read - step.computed.intersection(step.roots)
        step.channels, step.order = step.channels or alone.channels, step.order or alone.order
        step.scope = step.scope or alone.scope
        for needed in needs:
            if needed is not step and needed not in step.needs:
                step.needs[needed] = None
                needed.users.append(step)
        self._producers[root] = step

    def _can_join(self, group: Step, alone: Step, expression: _Expression, needs: Sequence[Step]) -> bool:
        if group.domain != alone.domain or group.placement.device != alone.placement.device:
            return False
        for ours, theirs in ((group.channels, alone.channels), (group.order, alone.order), (group.scope, alone.scope)):
            if ours and theirs and ours != theirs:
                return False
        from_group = expression.read.intersection(group.roots)
        if any(isinstance(hop.op, Reduction) for hop in from_group):
            return False
        shares = any(hop.shape == group.domain and not hop.is_number for hop in expression.read & group.read)
        # Unrelated neighbours save only a call, which counts if they are short or need a second stage.
        cheap_together = group.domain.cells < _SHORT_LOOP or (alone.scope and group.scope)
        if not (from_group or shares or (cheap_together and group is self.steps[-1] and len(group.roots) <= 2)):
            return False
        if len(group.roots) >= _MAX_GROUP_RESULTS:
            return False
        read = group.read | expression.read
        if len(read) + len(group.computed | expression.computed) > _MAX_GROUP or awaits_too_much(read - from_group):
            return False
        if sum(not hop.is_number for hop in read) + len(group.roots) >= _MAX_GROUP_MATRICES:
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
