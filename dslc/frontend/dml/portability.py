"""Finds what dslc runs and SystemDS would refuse.

It goes by a list of what SystemDS has, so whatever is added to dslc counts as missing there without being named here.
"""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from dslc import ir
from dslc.base import resources
from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.source import Place, Span
from dslc.dry_run.session import DrySession
from dslc.dry_run.walker import Walker
from dslc.frontend.dml.parser import extensions_in
from dslc.frontend.dml.pragmas import declared_precision
from dslc.io import hub
from dslc.io.parts import plain_suffix
from dslc.io.settings import FORMATS
from dslc.ir.checker import Checker
from dslc.ir.inference import Inference
from dslc.ir.units import Binding, Routine, Unit
from dslc.library.builtin import Builtin
from dslc.values.kinds import Lazy
from dslc.values.matrix import ONE_CELL, Matrix

_SCRIPTS = resources.ROOT / "scripts"
_ADDED_PARAMETERS = ("padding_mask",)  # to functions of the nn library that SystemDS has
_CELL_OPERATORS = ("+", "-", "*", "/", "^", "%%", "%/%", "==", "!=", "<", "<=", ">", ">=", "&", "|", "min", "max")


class _Objection(NamedTuple):
    message: str
    hint: str | None = None
    severity: str = "error"


_SYNTAX = {
    "break": _Objection("SystemDS has no break", "use while, with a flag in its condition"),
    "continue": _Objection("SystemDS has no continue", "put the rest of the turn under an if"),
    "&&": _Objection("SystemDS has no &&", "use &, which evaluates both sides, or two ifs"),
    "||": _Objection("SystemDS has no ||", "use |, which evaluates both sides, or else if"),
    "entry": _Objection("SystemDS has no $name or [[...]]", 'write L["name"], with a cast such as as.matrix(...)'),
    "indexed value": _Objection("SystemDS indexes only variables", "assign the value to one first"),
    "ifdef": _Objection("SystemDS takes ifdef only as a whole statement", "assign it first, as in n = ifdef($n, 10)"),
}


@cache
def systemds_names() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("systemds.toml").read_text(encoding="utf-8"))


def unportable(script: Unit, checker: Checker, config: Config) -> Iterator[tuple[str, ScriptError]]:
    """Each with its severity, in a script that has no errors and in the user's files that it sources."""
    units, by_sizes = [script], _found_by_sizes(script, checker, config)
    for unit in units:
        units += [each for each in dict.fromkeys(unit.imports.values()) if each not in units and not _module_name(each)]
        found = [(span, _SYNTAX[word]) for span, word in extensions_in(unit.source).items()]
        found += _imports(unit, script)
        found += [(place.span, each) for place, each in by_sizes.items() if place.source is unit.source]
        if unit is script and declared_precision(unit.source) not in (None, "float64"):
            found.append((Span(0, 0), _Objection("SystemDS runs this script in float64", None, "warning")))
        for routine in [*unit.routines.values(), *[unit.main] * (unit is script)]:
            yield from (("error", error) for error in checker.check(routine))
            found += _statements(routine, checker)
        for span, (message, hint, severity) in sorted(found, key=lambda each: each[0]):
            yield severity, ScriptError(message, hint, Place(unit.source, span))


def _found_by_sizes(script: Unit, checker: Checker, config: Config) -> dict[Place, _Objection]:
    """What shows only in the sizes of operands, as far as a walk without data knows them."""
    found, walker = {}, Walker(DrySession(config), checker, {})

    def inspect(place: Place, call: ir.Call, values: list[Lazy]) -> None:
        callee = checker.bindings[call].callee
        shapes = [each.shape if type(each) is Matrix else ONE_CELL for each in values]
        if call.name in ("[]", "[]=") and any(each != ONE_CELL for each in shapes[-4:]):
            found[place] = _Objection("SystemDS has no vector indices", "multiply by table(seq(1, n), positions)")
        elif isinstance(callee, Builtin) and len(shapes) == 2 and (callee.total or call.name in _CELL_OPERATORS):
            left, right = shapes
            is_outer = left.cols == 1 and right.rows == 1
            if left != ONE_CELL and not is_outer and (left.rows == 1 < right.rows or left.cols == 1 < right.cols):
                found[place] = _Objection("SystemDS repeats only the right operand", "put the larger first")

    walker.on_call = inspect
    walker.walk(script.main)
    return found


def _module_name(unit: Unit) -> str | None:
    """Such as nn/layers/affine, for a bundled file, in whose place SystemDS would use its own."""
    path = Path(unit.source.name).resolve()
    return path.relative_to(_SCRIPTS).with_suffix("").as_posix() if path.is_relative_to(_SCRIPTS) else None


