"""Parses a Java lambda, such as `x -> x.trim().length() > 2`, into a tree of closures.

Each works on many cases at once, so that what it costs to walk the tree is shared among them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import compress
from operator import not_
from typing import Any, NamedTuple, NoReturn, TypeAlias

from dslc.base.errors import ScriptError
from dslc.frames.java import methods, values

Node: TypeAlias = Callable[[Sequence[list[Any]]], list[Any]]  # takes a list for each argument, and gives the results

_TOKEN = re.compile(
    r"""\s*(?: (?P<string>"(?:[^"\\]|\\.)*") | (?P<char>'(?:[^'\\]|\\u[0-9A-Fa-f]{4}|\\.)')
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?[lLdDfF]?) | (?P<name>[A-Za-z_$][\w$]*)
    | (?P<symbol>->|&&|\|\||[=!<>]=|\S) | (?P<end>\Z) )""",
    re.S | re.X,
)
_ESCAPE = re.compile(r"\\(u[0-9A-Fa-f]{4}|.)", re.S)
_ESCAPED = dict(zip("ntrbf0\"'\\", "\n\t\r\b\f\0\"'\\", strict=True))
_LOOSEST_FIRST = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "+ -", "* / %")
_BINDING = {symbol: level for level, symbols in enumerate(_LOOSEST_FIRST) for symbol in symbols.split()}
_WORDS = {"true": True, "false": False, "null": None}
_CASTS = ("int", "long", "double", "float", "char", "String")


class Lambda(NamedTuple):
    arity: int
    body: Node


def _unescaped(literal: str) -> str:
    """An escape that Java lacks, such as \\d, stays as it is, for a regular expression to read."""
    plain = _ESCAPE.sub(
        lambda escape: chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _ESCAPED.get(escape[1], escape[0]),
        literal[1:-1],
    )
    return plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _number(literal: str) -> Any:
    digits = literal.rstrip("lL")
    if not digits.isdigit():
        return float(literal.rstrip("lLdDfF"))
    if len(digits) > 19 or int(digits) >= 2**63:
        raise ScriptError(f"the number {literal[:30]} is too large for a long")
    return values.Long(digits) if digits != literal or int(digits) >= 2**31 else int(digits)


def _constant(value: Any) -> Node:
    return lambda arguments: [value] * len(arguments[0])


def _applied(function: Callable[..., Any], *operands: Node) -> Node:
    if not operands:
        return lambda arguments: [function() for _ in arguments[0]]
    return lambda arguments: list(map(function, *[operand(arguments) for operand in operands]))


def _called(name: str, *operands: Node) -> Node:
    method = methods.method(name)
    if not operands:
        return _applied(methods.without_arguments(name))
    return lambda arguments: method(*[operand(arguments) for operand in operands])


def _chosen(test: Node, yes: Node, no: Node) -> Node:
    """Each arm sees only the cases that take it."""

    def choose(arguments: Sequence[list[Any]]) -> list[Any]:
        truths, results = list(map(values.truth, test(arguments))), []
        for arm, taken in ((no, list(map(not_, truths))), (yes, truths)):
            results.append(iter(arm([list(compress(each, taken)) for each in arguments]) if any(taken) else ()))
        return [next(results[truth]) for truth in truths]

    return choose


def _binary(symbol: str, left: Node, right: Node) -> Node:
    if symbol == "&&":
        return _chosen(left, _applied(values.truth, right), _constant(False))
    if symbol == "||":
        return _chosen(left, _constant(True), _applied(values.truth, right))
    return _applied(values.BINARY[symbol], left, right)


class _Parser:
    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = list(_TOKEN.finditer(source))
        self.position = 0
        self.parameters: list[str] = []

    def _kind(self, ahead: int = 0) -> str:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)].lastgroup or ""

    def _peek(self, ahead: int = 0) -> str:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)][self._kind(ahead)]

    def _next(self) -> str:
        self.position += 1
        return self._peek(-1)

    def _take(self, *words: str) -> bool:
        found = all(self._peek(ahead) == word for ahead, word in enumerate(words))
        self.position += len(words) * found
        return found

    def _fail(self, wanted: str) -> NoReturn:
        rest = self.source[self.tokens[self.position].start() :].strip()
        raise ScriptError(
            f"expected {wanted} in the Java expression, " + (f"at {rest[:40]}" if rest else "at its end"),
            'write one expression, as in "x -> x.trim()"',
        )

    def _expect(self, *words: str) -> None:
        if not self._take(*words):
            self._fail("".join(words))

    def _name(self) -> str:
        if self._kind() != "name":
            self._fail("a name")
        return self._next()

    def whole(self) -> Lambda:
        bracketed = self._take("(")
        self.parameters.append(self._name())
        while self._take(","):
            self.parameters.append(self._name())
        if bracketed:
            self._expect(")")
        self._expect("->")
        body = self._expression()
        if self._kind() != "end":
            self._fail("an operator")
        return Lambda(len(self.parameters), body)

    def _expression(self) -> Node:
        test = self._operation(0)
        if not self._take("?"):
            return test
        yes = self._expression()
        self._expect(":")
        return _chosen(test, yes, self._expression())

    def _operation(self, level: int) -> Node:
        left = self._unary()
        while _BINDING.get(self._peek(), -1) >= level:
            symbol = self._next()
            left = _binary(symbol, left, self._operation(_BINDING[symbol] + 1))
        return left

    def _unary(self) -> Node:
        if self._peek() in values.UNARY:
            return _applied(values.UNARY[self._next()], self._unary())
        if (kind := self._peek(1)) in _CASTS and self._take("(", kind, ")"):
            return _applied(partial(values.cast, kind), self._unary())
        node = self._primary()
        while True:
            if self._take("["):
                node = _applied(values.element, node, self._expression())
                self._expect("]")
            elif self._peek(2) != "(" and self._take(".", "length"):
                node = _applied(values.length, node)
            elif self._take("."):
                node = _called(self._name(), node, *self._list("(", ")"))
            else:
                return node

    def _list(self, opening: str, closing: str) -> list[Node]:
        self._expect(opening)
        items: list[Node] = []
        while not self._take(closing):
            if items and not self._take(","):
                self._fail(f"a comma or {closing}")
            items.append(self._expression())
        return items

    def _primary(self) -> Node:
        kind = self._kind()
        if kind == "name":
            return self._named()
        if kind == "number":
            return _constant(_number(self._next()))
        if kind in ("string", "char"):
            word = _unescaped(self._next())
            return _constant(word if kind == "string" else values.Char(ord(word[-1])))
        if not self._take("("):
            self._fail("a value")
        inner = self._expression()
        self._expect(")")
        return inner

    def _named(self) -> Node:
        name = self._next()
        if name in self.parameters:
            index = self.parameters.index(name)
            return lambda arguments: arguments[index]
        if name in _WORDS:
            return _constant(_WORDS[name])
        if name == "new":
            if not self._take("String", "[", "]"):
                raise ScriptError(f"new {self._peek()} is not supported", "only new String[]{...} is")
            return _applied(lambda *items: list(items), *self._list("{", "}"))
        path = [name]
        while self._take("."):
            path.append(self._name())
            if (member := ".".join(path[-2:])) in methods.CONSTANTS:
                return _constant(methods.CONSTANTS[member])
        if len(path) == 1 or (len(path) == 2 and name[0].islower()):
            raise ScriptError(f"the Java expression uses {name}, but it only has {' and '.join(self.parameters)}")
        return _called(".".join(path[-2:]), *self._list("(", ")"))


@lru_cache(64)
def parse(source: str) -> Lambda:
    return _Parser(source).whole()
