"""Builds the syntax tree as the parser reduces. Each method has the name of a rule of the grammar."""

from __future__ import annotations

from typing import Any

from lark import Token, Transformer, v_args

from dslc.base.errors import ScriptError, did_you_mean
from dslc.base.source import Place, Source, Span
from dslc.frontend.daphne import syntax
from dslc.frontend.daphne.literals import literal
from dslc.library.daphne.types import Type, matrix, scalar
from dslc.values.value_types import BY_WORD, SIZE, ValueType

_VALUE_TYPES = {word: each for word, each in BY_WORD.items() if each is not SIZE}
_DATA_TYPES = ("scalar", "matrix", "frame")
_FOREIGN_TYPES = {"double": "f64", "float": "f32", "int": "si64", "integer": "si64", "string": "str", "boolean": "bool"}


def _span(first: Any, last: Any = None) -> Span:
    start, end = (
        Span(each.start_pos or 0, each.end_pos or 0) if isinstance(each, Token) else each.span
        for each in (first, last or first)
    )
    return Span(start.start, end.end)


def _hint(token: Token | None) -> str | None:
    return token and token[2:].strip()


@v_args(inline=True)
class TreeBuilder(Transformer):
    source: Source

    def _error(self, message: str, where: Any, hint: str | None = None) -> ScriptError:
        return ScriptError(message, hint, Place(self.source, _span(where)))

    def _as_list(self, *items: Any) -> list[Any]:
        return list(items)

    start = expressions = parameters = types = column = _as_list

    def block(self, opening: Token, *rest: Any) -> syntax.Block:
        return syntax.Block(_span(opening), list(rest[:-1]))

    def evaluate(self, value: Any) -> syntax.Assignment:
        return syntax.Assignment(value.span, [], value)

    def assign(self, targets: list[Any], sign: Token, value: Any) -> syntax.Assignment:
        for each in targets:
            variable = each.target if isinstance(each, syntax.Part) and not each.by_marks else each
            if not isinstance(variable, syntax.Variable):
                hint = "take several results with a, b = f();" if isinstance(each, syntax.MatrixLiteral) else None
                raise self._error("only a variable, or X[rows, cols] of one, can be assigned", each, hint)
        return syntax.Assignment(_span(targets[0], value), targets, value)

    def branch(self, keyword: Token, condition: Any, then: Any, otherwise: Any) -> syntax.Branch:
        if isinstance(otherwise, syntax.Branch):
            otherwise.arms.append((condition, then))
            return otherwise._replace(span=_span(keyword))
        return syntax.Branch(_span(keyword), [(condition, then)], otherwise)

    def while_loop(self, keyword: Token, condition: Any, body: Any) -> syntax.While:
        return syntax.While(_span(keyword), condition, body, tests_last=False)

    def do_loop(self, keyword: Token, body: Any, _: Token, condition: Any) -> syntax.While:
        return syntax.While(_span(keyword), condition, body, tests_last=True)

    def for_loop(self, keyword: Token, name: Token, first: Any, last: Any, step: Any, body: Any) -> syntax.For:
        return syntax.For(_span(keyword), self.variable(name), [first, last, *filter(None, [step])], body)

    def function(self, name: Token, parameters: list[Any], results: Any, body: syntax.Block) -> syntax.Function:
        seen = set()
        for each in parameters:
            if each.name in seen:
                raise self._error(f"{name} has two parameters named {each.name}", each)
            seen.add(each.name)
        return syntax.Function(_span(name), str(name), parameters, results, body)

    def parameter(self, name: Token, declared: Type | None) -> syntax.Parameter:
        return syntax.Parameter(_span(name), str(name), declared)

    def _value_type(self, word: str, where: Token) -> ValueType:
        if word not in _VALUE_TYPES:
            hint = did_you_mean(_FOREIGN_TYPES.get(word.lower(), word), [*_VALUE_TYPES, "matrix"])
            raise self._error(f"unknown type {word}", where, hint or f"the value types are {', '.join(_VALUE_TYPES)}")
        return _VALUE_TYPES[word]

    def type(self, name: Token, _: Token | None, inner: Token | None, __: Token | None) -> Type:
        if name == "matrix":
            return matrix(self._value_type(inner, inner) if inner else None)
        if name in _DATA_TYPES or inner:
            hint = "leave the type out, or write a value type such as f64, or matrix<f64>"
            raise self._error(f"a function cannot declare the type {name}{f'<{inner}>' if inner else ''}", name, hint)
        return scalar(self._value_type(name, name))

    def give_back(self, keyword: Token, values: list[Any] | None) -> syntax.Return:
        return syntax.Return(_span(keyword), values or [])

    def import_file(self, keyword: Token, path: Token, alias: Token | None) -> syntax.Import:
        return syntax.Import(_span(path), path[1:-1], alias and alias[1:-1])

    def choice(self, condition: Any, then: Any, otherwise: Any) -> syntax.Choice:
        return syntax.Choice(_span(condition, otherwise), condition, then, otherwise)

    def binary(self, left: Any, operator: Token, *rest: Any) -> syntax.Chain:
        step = syntax.Step(_span(operator), str(operator), rest[-1], _hint(rest[0]) if len(rest) > 1 else None)
        first, steps = (left.first, left.steps) if isinstance(left, syntax.Chain) else (left, [])
        steps.append(step)
        return syntax.Chain(_span(left, rest[-1]), first, steps)

    def unary(self, sign: Token, operand: Any) -> Any:
        return operand if sign == "+" else syntax.Call(_span(sign, operand), "-", [operand], [None])

    def part(self, target: Any, rows: Any, cols: Any, closing: Token) -> syntax.Part:
        return syntax.Part(_span(target, closing), target, rows, cols, by_marks=False)

    def filtered(self, target: Any, rows: Any, cols: Any, closing: Token) -> syntax.Part:
        return syntax.Part(_span(target, closing), target, rows, cols, by_marks=True)

    def span(self, start: Any, stop: Any) -> syntax.Range:
        return syntax.Range(start, stop)

    def variable(self, name: Token) -> syntax.Variable:
        return syntax.Variable(_span(name), str(name))

    def argument(self, name: Token) -> syntax.Argument:
        return syntax.Argument(_span(name), name[1:])

    def literal(self, text: Token) -> syntax.Literal:
        try:
            return syntax.Literal(_span(text), *literal(str(text)))
        except ScriptError as error:
            raise self._error(error.message, text, error.hint) from None

    def parenthesised(self, opening: Token, inner: Any, closing: Token) -> Any:
        return inner._replace(span=_span(opening, closing))

    def passed(self, label: Token | None, _: Token | None, value: Any) -> tuple[str | None, Any]:
        return label and str(label), value

    def call(self, name: Token, hint: Token | None, *rest: Any) -> syntax.Call:
        labels, values = [label for label, _ in rest[:-1]], [value for _, value in rest[:-1]]
        for before, label, value in zip(labels, labels[1:], values[1:], strict=False):
            if before and not label:
                raise self._error(f"{name}: an argument without a name follows one with a name", value)
        return syntax.Call(_span(name, rest[-1]), str(name), values, labels, _hint(hint))

    def cast(self, head: Token, _: Any, inner: Token | None, __: Any, operand: Any, closing: Token) -> syntax.Cast:
        word = head.partition(".")[2].strip()
        if word in _DATA_TYPES:
            return syntax.Cast(_span(head, closing), word, self._value_type(inner, inner) if inner else None, operand)
        if inner:
            raise self._error(f"{word} is no data type", head, f"write as.matrix<{inner}>(...) or as.{inner}(...)")
        return syntax.Cast(_span(head, closing), None, self._value_type(word, head), operand)

    def shape(self, rows: Any, cols: Any, closing: Token) -> tuple[Any, Any, Token]:
        return rows, cols, closing

    def matrix(self, opening: Token, cells: list[Any] | None, closing: Token, shape: Any) -> syntax.MatrixLiteral:
        rows, cols, end = shape or (None, None, closing)
        return syntax.MatrixLiteral(_span(opening, end), cells or [], rows, cols)

    def frame_by_columns(self, opening: Token, *rest: Any) -> syntax.FrameLiteral:
        labels, columns = map(list, zip(*rest[:-1], strict=True))
        return syntax.FrameLiteral(_span(opening, rest[-1]), labels, columns, None)

    def frame_by_rows(self, opening: Token, rows: list[Any], closing: Token) -> syntax.FrameLiteral:
        for row in rows:
            if not isinstance(row, syntax.MatrixLiteral) or row.rows or row.cols:
                hint = 'end a statement with ";"; a frame is {"a": [1, 2]} or {["a", "b"], [1, 2]}'
                raise self._error('syntax error: expected ";", found "}"', closing, hint)
        return syntax.FrameLiteral(_span(opening, closing), rows[0].cells, [], [row.cells for row in rows[1:]])
