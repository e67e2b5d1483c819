"""Finds what dslc runs and SystemDS would refuse.

It goes by a list of what SystemDS has, so whatever is added to dslc counts as missing there without being named here.
"""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from dslc.base import resources
from dslc.base.errors import ScriptError
from dslc.base.source import Place, Span
from dslc.core import ir
from dslc.core.checker import Checker
from dslc.core.inference import Inference
from dslc.core.units import Binding, Routine, Unit
from dslc.frontend.dml.parser import extensions_in
from dslc.io import hub
from dslc.io.parts import plain_suffix
from dslc.io.settings import FORMATS

_SCRIPTS = resources.ROOT / "scripts"
_SYNTAX = {
    "break": ("SystemDS has no break", "use while, with a flag in its condition"),
    "continue": ("SystemDS has no continue", "put the rest of the turn under an if"),
    "&&": ("SystemDS has no &&", "use &, which evaluates both sides, or two ifs"),
    "||": ("SystemDS has no ||", "use |, which evaluates both sides, or else if"),
    "ifdef": ("SystemDS takes ifdef only as a whole statement", "assign it first, as in n = ifdef($n, 10)"),
}

_Finding = tuple[Span, str, str | None]  # with a message and a hint


@cache
def systemds_names() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("systemds.toml").read_text(encoding="utf-8"))


def unportable(script: Unit, checker: Checker) -> list[ScriptError]:
    """In a script that has no errors, and in the user's files that it sources. SystemDS has its own nn and builtins."""
    errors, units = [], [script]
    for unit in units:
        units += [
            each for each in dict.fromkeys(unit.imports.values()) if each not in units and not _bundled_name(each)
        ]
        findings = [(span, *_SYNTAX[word]) for span, word in extensions_in(unit.source).items()]
        found: list[_Finding] = [*findings, *_imports(unit, script)]
        for routine in [*unit.routines.values(), *[unit.main] * (unit is script)]:
            errors += checker.check(routine)
            found += _statements(routine, checker)
        in_order = sorted(found, key=lambda each: each[0])
        errors += [ScriptError(message, hint, Place(unit.source, span)) for span, message, hint in in_order]
    return errors


def _bundled_name(unit: Unit) -> str | None:
    """Such as nn/layers/affine."""
    path = Path(unit.source.name).resolve()
    return path.relative_to(_SCRIPTS).with_suffix("").as_posix() if path.is_relative_to(_SCRIPTS) else None


def _imports(unit: Unit, script: Unit) -> Iterator[_Finding]:
    for each in unit.module.imports:
        if name := _bundled_name(unit.imports[each.prefix]):
            if name not in systemds_names()["modules"]:
                yield each.span, f"SystemDS has no {name}.dml", "keep a copy of it with the script"
        elif not any(os.path.isfile(root / (each.folder or "") / each.path) for root in (Path(), script.folder)):
            yield each.span, f"SystemDS would not find {each.path}", "it starts every path at the working folder"


def _statements(routine: Routine, checker: Checker) -> Iterator[_Finding]:
    function = routine.function
    statements = list(
        ir.walk([*(each for given in function.parameters for each in given.default or ()), *function.body])
    )
    calls = {each: each.value for each in statements if isinstance(each, ir.Assign) and isinstance(each.value, ir.Call)}
    if not all(call in checker.bindings for call in calls.values()):
        return
    types = Inference(routine, checker.bindings).operands
    for statement, call in calls.items():
        if call.name in ("[]", "[]=") and str in types[statement][-2:]:
            yield call.span, "SystemDS cannot pick a column by its name", "use its position"
        elif call.name[0].isalpha() and call.name not in ("from:to", "seq in a loop", "unary -"):
            yield from ((call.span, *each) for each in _call(call, checker.bindings[call], routine.unit))
    for loop in statements:
        for each in ir.walk(loop.body) if isinstance(loop, ir.For) and loop.checked else ():
            if each in calls and calls[each].name in ("stop", "assert"):
                yield calls[each].span, f"SystemDS refuses {calls[each].name} in a parfor", "add check=0 to the loop"


def _call(call: ir.Call, binding: Binding, unit: Unit) -> Iterator[tuple[str, str | None]]:
    callee, known = binding.callee, systemds_names()
    if "::" in call.name and isinstance(callee, Routine):
        module, bare = _bundled_name(callee.unit), callee.function.name
        if module in known["modules"] and bare not in known["modules"][module]:
            yield f"SystemDS's {module}.dml has no function {bare}", None
    elif call.name not in unit.routines and call.name not in known["builtins"]:
        yield f"SystemDS has no builtin {call.name}", None
        return

    if isinstance(callee, Routine):
        if any(call.labels) and not all(call.labels):
            yield f"SystemDS takes the arguments of {call.name} either all by name or all by position", None
        elif call.labels and not any(call.labels) and None in binding.fixed:
            yield f"SystemDS fills in the defaults of {call.name} only if all arguments have names", "name them"
        return
    given = zip(callee.signature.parameters, binding.fixed, strict=True)
    passed = {parameter.name: call.arguments[at] for parameter, at in given if at is not None}
    if call.name in ("read", "write"):
        yield from _file(call.name, passed)
    elif call.name in ("eval", "evalList"):
        prefix, separator, _ = _literal(passed["function"]).partition("::")
        if separator and prefix in unit.imports:
            yield f"SystemDS's {call.name} takes no prefix", 'name the file, as in "dir/file.dml::f"'


def _literal(atom: ir.Atom) -> str:
    return str(atom.value) if isinstance(atom, ir.Const) else ""


def _file(verb: str, passed: dict[str, ir.Atom]) -> Iterator[tuple[str, str | None]]:
    known, name = systemds_names(), _literal(passed["iofilename"])
    yield from ((f"SystemDS's {verb} has no option {each}", None) for each in passed if each not in known[verb])
    if name.startswith(hub.SCHEME):
        yield f"SystemDS cannot {verb} {hub.SCHEME} names", "use a local copy"
    by_extension = (key for key, each in FORMATS.items() if plain_suffix(Path(name)) in each.extensions)
    format_ = _literal(passed["format"]).lower() if "format" in passed else next(by_extension, "")
    if format_ and format_ not in known["formats"]:
        yield f"SystemDS cannot {verb} the format {format_}", "use csv or binary"
