"""Lowers calls: of the script's functions, which are specialised for the types of their arguments, and of builtins."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from dslc import ir
from dslc.base.errors import ScriptError, did_you_mean, plural
from dslc.frontend.daphne import syntax
from dslc.frontend.daphne.builder import written_at
from dslc.frontend.daphne.expressions import ExpressionLowering, is_unchecked
from dslc.frontend.daphne.foreign import BUILTINS_PREFIX, call_dml, dml_callee
from dslc.frontend.daphne.hints import check_hint
from dslc.frontend.daphne.mistakes import advice_for
from dslc.frontend.daphne.scopes import Definition, File, Specialised
from dslc.ir.units import Routine, bind
from dslc.library.daphne import all_rules, casts, find_rule, indexing
from dslc.library.daphne.numbers import stepped_range
from dslc.library.daphne.rules import accepted, shared
from dslc.library.daphne.types import OPAQUE, UNCHECKED, Operand, Type, interchangeable, matrix, scalar
from dslc.values.value_types import F64, SI64, STR

_MAX_VERSIONS_BY_TEXT = 32  # of one function, for the constant strings that it is given, which may name files
_MAX_SPECIALISATIONS = 100_000


def fits(given: Type, declared: Type | None) -> bool:
    if declared is None or given in (declared, UNCHECKED, OPAQUE):
        return True
    return given.kind == declared.kind and (
        not given.value or not declared.value or interchangeable(given.value, declared.value)
    )


def header(node: syntax.Function) -> str:
    parameters = (f"{each.name}:{each.type}" if each.type else each.name for each in node.parameters)
    return f"{node.name}({', '.join(parameters)})"


def undeclared_recursion(node: syntax.Function) -> ScriptError:
    hint = f"write def {header(node)} -> f64, or whichever types it returns"
    return ScriptError(f"{node.name} calls itself, so it must declare the types of its results", hint)


class CallLowering(ExpressionLowering):
    def __init__(self, file: File, sees: float) -> None:
        """It can call the definitions of its file up to the number `sees`."""
        super().__init__(file)
        self._sees = sees

    @abstractmethod
    def lower_version(self, definition: Definition, version: Specialised, parameters: Sequence[Operand]) -> None: ...

    def definitions(self, name: str) -> list[Definition]:
        return [each for number, each in self.file.functions.get(name, ()) if number <= self._sees]

    def call(self, node: syntax.Call, count: int | None) -> Sequence[Operand]:
        definitions = self.definitions(node.name)
        with self.at(node.name, node.span):
            if node.name == "map" and not definitions:
                return [self._map(node)]
            arguments = list(map(self.value, node.arguments))
            results: Any
            if definitions:
                if node.hint:
                    raise ScriptError(f"{node.name} is a function of the script, so it takes no kernel hint")
                results = self.call_function(definitions, arguments, node.labels, count)
            elif callee := dml_callee(self.file, node.name):
                results = call_dml(self, callee, arguments, node.labels, count)
            else:
                results = self._call_builtin(node, arguments, count)
        return [written_at(each, node.span) for each in results]

    def _call_builtin(self, node: syntax.Call, arguments: Sequence[Operand], count: int | None) -> Sequence[Operand]:
        if (rule := find_rule("minus" if node.name == "-" else node.name)) is None:
            raise ScriptError(f"unknown function {node.name}", self._hint_for_function(node.name))
        if node.hint:
            check_hint(node.hint, node.name)
        labels = ["axis" if label == "axisOrGroups" else label for label in node.labels]
        binding = bind(rule, node.name, labels)  # type: ignore[arg-type]
        ordered = [None if at is None else arguments[at] for at in (*binding.fixed, *binding.rest)]
        for parameter, argument, following in zip(rule.signature.parameters, ordered, ordered[1:], strict=False):
            if argument is None and following is not None:
                raise ScriptError(f"{node.name}: {parameter.name} cannot be left out if a later argument is given")
        if is_unchecked(*arguments):
            return [self.unchecked() for _ in range(count or 0)]
        results = rule.apply(self, ordered)
        return [results] if isinstance(results, Operand) else results or ()

    def _hint_for_function(self, name: str) -> str | None:
        if name in self.variables:
            return f"{name} is a variable; index it with square brackets"
        if name in self.file.functions or name in self.file.defined_later:
            return "a function must be defined before the place that calls it"
        if owner := next((each for each in self.file.functions if each.endswith(f".{name}")), None):
            return f"did you mean {owner}?"
        if advice := advice_for(name) or did_you_mean(name, [*all_rules(), *self.file.functions, "map"]):
            return advice
        if "." in name:
            return f'import "FILE" as "{name.rpartition(".")[0]}"; gives such a prefix'
        return f"DML has it: write {BUILTINS_PREFIX}.{name}(...)" if self.file.compilation.dml.builtin(name) else None

    def matching(
        self, definitions: Sequence[Definition], arguments: Sequence[Operand], labels: Sequence[str | None]
    ) -> tuple[Definition, list[Operand]]:
        """The first definition that fits, and the arguments in the order of its parameters."""
        for definition in definitions:
            names = [each.name for each in definition.node.parameters]
            given = {label or name: each for label, name, each in zip(labels, names, arguments, strict=False)}
            is_complete = len(arguments) == len(names) and given.keys() == set(names)
            if is_complete and all(fits(given[each.name].type, each.type) for each in definition.node.parameters):
                return definition, [given[name] for name in names]
        passed = ", ".join(
            f"{label}={each.type}" if label else str(each.type) for label, each in zip(labels, arguments, strict=True)
        )
        options = " and ".join(header(each.node) for each in definitions)
        has_count = any(len(each.node.parameters) == len(arguments) for each in definitions) and not any(labels)
        raise ScriptError(
            f"no definition of {self.name} takes ({passed})",
            f"there {'is' if len(definitions) == 1 else 'are'} {options}" + "; arguments are not cast" * has_count,
        )

    def as_declared(self, operand: Operand, declared: Type | None) -> Operand:
        if declared is None or operand.type == declared:
            return operand
        if operand.type == UNCHECKED:
            return operand._replace(type=declared) if declared.value else operand
        if operand.type == OPAQUE and declared.kind == "matrix":
            return casts.matrix_in(self, operand, declared.value or F64)
        operand = casts.as_scalar(self, operand) if operand.type == OPAQUE else operand
        return self.cast(operand, declared.value) if declared.value else operand

    def version_for(self, definition: Definition, arguments: Sequence[Operand]) -> Specialised:
        knows_text = len(definition.versions) < _MAX_VERSIONS_BY_TEXT and not definition.is_being_lowered
        parameters = [
            Operand(each.type, None, each.constant if knows_text and each.value is STR else None) for each in arguments
        ]
        if (key := tuple(parameters)) not in definition.versions:
            self.file.compilation.specialisations += 1
            if self.file.compilation.specialisations > _MAX_SPECIALISATIONS:
                raise ScriptError(f"{self.name} is called with too many different types")
            node = definition.node
            routine = Routine(ir.Function(node.name, (), (), [], node.span), definition.file.unit)
            definition.versions[key] = version = Specialised(routine, None)
            was_being_lowered, definition.is_being_lowered = definition.is_being_lowered, True
            try:
                self.lower_version(definition, version, parameters)
            except ScriptError as error:
                del definition.versions[key]
                if self.name:
                    error.stack.append(f"in {self.name}, called at {self.place}")
                raise
            finally:
                definition.is_being_lowered = was_being_lowered
        return definition.versions[key]

    def call_function(
        self,
        definitions: Sequence[Definition],
        arguments: Sequence[Operand],
        labels: Sequence[str | None],
        count: int | None,
    ) -> Sequence[Operand]:
        definition, ordered = self.matching(definitions, arguments, labels)
        passed = [
            self.as_declared(each, parameter.type)
            for each, parameter in zip(ordered, definition.node.parameters, strict=True)
        ]
        version = self.version_for(definition, passed)
        if version.results is None:
            declared = definition.node.results
            if declared is None and count:
                raise undeclared_recursion(definition.node)
            version.is_presumed = declared is None
            # A bare `matrix` is taken to be like the first matrix argument. The returns are held to that.
            likeliest = next((each.type for each in passed if each.kind == "matrix"), matrix(F64))
            version.results = [each if each.value else likeliest for each in declared or ()]
        return self.emit(version.routine, passed, version.results)

    def _map(self, node: syntax.Call) -> Operand:
        roles = [label or role for label, role in zip(node.labels, ("arg", "udf"), strict=False)]
        if len(node.arguments) != 2 or set(roles) != {"arg", "udf"}:
            raise ScriptError(f"map takes a matrix and a function, but gets {plural(len(node.arguments), 'argument')}")
        given = dict(zip(roles, node.arguments, strict=True))
        source, function = self.value(given["arg"]), given["udf"]
        if not isinstance(function, syntax.Variable) or not self.definitions(function.name):
            hint = did_you_mean(function.name, self.file.functions) if isinstance(function, syntax.Variable) else None
            raise self.error("map: udf must be the name of a function of the script", function.span, hint)
        return source if is_unchecked(source) else self._each_cell(source, function)

    def _each_cell(self, source: Operand, function: syntax.Variable) -> Operand:
        """A loop over the cells, which compiles like any other."""
        source = accepted(self, source, "AnyMatrix", "map: arg")
        rows, cols = (self.cast(self.builtin(size, source), SI64) for size in ("nrow", "ncol"))
        result, row, col = (self.temporary() for _ in range(3))
        position = Operand(scalar(SI64), row), Operand(scalar(SI64), col)
        with self.writing([]) as body:
            cell = casts.as_scalar(self, indexing.read(self, source, *position))
            with self.at(function.name, function.span):
                mapped = self.call_function(self.definitions(function.name), [cell], [None], 1)
        if is_unchecked(*mapped):
            return self.unchecked()
        if len(mapped) != 1 or mapped[0].kind != "scalar":
            gives = ", ".join(str(each.type) for each in mapped) or "nothing"
            raise self.error(f"map: {function.name} must give one scalar, but it gives {gives}", function.span)
        with self.writing(body):
            block = casts.matrix_in(self, mapped[0], value_type := mapped[0].value or F64)
            self.update(result.name, indexing.written(self, Operand(block.type, result), *position, block))
        self.store([result.name], [self.builtin("fill", self.constant(0, value_type), rows, cols)])
        with self.writing([]) as inner:
            self.block.append(ir.For(col.name, self._turns_below(cols), body, self.span))
        self.block.append(ir.For(row.name, self._turns_below(rows), inner, self.span))
        return Operand(block.type, result)

    def _turns_below(self, count: Operand) -> ir.Var:
        return self.turns(self.constant(0), self.builtin("-", count, self.constant(1)), self.constant(1))

    def turns(self, first: Operand, last: Operand, step: Operand | None) -> ir.Var:
        if step is None:
            return self.emit(shared("from:to"), (first, last), [OPAQUE])[0].atom
        return self.emit(stepped_range, (first, last, step), [OPAQUE])[0].atom

    def update(self, slot: str, written: Operand) -> None:
        """Finish an indexed write."""
        statement = self.made([written])
        assert statement is not None
        statement.targets, statement.updates = (slot,), True
