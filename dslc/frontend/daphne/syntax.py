"""The syntax tree. It is what the cache keeps of a file, as the types depend on arguments, imports and data files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from dslc.base.source import Span
from dslc.library.daphne.types import Type
from dslc.values.scalars import Scalar
from dslc.values.value_types import ValueType


class Literal(NamedTuple):
    span: Span
    value: Scalar
    value_type: ValueType


class Variable(NamedTuple):
    span: Span
    name: str


class Argument(NamedTuple):
    span: Span
    name: str


class Step(NamedTuple):
    span: Span  # of the operator
    operator: str
    operand: Expression
    hint: str | None


class Chain(NamedTuple):
    """Operators applied from left to right. A long sum is one flat chain."""

    span: Span
    first: Expression
    steps: list[Step]


class Choice(NamedTuple):
    span: Span
    condition: Expression
    then: Expression
    otherwise: Expression


class Call(NamedTuple):
    span: Span
    name: str
    arguments: list[Expression]
    labels: list[str | None]
    hint: str | None = None


class Cast(NamedTuple):
    span: Span
    kind: str | None
    value_type: ValueType | None
    operand: Expression


class Range(NamedTuple):
    start: Expression | None
    stop: Expression | None


class Part(NamedTuple):
    span: Span
    target: Expression
    rows: Expression | Range | None
    cols: Expression | Range | None
    by_marks: bool


class MatrixLiteral(NamedTuple):
    span: Span
    cells: list[Expression]
    rows: Expression | None
    cols: Expression | None


class FrameLiteral(NamedTuple):
    span: Span
    labels: list[Expression]
    columns: list[Expression]
    rows: list[list[Expression]] | None  # if it is written by rows


Expression: TypeAlias = (
    Literal | Variable | Argument | Chain | Choice | Call | Cast | Part | MatrixLiteral | FrameLiteral
)


class Assignment(NamedTuple):
    span: Span
    targets: list[Variable | Part]  # none for an expression on its own
    value: Expression


class Block(NamedTuple):
    span: Span
    statements: list[Statement]


class Branch(NamedTuple):
    span: Span
    arms: list[tuple[Expression, Statement]]  # of a chain of else-ifs, the last first
    otherwise: Statement | None


class While(NamedTuple):
    span: Span
    condition: Expression
    body: Statement
    tests_last: bool


class For(NamedTuple):
    span: Span
    variable: Variable
    bounds: list[Expression]
    body: Statement


class Parameter(NamedTuple):
    span: Span
    name: str
    type: Type | None


class Function(NamedTuple):
    span: Span
    name: str
    parameters: list[Parameter]
    results: list[Type] | None
    body: Block


class Return(NamedTuple):
    span: Span
    values: list[Expression]


class Import(NamedTuple):
    span: Span
    path: str
    alias: str | None


Statement: TypeAlias = Assignment | Block | Branch | While | For | Function | Return | Import


def walk(statement: Statement) -> Iterator[Statement]:
    """The statement and those inside it, but not those of a function."""
    stack = [statement]
    while stack:
        yield (current := stack.pop())
        match current:
            case Block():
                stack += current.statements
            case Branch():
                stack += filter(None, [current.otherwise, *(body for _, body in current.arms)])
            case While() | For():
                stack.append(current.body)


def name_of(target: Variable | Part) -> str:
    variable = target.target if isinstance(target, Part) else target
    assert isinstance(variable, Variable)
    return variable.name


def assigned_in(statement: Statement) -> list[str]:
    names: dict[str, None] = {}
    for each in walk(statement):
        targets = each.targets if isinstance(each, Assignment) else [each.variable] if isinstance(each, For) else []
        names.update(dict.fromkeys(map(name_of, targets)))
    return list(names)
