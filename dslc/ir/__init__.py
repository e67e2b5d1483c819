"""The core IR: structured control flow over flat statements.

Expressions do not nest. Every intermediate value has a temporary, whose name starts with "%", so no pass recurses
once per term. Operators and indexing are calls of builtins that the front end names.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from dslc.base.source import Span
from dslc.values.scalars import Scalar

if TYPE_CHECKING:
    from dslc.library.builtin import Signature


INDEXING = ("[]", "[[]]", "[]=")  # the calls whose last four arguments are a top, a bottom, a left and a right


class Const(NamedTuple):
    value: Scalar | None  # None marks an operand that was left out, such as a bound of an index
    span: Span


class Var(NamedTuple):
    name: str
    span: Span


Atom: TypeAlias = Const | Var


class Resolved(Protocol):
    """A builtin, or a function that is linked to its file."""

    @property
    def signature(self) -> Signature: ...


@dataclass(eq=False, slots=True)
class Call:
    name: str
    arguments: tuple[Atom, ...]
    labels: tuple[str | None, ...]  # the name under which each argument is passed
    span: Span
    callee: Resolved | None = None  # set by a front end that resolves its own names; `name` is then only for messages


class Argument(NamedTuple):
    """The value of a command-line argument."""

    name: str
    span: Span
    required: bool = True


class Given(NamedTuple):
    """Whether a command-line argument was given."""

    name: str
    span: Span


class Exists(NamedTuple):
    """Whether a variable is set."""

    name: str
    span: Span


Expression: TypeAlias = Const | Var | Call | Argument | Given | Exists


@dataclass(eq=False, slots=True)
class Assign:
    targets: tuple[str, ...]  # the first few results of a call, or none of them
    value: Expression
    updates: bool = False  # an indexed write: the call's first argument is the target's old value
    accumulates: bool = False  # it was written with +=
    extends: bool = False  # the call may add rows or columns to its first argument, which is the target's old value


@dataclass(eq=False, slots=True)
class If:
    condition: Atom
    then: Block
    otherwise: Block


@dataclass(eq=False, slots=True)
class While:
    prelude: Block  # computes the condition before each turn
    condition: Atom
    body: Block


@dataclass(eq=False, slots=True)
class For:
    variable: str
    turns: Var
    body: Block
    span: Span
    independent: bool = False  # the script claims that the turns do not depend on each other
    checked: bool = False  # and that claim is to be verified
    at_once: Expression | None = None  # the most turns that may run at the same time
    until: Var | None = None  # a boolean that every turn assigns. If it is true, no further turn follows


@dataclass(eq=False, slots=True)
class Pinned:
    device: str
    body: Block


Statement: TypeAlias = Assign | If | While | For | Pinned
Block: TypeAlias = list[Statement]


class Declaration(NamedTuple):
    name: str
    kind: str  # a key of values.kinds.DECLARED
    span: Span
    default: Block | None = None  # assigns the name


@dataclass(eq=False, slots=True)
class Function:
    name: str
    parameters: tuple[Declaration, ...]
    results: tuple[Declaration, ...]
    body: Block
    span: Span
    lenient: bool = False  # a result, or a boolean parameter, keeps a number that its declared kind would change

    @property
    def whole(self) -> Block:
        """The defaults, then the body."""
        return [*(each for parameter in self.parameters for each in parameter.default or ()), *self.body]


class Import(NamedTuple):
    path: str
    prefix: str
    span: Span
    folder: str | None  # what the script has set as its working folder


class Module(NamedTuple):
    imports: list[Import]
    functions: dict[str, Function]
    body: Block


def is_temporary(name: str) -> bool:
    return name.startswith("%")


def blocks_in(statement: Statement) -> Sequence[Block]:
    match statement:
        case Assign():
            return ()
        case If():
            return statement.then, statement.otherwise
        case While():
            return statement.prelude, statement.body
    return (statement.body,)


def with_blocks(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    """A copy whose inner blocks have gone through `change`."""
    match statement:
        case Assign():
            return replace(statement)
        case If():
            return replace(statement, then=change(statement.then), otherwise=change(statement.otherwise))
        case While():
            return replace(statement, prelude=change(statement.prelude), body=change(statement.body))
    return replace(statement, body=change(statement.body))


def walk(block: Block) -> Iterator[Statement]:
    """Every statement, nested ones included, in the order written."""
    stack = block[::-1]
    while stack:
        statement = stack.pop()
        yield statement
        for inner in reversed(blocks_in(statement)):
            stack += reversed(inner)


def assigned_in(block: Block) -> set[str]:
    names: set[str] = set()
    for statement in walk(block):
        if isinstance(statement, Assign):
            names.update(statement.targets)
        elif isinstance(statement, For):
            names.add(statement.variable)
    return names


def mentioned_in(block: Block) -> set[str]:
    """The variables that are read or assigned."""
    names: set[str] = set()
    for statement in walk(block):
        match statement:
            case Assign():
                names.update(statement.targets, names_read(statement.value))
            case If() | While():
                names.update(names_read(statement.condition))
            case For():
                names.update((statement.variable, statement.turns.name))
    return names


def names_read(expression: Expression) -> set[str]:
    """Asking whether a variable is set counts as reading it."""
    if isinstance(expression, Exists):
        return {expression.name}
    return {variable.name for variable in variables_in(expression)}


def variables_in(expression: Expression) -> list[Var]:
    if isinstance(expression, Call):
        return [argument for argument in expression.arguments if isinstance(argument, Var)]
    return [expression] if isinstance(expression, Var) else []
