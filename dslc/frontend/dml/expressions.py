"""Lowers expressions to flat statements as the parser reduces them."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

from lark import Token, Transformer

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.source import Place, Source, Span
from dslc.values import scalars

_CONSTANTS = {"NaN": math.nan, "Inf": math.inf, "pi": math.pi, "TRUE": True, "FALSE": False}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", '"': '"', "'": "'"}
_ESCAPE = re.compile(r"\\(.)", re.S)


class Code(NamedTuple):
    """Statements that leave a value in an atom. Whoever uses it takes over the list."""

    block: ir.Block
    atom: ir.Atom

    @property
    def last(self) -> ir.Assign | None:
        """The statement that computes the value, if one does."""
        return self.block[-1] if self.block and isinstance(self.block[-1], ir.Assign) else None


class Index(NamedTuple):
    bounds: list[Code]  # top, bottom, left, right
    end: int


class Key(NamedTuple):
    """What picks an entry: `$name`, or the value in `[[...]]`."""

    code: Code
    end: int


def span_of(token: Token) -> Span:
    assert token.start_pos is not None and token.end_pos is not None
    return Span(token.start_pos, token.end_pos)


def unquote(token: Token) -> str:
    return _ESCAPE.sub(lambda match: _ESCAPES.get(match[1], match[0]), token[1:-1])


def concatenated(parts: list[Code]) -> ir.Block:
    block: ir.Block = []
    for part in parts:
        if block:
            block += part.block
        else:
            block = part.block
    return block


def _is_comparison(code: Code) -> bool:
    value = code.last.value if code.last else None
    return isinstance(value, ir.Call) and value.name in ("==", "!=", "<", "<=", ">", ">=")


class ExpressionLowering(Transformer):
    """Each public method is called with the children of the grammar rule of its name."""

    text: Source
    temporaries: int
    extensions: dict[Span, str]  # the word of each use of syntax that SystemDS lacks
    required_arguments: list[ir.Assign]  # the reads of a $name, in order, that no ifdef has enclosed so far

    def _error(self, message: str, span: Span, hint: str | None = None) -> ScriptError:
        return ScriptError(message, hint, Place(self.text, span))

    def _temporary(self) -> str:
        self.temporaries += 1
        return f"%{self.temporaries}"

    def _computed(self, block: ir.Block, value: ir.Expression, name: str | None = None) -> Code:
        name = name or self._temporary()
        block.append(ir.Assign((name,), value))
        return Code(block, ir.Var(name, value.span))

    def _apply(self, name: str, operands: list[Code], span: Span, labels: tuple[str | None, ...] = ()) -> Code:
        atoms = tuple(operand.atom for operand in operands)
        # The result takes over an operand's temporary, so that a long expression needs only a few.
        spare = next((atom.name for block, atom in operands if block and isinstance(atom, ir.Var)), None)
        return self._computed(concatenated(operands), ir.Call(name, atoms, labels or (None,) * len(atoms), span), spare)

    def binary(self, children: list[Any]) -> Code:
        left, operator, right = children
        span = Span(left.atom.span.start, right.atom.span.end)
        if operator not in ("&&", "||"):
            return self._apply(str(operator), [left, right], span)
        self.extensions[span_of(operator)] = str(operator)
        return self._short_circuit(str(operator), left, right, span)

    def _short_circuit(self, operator: str, left: Code, right: Code, span: Span) -> Code:
        """The builtin of the operator's name gives the truth of one side."""
        block, result = self._apply(operator, [left], left.atom.span)
        assert isinstance(result, ir.Var)
        second = self._computed(right.block, ir.Call(operator, (right.atom,), (None,), right.atom.span), result.name)
        block.append(ir.If(result, second.block, []) if operator == "&&" else ir.If(result, [], second.block))
        return Code(block, result._replace(span=span))

    def unary(self, children: list[Any]) -> Code:
        operator, operand = children
        span, atom = Span(operator.start_pos, operand.atom.span.end), operand.atom
        if operator == "+":
            return Code(operand.block, atom._replace(span=span))
        if operator == "-" and isinstance(atom, ir.Const) and type(atom.value) in (int, float):
            return Code([], ir.Const(scalars.negate(atom.value), span))  # type: ignore[arg-type]
        return self._apply("!" if operator == "!" else "unary -", [operand], span)

    def parenthesised(self, children: list[Any]) -> Code:
        opening, inner, closing = children
        return Code(inner.block, inner.atom._replace(span=Span(opening.start_pos, closing.end_pos)))

    def variable(self, children: list[Token]) -> Code:
        name, span = str(children[0]), span_of(children[0])
        return Code([], ir.Const(_CONSTANTS[name], span) if name in _CONSTANTS else ir.Var(name, span))

    def argument(self, children: list[Token]) -> Code:
        code = self._computed([], ir.Argument(children[0][1:], span_of(children[0])))
        assert code.last is not None
        self.required_arguments.append(code.last)
        return code

    def number(self, children: list[Token]) -> Code:
        word, span = children[0].rstrip("Ll"), span_of(children[0])
        value = scalars.parse_number(word)
        if word.isdigit() and not isinstance(value, int):
            raise self._error("integer overflow: this does not fit in 64 bits", span, "add .0 to make it a double")
        return Code([], ir.Const(value, span))

    def string(self, children: list[Token]) -> Code:
        return Code([], ir.Const(unquote(children[0]), span_of(children[0])))

    def boolean(self, children: list[Token]) -> Code:
        return Code([], ir.Const(children[0] == "TRUE", span_of(children[0])))

    def dimensions(self, children: list[Any]) -> Code:
        opening, *sizes, closing = children
        return self._apply("[,]", sizes, Span(opening.start_pos, closing.end_pos))

    def bounds(self, children: list[Code | None]) -> list[Code | None]:
        return children

    def index(self, children: list[Any]) -> Index:
        rows, cols, closing = children
        ends = [*(rows or (None, None)), *(cols or (None, None))]
        return Index([end or Code([], ir.Const(None, span_of(closing))) for end in ends], closing.end_pos)

    def indexed(self, children: list[Any]) -> Code:
        whole, index = children
        span = Span(whole.atom.span.start, index.end)
        if whole.block or self.text.text[span.start] == "(":
            self.extensions[span] = "indexed value"
        return self._apply("[]", [whole, *index.bounds], span)

    def key(self, children: list[Any]) -> Key:
        first, last = span_of(children[0]), span_of(children[-1])
        self.extensions[Span(first.start, last.end)] = "entry"
        return Key(children[1] if len(children) > 1 else Code([], ir.Const(children[0][1:], first)), last.end)

    def _bounds_of(self, key: Key) -> list[Code]:
        """Those of `L[key]`, so that whatever follows indices also follows keys."""
        return [key.code, *(Code([], ir.Const(None, key.code.atom.span)) for _ in range(3))]

    def _entry_of(self, whole: Code, key: Key) -> Code:
        return self._apply("[[]]", [whole, *self._bounds_of(key)], Span(whole.atom.span.start, key.end))

    def entry(self, children: list[Any]) -> Code:
        return self._entry_of(children[0], self.key(children[1:]))

    def passed(self, children: list[Any]) -> tuple[str | None, Code]:
        return (str(children[0]) if children[0] else None), children[-1]

    def call(self, children: list[Any]) -> Code:
        name, *passed, closing = children
        span, operands = Span(name.start_pos, closing.end_pos), [code for _, code in passed]
        if name == "ifdef":
            return self._ifdef(operands, span)
        if name == "exists":
            return self._exists(operands, span)
        of_comparison = name == "as.scalar" and len(operands) == 1 and _is_comparison(operands[0])
        result = self._apply(str(name), operands, span, tuple(label for label, _ in passed))
        # As in SystemDS, the value of a comparison that is written right there is a boolean, not a cell's double.
        return self._apply("!=", [result, Code([], ir.Const(0, span))], span) if of_comparison else result

    def _ifdef(self, operands: list[Code], span: Span) -> Code:
        asked = operands[0].last if len(operands) == 2 else None
        if asked is None or not isinstance(asked.value, ir.Argument):
            raise self._error("ifdef takes a command-line argument and a default", span, "write ifdef($name, 10)")
        self.extensions[span] = "ifdef"
        result = self._temporary()
        arms = [[*operand.block, ir.Assign((result,), operand.atom)] for operand in operands]
        while self.required_arguments and self.required_arguments[-1].value.span.start > span.start:
            read = self.required_arguments.pop()
            assert isinstance(read.value, ir.Argument)
            read.value = read.value._replace(required=False)
        given = self._computed([], ir.Given(asked.value.name, span))
        return Code([*given.block, ir.If(given.atom, *arms)], ir.Var(result, span))

    def _exists(self, operands: list[Code], span: Span) -> Code:
        match operands:
            case [Code([], ir.Var(name) | ir.Const(str(name)))]:
                return self._computed([], ir.Exists(name, span))
        hint = 'hasName(L, "name") tells whether a list has an entry'
        raise self._error("exists takes a variable, or its name in quotes", span, hint)
