"""What a stretch of turns does outside itself, written down for the driver to check and then repeat in order."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from dslc import ir
from dslc.base.errors import ScriptError
from dslc.base.source import Span
from dslc.library.builtin import Builtin
from dslc.parfor.roles import Access, MustRunInOrder
from dslc.runtime.session import Session
from dslc.values import kinds
from dslc.values.frames import Frame
from dslc.values.kinds import Lazy, settle
from dslc.values.lists import ListValue
from dslc.values.matrix import Matrix, share

_FULL_BYTES = 32 << 20  # a stretch ends early once its journal holds this much
_MAX_BYTES = 1 << 30
_ENTRY_BYTES = 400

Bounds: TypeAlias = tuple[Any, ...]  # top, bottom, left and right, as in a script; none for the whole variable


class Change(NamedTuple):
    verb: str
    operand: Any
    bounds: Bounds


class Outcome(NamedTuple):
    turns: int  # how many have run
    values: dict[str, Any]  # of all but logged variables
    changes: dict[str, list[Change]]
    reads: dict[str, set[Bounds]]
    effects: list[tuple[str, Any]]  # "output" or "notes" with a text, or "write" with its origin and arguments
    files: dict[str, Any]  # the stamps of those that were read
    seeds: Any  # the state of the generator, if seeds were drawn in a seeded run


def stamp_of(path: str) -> Any:
    """Changes when the file or folder is written."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def bytes_in(value: Any) -> int:
    """Roughly, and without computing anything."""
    if type(value) is ListValue:
        return sum(map(bytes_in, value.entries))
    if type(value) is Matrix and value.storage is not None:
        if value.storage.constant is not None:
            return 0
        if value.storage.is_sparse:
            return 12 * value.storage.sparse.nnz + 4 * value.shape.rows
    return 8 * value.shape.cells if type(value) in (Matrix, Frame) else 0


def call_statement(
    span: Span, target: str | None, function: str, *arguments: ir.Atom | str, updates: bool = False
) -> ir.Assign:
    atoms = tuple(ir.Const(each, span) if isinstance(each, str) else each for each in arguments)
    return ir.Assign((target,) if target else (), ir.Call(function, atoms, (None,) * len(atoms), span), updates)


def journaled(loop: ir.For, accesses: Iterable[Access]) -> ir.For:
    """A copy of the loop that notes these accesses. Its inner loops are plain ones."""
    span = loop.span
    notes: dict[ir.Statement, ir.Block] = {}  # the calls that go before a statement
    for access in accesses:
        if access.operand is None:
            note = call_statement(span, None, "%read", access.name, *access.bounds)
        else:
            note = call_statement(span, None, "%change", access.name, access.verb, access.operand, *access.bounds)
        notes.setdefault(access.statement, []).append(note)

    def copied(block: ir.Block) -> ir.Block:
        return [each for statement in block for each in (*notes.get(statement, ()), copy_of(statement))]

    def copy_of(statement: ir.Statement) -> ir.Statement:
        if isinstance(statement, ir.For):
            statement = replace(statement, independent=False, checked=False)
        return statement if isinstance(statement, ir.Assign) else ir.with_blocks(statement, copied)

    plain = replace(loop, body=copied(loop.body), independent=False, checked=False)
    calls = [each.value for each in ir.walk(loop.body) if isinstance(each, ir.Assign)]
    # Asking after each turn keeps the loop from being compiled whole, so only one that fills the journal does it.
    if notes or any(isinstance(each, ir.Call) and each.name == "write" for each in calls):
        plain.body.append(call_statement(span, "%full", "%end turn"))
        plain.until = ir.Var("%full", span)
    return plain


class _Stream(io.TextIOBase):
    def __init__(self, name: str, journal: Journal) -> None:
        self._name, self._journal = name, journal

    def write(self, text: str) -> int:
        self._journal.open.effects.append((self._name, text))
        return len(text)


class Journal:
    """`open` is the outcome of the stretch that is running."""

    def __init__(self, sees_files: bool) -> None:
        self._sees_files = sees_files
        self._start()

    def _start(self) -> None:
        self.open = Outcome(0, {}, {}, {}, [], {}, None)
        self._written: list[Path] = []
        self._turns = self._bytes = 0

    def take(self, turns: int, seeds: Any) -> Outcome:
        outcome = self.open._replace(turns=self._turns or turns, seeds=seeds)
        self._start()
        return outcome

    def streams(self) -> list[Any]:
        return [_Stream(name, self) for name in ("output", "notes")]

    def keep(self, name: str, value: Lazy) -> None:
        self.open.values[name] = value

    def functions(self) -> dict[str, Callable[..., Any]]:
        """Of the builtins that `journaled` calls."""

        def note_read(session: Session, name: str, *bounds: Lazy) -> None:
            self.open.reads.setdefault(name, set()).add(_settled(bounds))

        def note_change(session: Session, name: str, verb: str, operand: Lazy, *bounds: Lazy) -> None:
            self.open.changes.setdefault(name, []).append(Change(verb, self._held(operand), _settled(bounds)))

        def end_turn(session: Session) -> bool:
            self._turns += 1
            return self._bytes >= _FULL_BYTES

        return {"%read": note_read, "%change": note_change, "%end turn": end_turn}

    def stand_in_for(self, builtin: Builtin) -> Callable[..., Any]:
        """For a builtin that reaches outside its session."""

        def read(session: Session, path: str, *options: Any) -> Any:
            for folder in filter(None, (Path(), session.config.data_folder)):
                self._note_file(folder / _local(path))
            return builtin.function(session, path, *options)

        def write(session: Session, target: Any, path: str, *options: Any) -> None:
            self._written.append(_local(path).resolve())
            self.open.effects.append(("write", (session.current_origin(), (self._held(target), path, *options))))

        def refuse(*arguments: Any, **named: Any) -> None:
            raise MustRunInOrder(f"a worker cannot call {builtin.name}")

        stand_ins: dict[str, Callable[..., Any]] = {"write": write, "read": read if self._sees_files else refuse}
        return stand_ins.get(builtin.name, refuse)

    def _note_file(self, path: Path) -> None:
        real = path.resolve()
        if any(real.is_relative_to(each) or each.is_relative_to(real) for each in self._written):
            raise MustRunInOrder(f"it both writes and reads {path}")
        if real.exists() and not (real.is_file() or real.is_dir()):
            raise MustRunInOrder(f"it reads {path}, which is not a plain file")
        for each in (str(path.absolute()), f"{path.absolute()}.mtd"):
            self.open.files.setdefault(each, stamp_of(each))

    def _held(self, value: Lazy) -> Lazy:
        if self._bytes > _MAX_BYTES:
            raise MustRunInOrder("its turns write too much to send back")
        self._bytes += _ENTRY_BYTES + bytes_in(value)
        return share(value)


def _local(name: str) -> Path:
    """A name that is no local path is left for `read` or `write` to deal with."""
    from dslc.io.access import local_path

    with suppress(ScriptError):
        return local_path(name)
    return Path(name)


def _settled(bounds: Iterable[Lazy]) -> Bounds:
    return tuple(each if each is None or type(each) is str else kinds.INT.convert(settle(each), "") for each in bounds)
