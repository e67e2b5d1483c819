"""Writes the IR of one function, and is what the rules of the builtins see of the compiler."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from dslc import ir
from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.process_state import ignoring_warnings
from dslc.base.source import Place, Span
from dslc.frontend.daphne.scopes import File
from dslc.ir.units import Callee
from dslc.library.builtin import Builtin, Effects
from dslc.library.daphne import casts, find_rule
from dslc.library.daphne.printing import verify
from dslc.library.daphne.types import SCALAR_VALUE_TYPES, UNCHECKED, Operand, Type, scalar
from dslc.values.scalars import Scalar
from dslc.values.value_types import ValueType

_MAX_FOLDED_TEXT = 4096


def written_at(operand: Operand, span: Span) -> Operand:
    return operand._replace(atom=operand.atom._replace(span=span))


def _is_temporary(name: str) -> bool:
    return name.startswith("%") and name[1:].isdigit()


class Builder:
    def __init__(self, file: File) -> None:
        self.file = file
        self.block: ir.Block = []
        self.name = ""  # of the builtin or operator that is being lowered
        self.span = Span(0, 0)
        self.temporaries = 0  # each statement of the script counts anew

    @property
    def place(self) -> Place:
        return Place(self.file.unit.source, self.span)

    @property
    def config(self) -> Config:
        return self.file.compilation.config

    @property
    def memory(self) -> dict[Any, Any]:
        return self.file.compilation.memory

    def error(self, message: str, span: Span, hint: str | None = None) -> ScriptError:
        return ScriptError(message, hint, Place(self.file.unit.source, span))

    @contextmanager
    def at(self, name: str, span: Span) -> Iterator[None]:
        """Gives its place to what is written here, and to errors."""
        outer, self.name, self.span = (self.name, self.span), name, span
        try:
            yield
        except ScriptError as error:
            error.place = error.place or self.place
            raise
        finally:
            self.name, self.span = outer

    @contextmanager
    def writing(self, block: ir.Block) -> Iterator[ir.Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def temporary(self) -> ir.Var:
        self.temporaries += 1
        return ir.Var(f"%{self.temporaries}", self.span)

    def constant(self, value: Scalar, value_type: ValueType | None = None) -> Operand:
        value_type = value_type or SCALAR_VALUE_TYPES[type(value)]
        value = casts.converted(value, value_type)
        return Operand(scalar(value_type), ir.Const(value, self.span), value)

    def unchecked(self) -> Operand:
        """Stands for a value of which `dslc check` knows nothing."""
        result = self.temporary()
        self.block.append(ir.Assign((result.name,), ir.Argument("", self.span, required=False)))
        return Operand(UNCHECKED, result)

    def emit(
        self, callee: Callee, arguments: Sequence[Any], gives: Sequence[Type], labels: Sequence[str | None] = ()
    ) -> tuple[Operand, ...]:
        atoms = tuple(each.atom if isinstance(each, Operand) else ir.Const(each, self.span) for each in arguments)
        results = [self.temporary() for _ in gives]
        call = ir.Call(self.name, atoms, tuple(labels) or (None,) * len(atoms), self.span, callee)
        self.block.append(ir.Assign(tuple(each.name for each in results), call))
        return tuple(map(Operand, gives, results))

    def run(self, primitive: Builtin, *arguments: Any, gives: Type) -> Operand:
        if primitive.effects is Effects.PURE and gives.kind == "scalar" and gives.value:
            values = [each.constant if isinstance(each, Operand) else each for each in arguments]
            if None not in values:
                # What fails is left to the run, which may never come here.
                with suppress(ScriptError), ignoring_warnings():
                    value = primitive.function(None, *values)
                    if type(value) is not str or len(value) <= _MAX_FOLDED_TEXT:
                        return Operand(gives, ir.Const(value, self.span), value)
        return self.emit(primitive, arguments, [gives])[0]

    def run_for_all(self, primitive: Builtin, *arguments: Any, gives: Sequence[Type] = ()) -> tuple[Operand, ...]:
        if not gives:
            self.verify()
        return self.emit(primitive, arguments, gives)

    def verify(self) -> None:
        """Before an effect, and at the end, the domain checks of recorded work must have passed."""
        self.emit(verify, (), ())

    def cast(self, operand: Operand, value_type: ValueType) -> Operand:
        """The result keeps the operand's place, which is where an error shows its size."""
        if operand.type == UNCHECKED:
            return operand
        return written_at(casts.cast(self, operand, value_type), operand.atom.span)

    def builtin(self, name: str, *arguments: Operand | None) -> Any:
        rule = find_rule(name)
        assert rule is not None
        return rule.apply(self, arguments)

    def made(self, operands: Sequence[Operand]) -> ir.Assign | None:
        """The last statement, if it makes just these temporaries."""
        last = self.block[-1] if self.block else None
        names = tuple(each.atom.name if isinstance(each.atom, ir.Var) else "" for each in operands)
        if isinstance(last, ir.Assign) and last.targets == names and all(map(_is_temporary, names)):
            return last
        return None

    def store(self, slots: Sequence[str], operands: Sequence[Operand]) -> None:
        if last := self.made(operands):
            last.targets = tuple(slots)
        else:
            self.block += [ir.Assign((slot,), each.atom) for slot, each in zip(slots, operands, strict=True)]
