"""The rewrite driver: applies rules and expansions bottom-up, and merges hops that compute the same thing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from dslc.hops.node import Hop, in_order
from dslc.ops.op import Op

Rewrite: TypeAlias = Callable[[Hop], Hop | None]


class Rule(NamedTuple):
    """`example` is an expression that triggers the rule; the tests run it."""

    rewrite: Rewrite
    ops: tuple[Op, ...]
    example: str
    absorbs: bool  # it takes over the work of its first input, so nothing else may need that input

    @property
    def name(self) -> str:
        return self.rewrite.__name__


class RuleSet(list[Rule]):
    def rule(self, *ops: Op, example: str, absorbs: bool = False) -> Callable[[Rewrite], Rewrite]:
        def register(rewrite: Rewrite) -> Rewrite:
            self.append(Rule(rewrite, ops, example, absorbs))
            return rewrite

        return register


def rewrite(outputs: Sequence[Hop], rules: Sequence[Rule], fired: Counter[str]) -> list[Hop]:
    by_op: dict[Op, list[Rule]] = {}
    for rule in rules:
        for op in rule.ops:
            by_op.setdefault(op, []).append(rule)
    hops = in_order(outputs)
    original_uses = Counter([*outputs, *(operand for hop in hops for operand in hop.inputs)])
    uses: Counter[Hop] = Counter()
    done: dict[Hop, Hop] = {}
    known: dict[tuple[Any, ...], Hop] = {}

    def simplified(hop: Hop) -> Hop:
        """Recurses only into what a rule has just built."""
        if hop not in done:
            inputs = tuple([simplified(operand) for operand in hop.inputs])
            key = (hop.op, inputs, hop.params, hop.pin)
            if key not in known:
                known[key] = result = first_match(hop.with_inputs(inputs))
                done[result] = result
            done[hop] = known[key]
        return done[hop]

    def first_match(hop: Hop) -> Hop:
        for rule in by_op.get(hop.op, ()):
            if (not rule.absorbs or uses[hop.inputs[0]] == 1) and (replacement := rule.rewrite(hop)):
                assert replacement.shape == hop.shape and not replacement.is_number, rule.name
                fired[rule.name] += 1
                return simplified(replacement)
        if hop.op.expansion:
            fired[f"expand_{hop.op.name}"] += 1
            return simplified(hop.expanded())
        return hop

    for hop in hops:
        uses[simplified(hop)] += original_uses[hop]
    return [done[hop] for hop in outputs]
