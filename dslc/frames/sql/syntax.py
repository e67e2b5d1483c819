"""Parses the SQL of DAPHNE, in which either kind of quote makes a string and a backslash escapes."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeAlias, TypeVar

from dslc.base.errors import ScriptError, did_you_mean

_Item = TypeVar("_Item")

COMPARISONS = ("=", "<>", "!=", "<", "<=", ">", ">=")
_AGGREGATES = ("count", "sum", "min", "max", "avg")
_LEVELS = (("OR",), ("AND",), (*COMPARISONS, "BETWEEN"), ("+", "-"), ("*", "/"))  # loosest first
_OUTER_JOINS = ("LEFT", "RIGHT", "FULL", "OUTER")
_KEYWORDS = {
    *("SELECT", "DISTINCT", "AS", "FROM", "INNER", "JOIN", "ON", "WHERE", "GROUP", "BY", "HAVING", "ORDER"),
    *("ASC", "DESC", "AND", "OR", "BETWEEN", "CROSS", "NATURAL", "USING", "UNION", "INTERSECT", *_OUTER_JOINS),
}
_TOKEN = re.compile(
    r"""(?P<name>[^\W\d]\w*) | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<string>"(?:\\.|[^\\"])*+"|'(?:\\.|[^\\'])*+') | (?P<mark><>|[!<>]=|\S)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = dict(zip("bfnrt\"'\\", "\b\f\n\r\t\"'\\", strict=True))
_HINTS = {
    **dict.fromkeys(_OUTER_JOINS, "there are no outer joins, as a frame has no NULL"),
    **dict.fromkeys(("'", '"'), "this quote is never closed"),
    **dict.fromkeys(("CROSS", "NATURAL", "USING"), "join with a comma, or with JOIN ... ON"),
    "SELECT": "there are no subqueries: register the inner query's result as a view",
    "LIMIT": "index the result instead, as in sql(...)[:10, ]",
    "IN": "join comparisons with OR",
    "UNION": "rbind joins the results of two queries",
}


class Literal(NamedTuple):
    value: int | float | str


class Column(NamedTuple):
    table: str | None
    name: str  # or "*"

    def __str__(self) -> str:
        return f"{self.table}.{self.name}" if self.table else self.name


class Operation(NamedTuple):
    operator: str
    operands: tuple[Expression, ...]


class Aggregate(NamedTuple):
    function: str
    operand: Expression


Expression: TypeAlias = "Literal | Column | Operation | Aggregate"


class Output(NamedTuple):
    expression: Expression
    label: str  # its alias, or its text without blanks


class Source(NamedTuple):
    view: str
    alias: str
    condition: Expression | None  # of its JOIN


class Query(NamedTuple):
    distinct: bool
    outputs: list[Output]
    sources: list[Source]
    where: Expression | None
    group: list[Column]
    having: Expression | None
    order: list[tuple[Expression, bool]]  # with whether it ascends


class _Token(NamedTuple):
    kind: str  # a group of _TOKEN, "keyword" or "end"
    text: str
    end: int


