"""Linked modules, and how a call finds its function and matches its arguments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from dslc import ir
from dslc.base import resources
from dslc.base.errors import ScriptError, did_you_mean, plural
from dslc.base.source import Place, Source, Span
from dslc.library.builtin import UNLABELLED, Builtin, Parameter, Signature
from dslc.values.kinds import DECLARED, LOSSLESS, Kind

_CONNECTIVES = ("!", "&", "|", "&&", "||")
_NOT_BUNDLED = "a builtin of SystemDS that is not bundled runs with --library naming its scripts/builtin folder"
OWN = "::"  # before a name in a string: it means what a call in the same file would


def _used_as_values(function: ir.Function) -> set[str]:
    """The variables that are read for more than their truth."""
    values = [each.value for each in ir.walk(function.whole) if isinstance(each, ir.Assign)]
    values = [each for each in values if not (isinstance(each, ir.Call) and each.name in _CONNECTIVES)]
    return {each.name for each in function.results}.union(*map(ir.names_read, values))


class Routine:
    """A function written in a script, or the top level of one."""

    continues_caller = False

    def __init__(self, function: ir.Function, unit: Unit) -> None:
        self.function = function
        self.unit = unit

    @cached_property
    def assigned(self) -> set[str]:
        return ir.assigned_in(self.function.body)

    @cached_property
    def written(self) -> set[str]:
        """The variables that are written by index, or grown. Only these may hold an exclusive matrix."""
        statements = [each for each in ir.walk(self.function.body) if isinstance(each, ir.Assign)]
        return {each.targets[0] for each in statements if each.updates or each.extends}

    @property
    def _is_lenient(self) -> bool:
        """The bundled builtins convert as the native ones do."""
        return self.function.lenient and not self.unit.is_builtin

    @cached_property
    def parameter_kinds(self) -> dict[str, Kind]:
        """A boolean that is only ever tested cannot show what number it was, so it may as well become a boolean."""
        declared = self.function.parameters
        flags = {each.name for each in declared if each.kind == "boolean" and self._is_lenient}
        passed_on = flags and flags & _used_as_values(self.function)
        return {each.name: (LOSSLESS if each.name in passed_on else DECLARED)[each.kind] for each in declared}

    @cached_property
    def result_kinds(self) -> list[Kind]:
        return [(LOSSLESS if self._is_lenient else DECLARED)[each.kind] for each in self.function.results]

    @cached_property
    def signature(self) -> Signature:
        """Its results have the declared types. `Inferences` tells which of those are certain."""
        kinds = self.parameter_kinds
        parameters = [Parameter(each.name, kinds[each.name], bool(each.default)) for each in self.function.parameters]
        return Signature(tuple(parameters), tuple(None if kind.lazy else kind.exact for kind in self.result_kinds))

    def for_arguments(self, values: Sequence[Any], labels: Sequence[str | None]) -> Routine:
        """What runs when it is called by name with these values. A function may have a version for each type."""
        return self


class Remainder(Routine):
    """What is left to do of a call that compiled code began.

    One that continues its caller takes over the caller's variables and gives them back, and is no call to the user.
    """

    def __init__(self, function: ir.Function, unit: Unit, written: set[str], continues_caller: bool) -> None:
        super().__init__(function, unit)
        self.written = written
        self.continues_caller = continues_caller


Callee: TypeAlias = Builtin | Routine


class Unit:
    def __init__(self, source: Source, module: ir.Module, folder: Path) -> None:
        self.source = source
        self.module = module
        self.folder = folder
        self.is_builtin = folder.is_relative_to(resources.BUILTINS)  # it is part of a bundled builtin
        self.imports: dict[str, Unit] = {}
        self.types: dict[str, Any] = {}  # of the variables at its end, if its front end knows them
        self.routines = {name: Routine(function, self) for name, function in module.functions.items()}
        self.main = Routine(ir.Function("the script", (), (), module.body, Span(0, 0)), self)


class Loader(Protocol):
    """What a front end offers to the core."""

    def load_module(self, path: str, importer: Unit) -> Unit: ...
    def builtin(self, name: str, caller: Unit | None = None) -> Callee | None: ...
    def builtin_names(self) -> Iterable[str]: ...
    def advice_for(self, name: str) -> str | None: ...


def _unknown_function(name: str, unit: Unit, loader: Loader) -> ScriptError:
    owner = next((prefix for prefix, each in unit.imports.items() if name in each.routines), None)
    hint = f"did you mean {owner}::{name}?" if owner else loader.advice_for(name)
    if name.removeprefix("-")[:1].isdigit():
        hint = "pass the function's name, not its result, and in quotes if a variable has that name too"
    if hint is None:
        similar = did_you_mean(name, [*loader.builtin_names(), *unit.routines])
        hint = f"{similar} Otherwise, {_NOT_BUNDLED}" if similar else _NOT_BUNDLED
    return ScriptError(f"unknown function {name}", hint)


def resolve(name: str, unit: Unit, loader: Loader) -> Callee:
    prefix, _, bare = name.rpartition("::")
    if not prefix:
        callee = unit.routines.get(name) or loader.builtin(name, unit)
        if callee is None:
            raise _unknown_function(name, unit, loader)
        return callee
    if prefix.isidentifier() and prefix not in unit.imports:
        hint = did_you_mean(prefix, unit.imports) or f'import it with source("...") as {prefix}'
        raise ScriptError(f"unknown prefix {prefix}", hint)
    module = unit.imports.get(prefix) or loader.load_module(prefix, unit)
    if bare not in module.routines:
        hint = did_you_mean(bare, module.routines) or f"it has {', '.join(module.routines) or 'none'}"
        raise ScriptError(f"{prefix} ({module.source.name}) has no function {bare}", hint)
    return module.routines[bare]


def resolve_at_run_time(name: str, unit: Unit, script: Unit, loader: Loader, in_use: Iterable[Routine]) -> Callee:
    """A name in a string is first looked for in the script that runs, which may have passed it to a library.

    The last place to look is beside the routines `in_use`, such as the helpers in a builtin's file.
    """
    if name.startswith(OWN):
        return resolve(name.removeprefix(OWN), unit, loader)
    prefix = name.rpartition("::")[0]
    if name in script.routines or (prefix in script.imports and prefix not in unit.imports):
        unit = script
    elif name.isidentifier() and name not in unit.routines and loader.builtin(name) is None:
        unit = next((each.unit for each in in_use if name in each.unit.routines), unit)
    return resolve(name, unit, loader)


class Slot(NamedTuple):
    parameter: Parameter
    position: int | None  # of the argument; None takes the default
    label: str | None = None  # of a further named argument


class Binding(NamedTuple):
    """Which of a call's arguments, by position, goes where."""

    callee: Callee
    fixed: tuple[int | None, ...]  # for each parameter; None takes the default
    rest: tuple[int, ...]
    named_rest: dict[str, int]
    skipped: tuple[str, ...] = ()  # the labels of the arguments that go nowhere

    def growth_axis(self, statement: ir.Assign) -> int | None:
        """If the statement, whose call this is, adds rows (0) or columns (1) to its target."""
        return self.callee.joins_along if statement.extends and isinstance(self.callee, Builtin) else None

    def slots(self) -> Iterator[Slot]:
        """In the order in which the callee takes them."""
        signature = self.callee.signature
        yield from map(Slot, signature.parameters, self.fixed)
        if signature.rest:
            yield from (Slot(signature.rest, position) for position in self.rest)
        if signature.named_rest:
            yield from (Slot(signature.named_rest, position, label) for label, position in self.named_rest.items())


