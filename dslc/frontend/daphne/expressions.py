"""Lowers expressions, giving each its type."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from dslc import ir
from dslc.base.errors import ScriptError, did_you_mean, plural
from dslc.base.source import Span
from dslc.frontend.daphne import syntax
from dslc.frontend.daphne.builder import Builder, written_at
from dslc.frontend.daphne.hints import check_hint
from dslc.frontend.daphne.literals import argument_value
from dslc.frontend.daphne.mistakes import advice_for
from dslc.frontend.daphne.scopes import File, Variable
from dslc.library.daphne import casts, constructors, indexing, wholes
from dslc.library.daphne.rules import accepted
from dslc.library.daphne.types import UNCHECKED, Operand, common, scalar


def is_unchecked(*operands: Any) -> bool:
    return any(
        each.type == UNCHECKED if isinstance(each, Operand) else isinstance(each, list | tuple) and is_unchecked(*each)
        for each in operands
    )


class ExpressionLowering(Builder, ABC):
    def __init__(self, file: File) -> None:
        super().__init__(file)
        self.variables: dict[str, Variable] = {}
        self.ended: set[str] = set()  # the names whose blocks are over
        self.function: syntax.Function | None = None

    @abstractmethod
    def call(self, node: syntax.Call, count: int | None) -> Sequence[Operand]:
        """`count` is how many results are taken, or None if they are dropped."""

    def all_values(self, node: syntax.Expression, count: int | None = None) -> Sequence[Operand]:
        return self.call(node, count) if isinstance(node, syntax.Call) else [self.value(node)]

    def values(self, node: syntax.Expression, count: int) -> Sequence[Operand]:
        results = self.all_values(node, count)
        if len(results) == count:
            return results
        name = node.name if isinstance(node, syntax.Call) else "this expression"
        if not results:
            raise self.error(f"{name} gives no result, but its value is used", node.span)
        taken = "1 is taken" if count == 1 else f"{count} are taken"
        hint = f"take all of them, as in {', '.join('abcdefgh'[: len(results)])} = {name}(...);"
        message = f"{name} gives {plural(len(results), 'result')}, but {taken}"
        raise self.error(message, node.span, hint if len(results) > 1 else None)

    def value(self, node: syntax.Expression) -> Operand:
        match node:
            case syntax.Literal():
                return Operand(scalar(node.value_type), ir.Const(node.value, node.span), node.value)
            case syntax.Variable():
                return self.read(node.name, node.span)
            case syntax.Call():
                return self.values(node, 1)[0]
            case syntax.Chain():
                return self._chain(node)
        with self.at(_NAMES[type(node)], node.span):
            match node:
                case syntax.Argument():
                    return self._argument(node.name)
                case syntax.Choice():
                    return self._choice(node)
                case syntax.Cast():
                    return written_at(self._cast(node), node.span)
                case syntax.Part():
                    return self._part(node)
            return self._literal(node)

    def read(self, name: str, span: Span) -> Operand:
        if name not in self.variables:
            raise self.error(f"undefined variable {name}", span, self._hint_for(name))
        slot, declared, constant, _ = self.variables[name]
        return Operand(declared, ir.Var(slot, span) if constant is None else ir.Const(constant, span), constant)

    def _hint_for(self, name: str) -> str | None:
        if name in self.ended:
            return "it was first set inside a block, a branch or a loop, and is gone after it; set it before that"
        if name in self.file.functions:
            return f"{name} is a function: call it, or pass it to map"
        if self.function and name in ir.assigned_in(self.file.unit.module.body):
            return "a function sees only its parameters, so pass it as one"
        return advice_for(name) or did_you_mean(name, [*self.variables, "true", "false", "nan", "inf"])

    def condition(self, node: syntax.Expression) -> ir.Atom:
        return self._truth(self.value(node), node.span)

    def _truth(self, value: Operand, span: Span) -> ir.Atom:
        if value.truth is not None and self.made([value]):
            self.block.pop()  # it made a number of the boolean
        with self.at("a condition", span):
            truth = value if value.type == UNCHECKED else accepted(self, value, "Flag", "a condition")
        return truth.atom._replace(span=span)

    def _chain(self, node: syntax.Chain) -> Operand:
        left = self.value(node.first)
        for step in node.steps:
            right = self.value(step.operand)
            with self.at(step.operator, step.span):
                if step.hint:
                    check_hint(step.hint, step.operator)
                left = self.unchecked() if is_unchecked(left, right) else self.builtin(step.operator, left, right)
                is_by_zero = isinstance(step.operand, syntax.Literal) and step.operand.value == 0
                if step.operator in ("/", "%") and is_by_zero and left.value and left.value.is_whole:
                    raise wholes.division_by_zero()
            left = written_at(left, Span(node.first.span.start, step.operand.span.end))
        return left

    def _argument(self, name: str) -> Operand:
        compilation = self.file.compilation
        if name in compilation.arguments:
            return self.constant(*argument_value(name, compilation.arguments[name]))
        if compilation.errors is None:
            raise ScriptError(f"the argument ${name} was not given", f"pass it with {name}=VALUE")
        return self.unchecked()

    def _choice(self, node: syntax.Choice) -> Operand:
        """Both values are computed, whatever the condition."""
        test, *arms = map(self.value, (node.condition, node.then, node.otherwise))
        if is_unchecked(test, *arms):
            return self.unchecked()
        if test.kind == "matrix":
            return self.builtin("?:", test, *arms)
        if (gives := common(arms[0].type, arms[1].type)) is None:
            hint = "cast one of them" if arms[0].kind == arms[1].kind else None
            raise ScriptError(
                f"the two values of ?: must have one type, but they are {arms[0].type} and {arms[1].type}", hint
            )
        arms = [casts.conformed(self, each, gives) for each in arms]
        if isinstance(truth := self._truth(test, node.condition.span), ir.Const):
            return arms[not truth.value]
        result = self.temporary()
        then, otherwise = (ir.Assign((result.name,), each.atom) for each in arms)
        self.block.append(ir.If(truth, [then], [otherwise]))
        return Operand(gives, result)

    def _cast(self, node: syntax.Cast) -> Operand:
        operand = self.value(node.operand)
        self.name = f"as.{node.kind or node.value_type}"
        if is_unchecked(operand):
            return operand
        if node.kind == "matrix" and node.value_type:
            return casts.matrix_in(self, operand, node.value_type)
        if node.kind == "frame" and node.value_type:
            raise ScriptError(
                "a cast to a frame cannot set a value type", f"write as.frame(as.matrix<{node.value_type}>(...))"
            )
        operand = self.builtin(self.name, operand) if node.kind else operand
        return self.cast(operand, node.value_type) if node.value_type else operand

    def index(self, node: syntax.Expression | syntax.Range | None) -> Any:
        if isinstance(node, syntax.Range):
            return indexing.Span(*(each and self.value(each) for each in node))
        return node and self.value(node)

    def _part(self, node: syntax.Part) -> Operand:
        operands = self.value(node.target), self.index(node.rows), self.index(node.cols)
        if is_unchecked(*operands):
            return self.unchecked()
        return indexing.filtered(self, *operands) if node.by_marks else indexing.read(self, *operands)

    def _literal(self, node: syntax.MatrixLiteral | syntax.FrameLiteral) -> Operand:
        def each_of(nodes: Sequence[syntax.Expression]) -> list[Operand]:
            return list(map(self.value, nodes))

        def made_by(make: Callable[..., Operand], *parts: Any) -> Operand:
            return self.unchecked() if is_unchecked(*parts) else make(self, *parts)

        if isinstance(node, syntax.MatrixLiteral):
            return made_by(constructors.matrix_literal, each_of(node.cells), *map(self.index, (node.rows, node.cols)))
        if node.rows is None:
            return made_by(constructors.frame_literal, each_of(node.labels), each_of(node.columns))
        return made_by(constructors.frame_by_rows, each_of(node.labels), list(map(each_of, node.rows)))


_NAMES = {
    syntax.Argument: "an argument",
    syntax.Choice: "?:",
    syntax.Cast: "a cast",
    syntax.Part: "[]",
    syntax.MatrixLiteral: "a matrix literal",
    syntax.FrameLiteral: "a frame literal",
}