@lru_cache(64)
def parse(text: str) -> Query:
    try:
        return _Parser(text).query()
    except RecursionError:
        raise ScriptError("the query is nested too deeply") from None


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [
            _Token("keyword" if match[0].upper() in _KEYWORDS else str(match.lastgroup), match[0], match.end())
            for match in _TOKEN.finditer(text)
        ] + [_Token("end", "", len(text))]
        self.at = 0

    @property
    def token(self) -> _Token:
        return self.tokens[self.at]

    def advance(self) -> str:
        self.at += 1
        return self.tokens[self.at - 1].text

    def take(self, *words: str) -> str | None:
        return self.advance().upper() if self.token.text.upper() in words else None

    def expect(self, word: str) -> str:
        if not self.take(word):
            raise self.unexpected(word if word.isalpha() else f'"{word}"')
        return word

    def unexpected(self, wanted: str) -> ScriptError:
        before = " ".join(self.text[: self.token.end - len(self.token.text)].split())
        place = f"after `{'...' * (len(before) > 40)}{before[-40:]}`" if before else "at the start"
        found = f"has {self.token.text[:40]}" if self.token.text else "ends"
        # A word that is not one of ours may have passed for an alias.
        suspects = [token.text.upper() for token in self.tokens[max(self.at - 1, 0) : self.at + 1]]
        hint = _HINTS.get(suspects[-1]) or (_HINTS["LIMIT"] if "LIMIT" in suspects else None)
        return ScriptError(f"the query needs {wanted} {place}, but it {found}", hint)

    def name(self, wanted: str) -> str:
        if self.token.kind != "name":
            raise self.unexpected(wanted)
        return self.advance()

    def several(self, item: Callable[[], _Item]) -> list[_Item]:
        items = [item()]
        while self.take(","):
            items.append(item())
        return items

    def query(self) -> Query:
        self.expect("SELECT")
        distinct, outputs = bool(self.take("DISTINCT")), self.several(self.output)
        self.expect("FROM")
        sources = self.several(self.source)
        while self.take("JOIN") or (self.take("INNER") and self.expect("JOIN")):
            joined = self.source()
            self.expect("ON")
            sources.append(joined._replace(condition=self.expression()))
        where = self.expression() if self.take("WHERE") else None
        group = self.several(self.column) if self.take("GROUP") and self.expect("BY") else []
        having = self.expression() if self.take("HAVING") else None
        order = self.several(self.sort_key) if self.take("ORDER") and self.expect("BY") else []
        self.take(";")
        if self.token.kind != "end":
            raise self.unexpected("to end")
        return Query(distinct, outputs, sources, where, group, having, order)

    def output(self) -> Output:
        start, expression = self.at, self.expression()
        text = "".join(token.text for token in self.tokens[start : self.at])
        return Output(expression, self.name("a label") if self.take("AS") else text)

    def source(self) -> Source:
        view = self.name("the name of a view")
        return Source(view, self.name("an alias") if self.take("AS") or self.token.kind == "name" else view, None)

    def sort_key(self) -> tuple[Expression, bool]:
        return self.expression(), self.take("ASC", "DESC") != "DESC"

    def column(self) -> Column:
        first = self.take("*") or self.name("a column")
        if first == "*" or not self.take("."):
            return Column(None, first)
        if self.token.kind == "keyword":  # after a dot, it is a name like any other
            return Column(first, self.advance())
        return Column(first, self.take("*") or self.name("a column"))

    def expression(self, level: int = 0) -> Expression:
        if level == len(_LEVELS):
            return self.operand()
        left = self.expression(level + 1)
        while operator := self.take(*_LEVELS[level]):
            operands = [left, self.expression(level + 1)]
            if operator == "BETWEEN" and self.expect("AND"):
                operands.append(self.expression(level + 1))
            while operator in ("AND", "OR") and self.take(operator):  # kept flat, as these lists get long
                operands.append(self.expression(level + 1))
            left = Operation(operator, tuple(operands))
        return left

    def operand(self) -> Expression:
        if self.take("-"):
            if self.token.kind == "number":
                return self.number("-")
            return Operation("*", (Literal(-1), self.operand()))
        if self.take("("):
            return self.enclosed()
        if self.token.kind == "number":
            return self.number("")
        if self.token.kind == "string":
            return Literal(re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), self.advance()[1:-1]))
        if self.token.kind != "name" and self.token.text != "*":
            raise self.unexpected("a value")
        column = self.column()
        if not self.take("("):
            return column
        if (function := str(column).lower()) not in _AGGREGATES:
            hint = did_you_mean(function, _AGGREGATES) or f"the functions are {', '.join(_AGGREGATES)}"
            raise ScriptError(f"there is no function {column} in a query", hint)
        return Aggregate(function, self.enclosed())

    def enclosed(self) -> Expression:
        inner = self.expression()
        self.expect(")")
        return inner

    def number(self, sign: str) -> Literal:
        digits = self.advance()
        if not digits.isdigit():
            return Literal(float(sign + digits))
        if float(digits) > 2**64 or not -(2**63) <= (value := int(sign + (digits.lstrip("0") or "0"))) < 2**64:
            raise ScriptError(f"{sign}{digits[:40]} does not fit 64 bits", "write it with a decimal point")
        return Literal(value)