def no_such_parameter(callee: Callee, name: str, label: str, outcome: str = "") -> ScriptError:
    names = [parameter.name for parameter in callee.signature.parameters]
    hint = did_you_mean(label, names) or f"its parameters are {', '.join(names) or 'none'}"
    return ScriptError(f"{name} has no parameter {label}{outcome}", hint)


def skip_warnings(binding: Binding, name: str, place: Place | None = None) -> Iterator[ScriptError]:
    for label in binding.skipped:
        warning = no_such_parameter(binding.callee, name, label, ", so that argument is ignored")
        warning.place = place
        yield warning


def bind(callee: Callee, name: str, labels: Sequence[str | None]) -> Binding:
    signature = callee.signature
    names = dict.fromkeys(parameter.name for parameter in signature.parameters)
    if signature.any_labels and len(labels) <= len(names):
        labels = [label if label in names else None for label in labels]
    if signature.keeps_order:
        first = next((position for position, label in enumerate(labels) if label), len(labels))
        labels = [label or (f"{UNLABELLED}{at}" if at > first else None) for at, label in enumerate(labels)]
    fixed: dict[str, int] = {}
    named_rest: dict[str, int] = {}
    skipped: list[str] = []
    for position, label in enumerate(labels):
        if label is None:
            continue
        if label in fixed or label in named_rest:
            raise ScriptError(f"{name}: argument {label} is given twice")
        if label in names or signature.named_rest is not None:
            (fixed if label in names else named_rest)[label] = position
        elif signature.skips_unknown:
            skipped.append(label)
        else:
            raise no_such_parameter(callee, name, label)

    unlabelled = [position for position, label in enumerate(labels) if label is None]
    still_open = [each for each in names if each not in fixed]
    fixed.update(zip(still_open, unlabelled, strict=False))
    rest = unlabelled[len(still_open) :]
    if rest and signature.rest is None:
        takes = f"{name} takes {plural(len(names), 'argument')}, but gets {len(labels)}"
        raise ScriptError(takes, f"its parameters are {', '.join(names)}" if names else None)
    missing = [each.name for each in signature.parameters if not each.optional and each.name not in fixed]
    if missing and skipped:
        raise no_such_parameter(callee, name, skipped[0])
    if missing:
        raise ScriptError(f"{name}: missing argument{'s' * (len(missing) > 1)} {', '.join(missing)}")
    return Binding(callee, tuple(map(fixed.get, names)), tuple(rest), named_rest, tuple(skipped))
