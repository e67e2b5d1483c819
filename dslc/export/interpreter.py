"""Follows a function's statements once for all numbers of rows. What would take another path for some is refused."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Protocol

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.source import Place, Span
from dslc.export.samples import Irregular, Sampled, Sampler, is_size
from dslc.export.session import NeedsValue, NoOperator, draws_randomly, node_of
from dslc.export.sizes import Size, keeps_sign
from dslc.ir.checker import missing_argument
from dslc.ir.units import OWN, Binding, Callee, Routine, Unit, bind
from dslc.library.builtin import Builtin, Effects
from dslc.values import kinds
from dslc.values.kinds import Kind, Lazy
from dslc.values.matrix import Matrix, Pending
from dslc.values.scalars import Scalar

_KEEP_POLYNOMIALS = ("+", "-", "*", "unary -")
_COMPARE = ("==", "!=", "<", "<=", ">", ">=", "min", "max")
_TEST_FOR_ZERO = ("ifelse", "&&", "||", "as.logical")  # beside those that are `total`
_WHOLE_MATRICES = "the model has one path for all inputs: work on whole matrices, and choose with ifelse(...)"


class Script(Protocol):
    """The running program."""

    arguments: Mapping[str, Scalar]
    bindings: dict[ir.Call, Binding]

    def callee(self, unit: Unit, name: str) -> Callee: ...
    def check(self, routine: Routine) -> None: ...


@dataclass
class _Frame:
    routine: Routine
    variables: dict[str, Lazy]
    span: Span

    @property
    def place(self) -> Place:
        return Place(self.routine.unit.source, self.span)


class _Asked(Exception):
    """Carries the call that `eval` wants to make."""


@dataclass
class _EvalScope:
    """`eval` runs twice: to tell its call, and with the results of that."""

    session: Any
    results: Sequence[Lazy] | None = None
    names: list[str] | None = None

    def call(self, name: str, arguments: Sequence[Lazy], named: Mapping[str, Lazy]) -> Sequence[Lazy]:
        if self.results is None:
            raise _Asked(name, (*[None] * len(arguments), *named), *arguments, *named.values())
        return self.results

    def result_names(self, name: str) -> list[str] | None:
        return self.names


@contextmanager
def _refusing(subject: str, hint: str | None = None) -> Iterator[None]:
    try:
        yield
    except NoOperator:
        raise ScriptError(f"cannot export {subject}: ONNX has no operator for it") from None
    except (NeedsValue, Irregular) as cause:
        if isinstance(cause, NeedsValue) and cause.node.reads_cells:
            raise ScriptError(f"cannot export {subject}: it depends on the data", hint) from None
        hint = hint or "a size may be a sum of whole multiples of nrow(...) and of its square"
        raise ScriptError(f"cannot export {subject}: it depends on the number of rows", hint) from None


class Interpreter:
    def __init__(self, script: Script, sampler: Sampler) -> None:
        self._script = script
        self._sampler = sampler

    def call(self, binding: Binding, name: str, values: Sequence[Lazy], unit: Unit, caller: object) -> list[Lazy]:
        """`caller` is the place of the call."""
        if isinstance(binding.callee, Builtin) and binding.callee.name == "print":
            return []
        slots = list(binding.slots())
        arguments = [
            each.default if position is None else self._converted(values[position], each.kind, f"{name}: {each.name}")
            for each, position, _ in slots
        ]
        if isinstance(callee := binding.callee, Routine):
            return self._enter(callee, name, arguments, caller)
        labels = [label for _, _, label in slots]
        with _refusing(name if name[0].isalpha() and " " not in name else "this"):
            if callee.wants_scope:
                return self._eval(callee, labels, arguments, unit, caller)
            return self._builtin(callee, labels, arguments, [each.kind for each, _, _ in slots])

    def _converted(self, value: Lazy, kind: Kind | None, role: str) -> Lazy:
        first = value[0] if type(value) is Sampled else value
        if kind is None or value is None or type(first) is kind.exact:
            return value
        with _refusing(f'"{role}"'):
            if kind.exact is bool and not keeps_sign(self._sampler.size_of(value)):
                raise Irregular
            return self._sampler.call(lambda each: [kind.convert(each, role)], [value])[0]

    def _builtin(
        self, builtin: Builtin, labels: list[str | None], values: list[Lazy], wanted: list[Kind | None]
    ) -> list[Lazy]:
        sampler, count = self._sampler, len(builtin.signature.results)

        def invoke(*arguments: Lazy) -> Sequence[Lazy]:
            result = _invoked(builtin, sampler.session, labels, arguments)
            if builtin.effects == Effects.SESSION and sampler.session.records_all and not _is_filled(result):
                raise draws_randomly()
            return (result,) if count == 1 else result or ()

        if builtin.name == "ifelse" and (type(values[0]) is Pending or not keeps_sign(sampler.size_of(values[0]))):
            # It would ask for the value of its test, unless both choices are doubles.
            values = [sampler.as_cell(each) if _is_number(each) else each for each in values]
        if self._samples_suffice(builtin, values):
            with suppress(Irregular):
                return sampler.call(invoke, values)
        # Such as sqrt(nrow(X)), which is no size, but which the model can compute.
        computed = [kind is None and is_size(each) for each, kind in zip(values, wanted, strict=True)]
        if not any(computed):
            raise Irregular
        return sampler.call(invoke, [sampler.as_cell(v) if c else v for v, c in zip(values, computed, strict=True)])

    def _samples_suffice(self, builtin: Builtin, values: Sequence[Lazy]) -> bool:
        """They do not for `nrow(X) == 50`, which is false at each."""
        if builtin.name in _KEEP_POLYNOMIALS or not (builtin.total or builtin.name in _TEST_FOR_ZERO):
            return True
        numbers = [self._sampler.size_of(each) for each in values if _is_number(each)]
        if builtin.name not in _COMPARE:
            return all(map(keeps_sign, numbers))
        if str in map(type, values) and any(map(is_size, values)):
            return False
        pairs = (pair if isinstance(pair[0], Size) else pair[::-1] for pair in combinations(numbers, 2))
        return all(keeps_sign(a - b) if isinstance(b, Size) else keeps_sign(a, b) for a, b in pairs)

    def _eval(
        self, builtin: Builtin, labels: list[str | None], values: list[Lazy], unit: Unit, caller: object
    ) -> list[Lazy]:
        if builtin.name not in ("eval", "evalList"):
            raise NoOperator
        sampler, session = self._sampler, self._sampler.session

        def ask(*arguments: Lazy) -> Sequence[Lazy]:
            try:
                return _invoked(builtin, _EvalScope(session), labels, arguments)
            except _Asked as asked:
                return asked.args

        name, passed_as, *passed = sampler.call(ask, values)
        callee = self._script.callee(unit, name)
        if isinstance(callee, Routine):
            self._script.check(callee)
        names = [each.name for each in callee.function.results] if isinstance(callee, Routine) else None
        results = self.call(bind(callee, name, passed_as), name.removeprefix(OWN), passed, unit, caller)
        return sampler.call(lambda *given: [builtin.function(_EvalScope(session, given, names), name)], results)

    def _enter(self, routine: Routine, name: str, arguments: list[Lazy], caller: object) -> list[Lazy]:
        function = routine.function
        variables = dict(zip([each.name for each in function.parameters], arguments, strict=True))
        frame, results = _Frame(routine, variables, function.span), []
        try:
            for parameter in function.parameters:
                if parameter.default and variables[parameter.name] is None:
                    self._block(parameter.default, frame)
                    kind, role = routine.parameter_kinds[parameter.name], f"the default of {parameter.name}"
                    variables[parameter.name] = self._converted(variables[parameter.name], kind, role)
            self._block(function.body, frame)
            for result, kind in zip(function.results, routine.result_kinds, strict=True):
                frame.span = result.span
                results.append(self._converted(variables.get(result.name), kind, f"{name}: result {result.name}"))
        except ScriptError as error:
            error.place = error.place or frame.place
            error.stack.append(f"in {name}, called at {caller}")
            raise
        return results

    def _block(self, block: ir.Block, frame: _Frame) -> None:
        for statement in block:
            match statement:
                case ir.Assign():
                    frame.variables.update(zip(statement.targets, self._values(statement.value, frame), strict=False))
                case ir.If():
                    self._block(
                        statement.then if self._truth(statement.condition, frame) else statement.otherwise, frame
                    )
                case ir.Pinned():
                    self._block(statement.body, frame)
                case ir.For():
                    for turn in _read(statement.turns, frame):
                        frame.variables[statement.variable] = turn
                        self._block(statement.body, frame)
                        if statement.until and self._truth(statement.until, frame):
                            break
                case ir.While():
                    self._block(statement.prelude, frame)
                    while self._truth(statement.condition, frame):
                        self._block(statement.body, frame)
                        self._block(statement.prelude, frame)

    def _values(self, expression: ir.Expression, frame: _Frame) -> Sequence[Lazy]:
        frame.span = expression.span
        match expression:
            case ir.Call():
                binding, values = self._script.bindings[expression], [_read(x, frame) for x in expression.arguments]
                self._sampler.place = place = frame.place
                is_range = isinstance(binding.callee, Builtin) and binding.callee.name in ("from:to", "seq in a loop")
                if is_range:
                    self._require_fixed(values)
                return self.call(binding, expression.name, values, frame.routine.unit, place)
            case ir.Argument(name):
                if name not in self._script.arguments:
                    raise missing_argument(name)
                return [self._script.arguments[name]]
            case ir.Given(name):
                return [name in self._script.arguments]
            case ir.Exists(name):
                return [name in frame.variables]
        return [_read(expression, frame)]

    def _require_fixed(self, bounds: Sequence[Lazy]) -> None:
        with _refusing("this loop", _WHOLE_MATRICES):
            if any(is_size(each) for each in bounds):
                raise Irregular
            for each in bounds:
                kinds.settle(each)

    def _truth(self, condition: ir.Atom, frame: _Frame) -> bool:
        frame.span, value = condition.span, _read(condition, frame)
        if type(value) is bool:
            return value
        with _refusing("this branch", _WHOLE_MATRICES):
            if not keeps_sign(self._sampler.size_of(value)):
                raise Irregular
            return self._sampler.call(lambda each: [kinds.BOOLEAN.convert(each, "a condition")], [value])[0]


def _invoked(builtin: Builtin, first: object, labels: Sequence[str | None], values: Sequence[Lazy]) -> Any:
    named = {label: value for label, value in zip(labels, values, strict=True) if label}
    return builtin.function(first, *values[: len(values) - len(named)], **named)


def _is_number(value: Lazy) -> bool:
    return is_size(value) or type(value) in (int, float, bool)


def _is_filled(result: Lazy) -> bool:
    """As is the mask of a dropout that keeps every cell."""
    return type(result) is Matrix and not node_of(result) and getattr(result.storage, "constant", None) is not None


def _read(atom: ir.Atom, frame: _Frame) -> Lazy:
    if isinstance(atom, ir.Const):
        return atom.value
    if (value := frame.variables.get(atom.name)) is None:
        frame.span = atom.span
        raise ScriptError(f"{atom.name} has no value here", "no statement that assigns it has run")
    return value
