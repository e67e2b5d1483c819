"""Lowers statements and functions to the core IR as the parser reduces them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from lark import Token

from dslc import ir
from dslc.base.errors import ScriptError, did_you_mean
from dslc.base.source import Source, Span
from dslc.frontend.dml.expressions import Code, ExpressionLowering, Index, Key, span_of, unquote
from dslc.frontend.dml.jumps import Turn, while_until
from dslc.frontend.dml.pragmas import check_precision
from dslc.values.lists import ENTRY

# Python's compiler sets these two limits.
MAX_BLOCKS = 80
MAX_LOOPS = 18
MAX_PARENTHESES = 10_000  # only a runaway generator writes more
_ARMS_PER_CHAIN = 16

_PIN = re.compile(r"#@\s*(cpu|gpu)\s*", re.I)
_BLANKS_AND_COMMENTS = re.compile(r"(?:\s+|#[^\n]*|/\*.*?\*/)*", re.S)
_AFTER_A_NAME = re.compile(r"=|<-|\+=|\(|\$")
_VALUE_TYPES = {"int": "int", "integer": "int", **{name: name for name in ("double", "boolean", "string", "unknown")}}
_OTHER_TYPE_NAMES = {"float": "double", "numeric": "double", "long": "int", "str": "string", "logical": "boolean"}
_PARFOR_OPTIONS = (
    *("check", "par"),
    *("mode", "opt", "log", "profile", "taskpartitioner", "tasksize", "datapartitioner", "resultmerge"),  # no effect
)
_CONTAINERS = ("matrix", "frame", "list", "scalar")

_JOINS = ("rbind", "cbind", "append")


class Lowered(NamedTuple):
    block: ir.Block
    arms: int = 0  # of the chain of else-ifs that `block` is
    later: list[ir.If] | None = None  # the rest of a long chain, in parts that each wait for a flag, the last first

    @property
    def whole(self) -> ir.Block:
        later = (self.later or [])[::-1]
        flags = [part.condition for part in later if isinstance(part.condition, ir.Var)]
        return [*(ir.Assign((flag.name,), ir.Const(False, flag.span)) for flag in flags), *self.block, *later]


class Target(NamedTuple):
    variable: ir.Var
    position: Index | None
    keys: Sequence[Key] = ()  # the way to the entry that is meant

    @property
    def is_whole(self) -> bool:
        return self.position is None and not self.keys


def _hoisted(block: ir.Block, code: Code) -> Code:
    """Moves the statements to the block, so that the value can be used twice."""
    block += code.block
    return Code([], code.atom)


class Lowering(ExpressionLowering):
    def begin(self, text: Source) -> None:
        self.text = text
        self.temporaries = 0
        self.extensions = {}
        self.required_arguments = []
        self._jumps: list[tuple[ir.Assign, Token]] = []  # those whose loop has not ended yet
        self._variables: set[str] = set()
        self._imports: list[ir.Import] = []
        self._folder: str | None = None
        self._open_parentheses = 0
        self._pins: dict[int, tuple[str, Span]] = {}  # by the offset of the statement that they stand before

    def note_comment(self, comment: Token) -> Token:
        check_precision(self.text, span_of(comment))
        if pin := _PIN.fullmatch(comment):
            span = span_of(comment)
            before = self.text.text[self.text.line_around(span.start).start : span.start].rstrip()
            if before and not before.endswith("{"):
                raise self._misplaced_pin(span)
            self._pins[self._next_token(span)] = pin[1].lower(), span
        return comment

    def note_jump(self, word: Token) -> Token:
        """A bracket on a later line opens the next statement's targets, unless there is such a variable to index."""
        text, span = self.text.text, span_of(word)
        following = self._next_token(span)
        indexes = text.startswith("[", following) and (
            word in self._variables or "\n" not in text[span.end : following]
        )
        return word.update("NAME") if indexes or _AFTER_A_NAME.match(text, following) else word

    def _next_token(self, span: Span) -> int:
        gap = _BLANKS_AND_COMMENTS.match(self.text.text, span.end)
        assert gap is not None
        return gap.end()

    def note_parenthesis(self, token: Token) -> Token:
        self._open_parentheses += 1 if token == "(" else -1
        if self._open_parentheses > MAX_PARENTHESES:
            message = f"parentheses nest too deeply: the limit is {MAX_PARENTHESES}"
            raise self._error(message, span_of(token), "assign the inner parts to variables")
        return token

    def _misplaced_pin(self, span: Span) -> ScriptError:
        return self._error("this pin stands before nothing", span, "give it a line above a statement or a function")

    def _finished(self, start: Span, statement: Lowered) -> Lowered:
        self.temporaries = 0
        if pin := self._pins.pop(start.start, None):
            return Lowered([ir.Pinned(pin[0], statement.whole)])
        return statement

    def start(self, children: list[Any]) -> ir.Module:
        for _, span in self._pins.values():
            raise self._misplaced_pin(span)
        for _, word in self._jumps:
            raise self._error(f"{word} stands outside any loop", span_of(word), "it cannot act on a loop of the caller")
        functions: dict[str, ir.Function] = {}
        for child in children:
            if isinstance(child, ir.Function) and functions.setdefault(child.name, child) is not child:
                first = self.text.line_of(functions[child.name].span.start)
                raise self._error(f"function {child.name} is already defined, on line {first}", child.span)
        statements = [child for child in children if isinstance(child, Lowered)]
        module = ir.Module(self._imports, functions, self.body(statements).whole)
        for block in (module.body, *(function.body for function in functions.values())):
            self._limit_nesting(block)
        return module

    def _limit_nesting(self, outermost: ir.Block) -> None:
        unvisited = [(outermost, 1, 0)]
        while unvisited:
            block, depth, loops = unvisited.pop()
            for statement in block:
                if isinstance(statement, ir.Assign):
                    continue
                inner_loops = loops + isinstance(statement, ir.For | ir.While)
                if not isinstance(statement, ir.Pinned) and (depth > MAX_BLOCKS or inner_loops > MAX_LOOPS):
                    span = statement.span if isinstance(statement, ir.For) else statement.condition.span
                    message = f"blocks nest too deeply: the limit is {MAX_BLOCKS}, of which {MAX_LOOPS} may be loops"
                    raise self._error(message, span, "move some into a function")
                unvisited += [(inner, depth + 1, inner_loops) for inner in ir.blocks_in(statement)]

    def body(self, children: list[Lowered]) -> Lowered:
        if len(children) == 1:
            return children[0]
        return Lowered([statement for child in children for statement in child.whole])

    def target(self, children: list[Any]) -> Target:
        name, *keys, index = children
        variable = self.variable([name]).atom
        if not isinstance(variable, ir.Var) or "::" in name:
            raise self._error(f"{name} cannot be assigned", variable.span)
        self._variables.add(variable.name)
        return Target(variable, index, keys)

    def _with_entry_replaced(self, target: Target, value: Code) -> Code:
        """The variable's new value. Each list on the way to the entry is read, and then gets its changed part back."""
        block, start = value.block, target.variable.span.start
        keys = [key._replace(code=_hoisted(block, key.code)) for key in target.keys]
        holders = [target.variable]
        for key in keys if target.position else keys[:-1]:
            holders.append(_hoisted(block, self._entry_of(Code([], holders[-1]), key)).atom)  # type: ignore[arg-type]
        if target.position:
            operands = [Code([], holders.pop()), Code([], value.atom), *target.position.bounds]
            value = _hoisted(block, self._apply("[]=", operands, Span(start, target.position.end)))
        for holder, key in zip(holders[::-1], keys[::-1], strict=True):
            entry = self._apply(ENTRY, [Code([], value.atom)], value.atom.span, (ENTRY,))
            operands = [Code([], holder), entry, *self._bounds_of(key._replace(code=Code([], key.code.atom)))]
            value = _hoisted(block, self._apply("[]=", operands, Span(start, key.end)))
        return Code(block, value.atom)

    def _store(self, target: Target, value: Code, accumulates: bool = False) -> ir.Block:
        name = target.variable.name
        if target.keys:
            value = self._with_entry_replaced(target, value)
        elif target.position is not None:
            span = Span(target.variable.span.start, target.position.end)
            value = self._apply("[]=", [Code([], target.variable), value, *target.position.bounds], span)
        if (last := value.last) is None:
            return [*value.block, ir.Assign((name,), value.atom)]
        last.targets, last.updates, last.accumulates = (name,), not target.is_whole, accumulates
        if isinstance(call := last.value, ir.Call) and call.name in _JOINS and not any(call.labels):
            last.extends = (
                len(call.arguments) > 1 and isinstance(call.arguments[0], ir.Var) and call.arguments[0].name == name
            )
        return value.block

    def assign(self, children: list[Any]) -> Lowered:
        target, _, value = children
        if self.text.text.startswith("ifdef", value.atom.span.start):
            self.extensions.pop(value.atom.span, None)  # if it is the whole value, SystemDS takes it too
        if value.last and isinstance(value.last.value, ir.Call) and value.last.value.name == "[,]":
            value.last.value.name = "list"
        naming = _naming(target, value)
        return self._finished(target.variable.span, Lowered(self._store(target, value) + naming))

    def accumulate(self, children: list[Any]) -> Lowered:
        target, value = children
        start, old = target.variable.span, Code([], target.variable)
        block: ir.Block = []
        keys = [key._replace(code=_hoisted(block, key.code)) for key in target.keys]
        for key in keys:
            old = self._entry_of(old, key._replace(code=Code([], key.code.atom)))
        if position := target.position:
            atoms = [_hoisted(block, bound).atom for bound in position.bounds]
            old = self._apply("[]", [old, *[Code([], atom) for atom in atoms]], Span(start.start, position.end))
            position = Index([Code([], atom) for atom in atoms], position.end)
        total = self._apply("+", [old, value], Span(start.start, value.atom.span.end))
        stored = self._store(Target(target.variable, position, keys), total, accumulates=not keys)
        return self._finished(start, Lowered(block + stored))

    def assign_several(self, children: list[Any]) -> Lowered:
        opening, *targets, _, call = children
        if call.last is None or not isinstance(call.last.value, ir.Call):
            raise self._error("only a function call can be assigned to several variables", call.atom.span)
        names = [target.variable.name if target.is_whole else self._temporary() for target in targets]
        call.last.targets = tuple(names)
        block = call.block
        for name, target in zip(names, targets, strict=True):
            if not target.is_whole:
                block += self._store(target, Code([], ir.Var(name, call.atom.span)))
        return self._finished(span_of(opening), Lowered(block))

    def discard(self, children: list[Code]) -> Lowered:
        (call,) = children
        if call.last is not None and isinstance(call.last.value, ir.Call):
            call.last.targets = ()
        return self._finished(call.atom.span, Lowered(call.block))

    def branch(self, children: list[Any]) -> Lowered:
        keyword, condition, then, otherwise = children
        otherwise = otherwise or Lowered([])
        span = span_of(keyword)
        inner, later, arms = otherwise.block, otherwise.later or [], otherwise.arms
        if arms == _ARMS_PER_CHAIN:
            # A long chain of else-ifs becomes several short ones, each run if the one before took no arm.
            flag = ir.Var(f"%no arm {span.start}", span)
            later.append(ir.If(flag, inner, []))
            inner, arms = [ir.Assign((flag.name,), ir.Const(True, span))], 0
        block = [*condition.block, ir.If(condition.atom, then.whole, inner)]
        return self._finished(span, Lowered(block, arms + 1, later))

    def jump(self, children: list[Token]) -> Lowered:
        (word,) = children
        stand_in = ir.Assign((), ir.Const(None, span_of(word)))
        self._jumps.append((stand_in, word))
        self.extensions[span_of(word)] = str(word)
        return self._finished(span_of(word), Lowered([stand_in]))

    def _loop_body(self, keyword: Token, body: Lowered) -> tuple[ir.Block, ir.Var | None]:
        """The statements without their jumps, and the flag that tells of a break if there is one."""
        block, span = body.whole, span_of(keyword)
        jumps: dict[ir.Statement, str] = {}
        while self._jumps and span_of(self._jumps[-1][1]).start > span.start:
            stand_in, word = self._jumps.pop()
            if keyword == "parfor":
                hint = "use for" if word == "break" else "put the rest of the turn under an if"
                raise self._error(f"a parfor cannot {word}", span_of(word), hint)
            jumps[stand_in] = str(word)
        if not jumps:
            return block, None
        self._limit_nesting(block)
        turn = Turn(block, jumps, span)
        return turn.body, turn.broke

    def while_loop(self, children: list[Any]) -> Lowered:
        keyword, condition, body = children
        block, broke = self._loop_body(keyword, body)
        loop = ir.While(condition.block, condition.atom, block)
        return self._finished(span_of(keyword), Lowered(while_until(broke, loop) if broke else [loop]))

    def turns(self, children: list[Any]) -> Code:
        first, last = children
        if last is not None:
            return self._apply("from:to", [first, last], Span(first.atom.span.start, last.atom.span.end))
        if first.last is None or not isinstance(call := first.last.value, ir.Call) or call.name != "seq":
            hint = "for the entries of a list, write for (i in seq(1, length(L), 1)) and use L[[i]]"
            raise self._error("a loop runs over from:to or seq(from, to, step)", first.atom.span, hint)
        call.name = "seq in a loop"
        return first

    def options(self, children: list[Any]) -> dict[str, ir.Expression]:
        for name in children[::3]:
            if name not in _PARFOR_OPTIONS:
                raise self._error(f"a loop has no option {name}", span_of(name), did_you_mean(name, _PARFOR_OPTIONS))
        given = zip(children[::3], children[2::3], strict=True)
        return {str(name): value.last.value if value.last else value.atom for name, value in given}

    def for_loop(self, children: list[Any]) -> Lowered:
        keyword, name, turns, options, body = children
        independent = keyword == "parfor"
        unchecked = isinstance(check := options.get("check"), ir.Const) and not check.value
        variable = self.target([name, None]).variable.name
        block, broke = self._loop_body(keyword, body)
        span, checked = span_of(keyword), independent and not unchecked
        loop = ir.For(variable, turns.atom, block, span, independent, checked, options.get("par"), until=broke)
        return self._finished(span, Lowered([*turns.block, loop]))

    def source(self, children: list[Token]) -> Lowered:
        _, path, prefix = children
        self._imports.append(ir.Import(unquote(path), str(prefix), span_of(path), self._folder))
        return Lowered([])

    def setwd(self, children: list[Token]) -> Lowered:
        self._folder = unquote(children[1])
        return Lowered([])

    def parameter(self, children: list[Any]) -> ir.Declaration:
        outer, inner, name, _, default = children
        variable = self.target([name, None])
        block = self._store(variable, default) if default else None
        self._limit_nesting(block or [])
        return ir.Declaration(str(name), self._kind(outer, inner), variable.variable.span, block)

    def _kind(self, outer: Token, inner: Token | None) -> str:
        value_type = inner or outer
        if inner and outer.lower() not in _CONTAINERS:
            raise self._error(f"unknown type {outer}", span_of(outer), did_you_mean(outer, _CONTAINERS))
        if value_type.lower() not in _VALUE_TYPES:
            bare = value_type.lower() in _CONTAINERS
            usual = did_you_mean(_OTHER_TYPE_NAMES.get(value_type.lower(), value_type), _VALUE_TYPES)
            hint = f"write {outer}[double] or {outer}[unknown]" if bare else usual
            raise self._error(f"unknown type {value_type}", span_of(value_type), hint)
        return outer.lower() if inner and outer.lower() != "scalar" else _VALUE_TYPES[value_type.lower()]

    def parameters(self, children: list[ir.Declaration]) -> tuple[ir.Declaration, ...]:
        seen = set()
        for declaration in children:
            if declaration.name in seen:
                raise self._error(f"{declaration.name} is declared twice", declaration.span)
            seen.add(declaration.name)
        return tuple(children)

    def function(self, children: list[Any]) -> ir.Function:
        target, _, parameters, results, *statements = children
        name, span = target.variable
        if not target.is_whole:
            raise self._error("a function needs a plain name", span)
        for result in results or ():
            if result.default is not None:
                raise self._error(f"result {result.name} cannot have a default", result.span)
        return ir.Function(
            name, parameters, results or (), self._finished(span, self.body(statements)).whole, span, lenient=True
        )

    def external_function(self, children: list[Any]) -> None:
        hint = "write it in DML"
        raise self._error("externalFunction is not supported: it runs a Java class", children[0].variable.span, hint)


def _naming(target: Target, value: Code) -> ir.Block:
    """`L[i] = list(name=v)` renames the entry. `L[i] = K[j]` must not, though K[j] has a name too."""
    call = value.last and value.last.value
    if target.keys or target.position is None:
        return []
    if not (isinstance(call, ir.Call) and call.name == "list" and any(call.labels)):
        return []
    arguments = (target.variable, value.atom, *(bound.atom for bound in target.position.bounds[:2]))
    return [ir.Assign((target.variable.name,), ir.Call("[]= names", arguments, (None,) * 4, call.span))]