def _imports(unit: Unit, script: Unit) -> Iterator[tuple[Span, _Objection]]:
    modules = systemds_names()["modules"]
    for each in unit.module.imports:
        if name := _module_name(unit.imports[each.prefix]):
            if name not in modules:
                yield each.span, _Objection(f"SystemDS has no {name}.dml", "keep a copy of it with the script")
        elif each.path.removeprefix("scripts/").removesuffix(".dml") not in modules:
            roots = Path(), script.folder  # either may be the working folder of the run
            if not any(os.path.isfile(root / (each.folder or "") / each.path) for root in roots):
                hint = "it starts every path at the working folder"
                yield each.span, _Objection(f"SystemDS would not find {each.path}", hint)


def _statements(routine: Routine, checker: Checker) -> Iterator[tuple[Span, _Objection]]:
    statements = list(ir.walk(routine.function.whole))
    calls: dict[ir.Statement, ir.Call] = {
        each: each.value for each in statements if isinstance(each, ir.Assign) and isinstance(each.value, ir.Call)
    }
    if not all(call in checker.bindings for call in calls.values()):
        return
    types = Inference(routine, checker.bindings).operands
    for statement, call in calls.items():
        if _passes_bare_name(call, routine.unit):
            yield call.arguments[0].span, _Objection("SystemDS takes a function's name only in quotes")
        if call.name in ("[]", "[]=") and str in types[statement][-2:]:
            yield call.span, _Objection("SystemDS cannot pick a column by its name", "use its position")
        elif call.name.replace("::", "_").replace(".", "_").isidentifier():  # not an operator
            yield from ((call.span, each) for each in _call(call, checker.bindings[call], routine.unit))
    for loop in statements:
        for each in ir.walk(loop.body) if isinstance(loop, ir.For) and loop.checked else ():
            if each in calls and (call := calls[each]).name in ("stop", "assert"):
                yield call.span, _Objection(f"SystemDS refuses {call.name} in a parfor", "add check=0 to the loop")


def _passes_bare_name(call: ir.Call, unit: Unit) -> bool:
    """The checker has made a string of it."""
    first = call.arguments[0] if call.arguments else None
    return isinstance(first, ir.Const) and type(first.value) is str and unit.source.text[first.span.start].isalpha()


def _call(call: ir.Call, binding: Binding, unit: Unit) -> Iterator[_Objection]:
    callee, known = binding.callee, systemds_names()
    if "::" not in call.name and call.name not in unit.routines and call.name not in known["builtins"]:
        yield _Objection(f"SystemDS has no builtin {call.name}")
    elif isinstance(callee, Routine):
        module, name = _module_name(callee.unit), callee.function.name
        if module in known["modules"] and name not in known["modules"][module]:
            yield _Objection(f"SystemDS's {module}.dml has no function {name}")
        elif module in known["modules"]:
            for parameter, at in zip(callee.signature.parameters, binding.fixed, strict=True):
                if at is not None and parameter.name in _ADDED_PARAMETERS:
                    yield _Objection(f"SystemDS's {module}.dml takes no {parameter.name}")
        yield from _arguments(call, binding)
    else:
        given = zip(callee.signature.parameters, binding.fixed, strict=True)
        passed = {parameter.name: call.arguments[at] for parameter, at in given if at is not None}
        if call.name in ("read", "write"):
            yield from _file(call.name, passed)
        elif call.name in ("eval", "evalList"):
            prefix, separator, _ = _literal(passed["function"]).partition("::")
            if separator and prefix in unit.imports:
                yield _Objection(f"SystemDS's {call.name} takes no prefix", 'name the file, as in "dir/file.dml::f"')


def _arguments(call: ir.Call, binding: Binding) -> Iterator[_Objection]:
    """Only warnings, since some such calls get through, when SystemDS inlines the function before it checks them."""
    if any(call.labels) and not all(call.labels):
        message = "SystemDS refuses most calls that mix named and positional arguments"
        yield _Objection(message, "name them all, or none", "warning")
    elif call.labels and not any(call.labels) and None in binding.fixed:
        message = "SystemDS fails on most calls that leave out defaults after positional arguments"
        yield _Objection(message, "name the arguments, or give them all", "warning")


def _literal(atom: ir.Atom) -> str:
    return str(atom.value) if isinstance(atom, ir.Const) else ""


def _file(verb: str, passed: dict[str, ir.Atom]) -> Iterator[_Objection]:
    known, name = systemds_names(), _literal(passed["iofilename"])
    yield from (_Objection(f"SystemDS's {verb} has no option {each}") for each in passed if each not in known[verb])
    if name.startswith(hub.SCHEME):
        yield _Objection(f"SystemDS cannot {verb} {hub.SCHEME} names", "use a local copy")
    by_extension = (key for key, each in FORMATS.items() if plain_suffix(Path(name)) in each.extensions)
    format_ = _literal(passed["format"]).lower() if "format" in passed else next(by_extension, "")
    if format_ and format_ not in known["formats"]:
        yield _Objection(f"SystemDS cannot {verb} the format {format_}", "use csv or binary")
