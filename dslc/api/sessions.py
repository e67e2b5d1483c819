"""Running scripts from Python: once, or in a session whose variables last."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from rich.console import Console

from dslc.api.errors import public_errors
from dslc.api.exporting import Exporter
from dslc.api.importing import Importer, any_on_gpu
from dslc.api.modules import Function, Module
from dslc.api.settings import Settings, config_of
from dslc.base.errors import ScriptError
from dslc.base.source import Source
from dslc.frontend.dml.loader import read_source
from dslc.frontend.dml.pragmas import declared_precision
from dslc.frontend.entries import Held
from dslc.frontend.languages import DML, LANGUAGES, language_for
from dslc.interactive import snapshots
from dslc.interactive.display import pictures
from dslc.interactive.workspace import Shown, Workspace
from dslc.runtime.session import Session as Runtime
from dslc.values.kinds import SCALAR_TYPES

Script: TypeAlias = str | os.PathLike[str]

_CELL_WIDTH = 110  # characters, in a notebook
_NAME = re.compile(r"[A-Za-z_]\w*", re.A)
_SUFFIXES = tuple(suffix for language in LANGUAGES.values() for suffix in language.suffixes)


class Session(MutableMapping[str, Any]):
    """Variables and functions that last from one `run` to the next. As a mapping it holds the variables.

    A run that fails or is interrupted changes nothing. Only one thread may use a session at a time.
    """

    __module__ = "dslc"
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, **settings: Unpack[Settings]) -> None:
        with public_errors():
            runtime = Runtime(config_of(settings))
            importer, given = Importer(runtime, lasting=True), settings.get("args", {})
            arguments = {str(name): importer.value(value, f"${name}") for name, value in given.items()}
            for name, value in arguments.items():
                if type(value) not in SCALAR_TYPES:
                    raise ScriptError(f"${name} must be a scalar", "pass other values as inputs")
            language = language_for(settings.get("dialect"))
            if language.is_typed:  # it reads text as a literal
                arguments = {name: _literal(each) if type(each) is str else each for name, each in arguments.items()}
            self._workspace = Workspace(runtime, language, arguments)
        self._may_take_gpu = "gpu" not in settings

    def _open(self, inputs: Iterable[Any] = ()) -> Workspace:
        """The first array that lies on a GPU turns the GPU on, unless the settings have decided that."""
        workspace = self._workspace
        workspace.session.output, workspace.session.notes = sys.stdout, sys.stderr
        if self._may_take_gpu and not workspace.session.has_gpu and any_on_gpu(inputs):
            self._may_take_gpu = False
            workspace.configure(workspace.session.config._replace(gpu=True))
        return workspace

    def _set(self, inputs: Mapping[str, Any], lasting: bool = True) -> None:
        if not isinstance(inputs, Mapping):
            raise ScriptError("the inputs must be a dict of variables", 'write {"X": X}')
        workspace = self._open(inputs.values())
        for name in inputs:
            if not (isinstance(name, str) and _NAME.fullmatch(name)) or name in workspace.language.constants:
                raise ScriptError(f"{name!r} cannot be the name of a variable")
        importer = Importer(workspace.session, lasting, workspace.language.is_typed)
        workspace.assign({name: Held(importer.value(value, name)) for name, value in inputs.items()})

    def _held(self, name: str) -> Held:
        if name not in self:
            raise KeyError(name)
        return self._workspace.variable(name)

    def _run(self, script: Script, wanted: list[str] | None = None) -> list[Shown]:
        if (path := _path_of(script)) is None:
            return self._open().run(Source("<script>", str(script)), wanted=wanted)
        self._open().run_file(path, wanted)
        return []

    def run(self, script: Script, inputs: Mapping[str, Any] | None = None) -> Any:
        """Set the inputs as variables, and run code or a file. Gives the value of a bare expression at its end."""
        with public_errors(), self._workspace.transaction():
            self._set({} if inputs is None else inputs)
            shown = [each.held for each in self._run(script)]
            return Exporter(self._workspace.session, lasting=True).results(shown)

    def source(self, path: Script) -> Module:
        """The functions of a file, which is looked for as a script's `source` would."""
        with public_errors():
            return Module(self._open().module(os.fspath(path)), self._open)

    def function(self, name: str) -> Function:
        """A builtin, or a function that the session's code has defined or sourced."""
        with public_errors():
            return Function(name, self._open().scope, self._open)

    def cupy(self, name: str) -> Any:
        """As `session[name]`, but dense matrices come as CuPy arrays, without passing through the host."""
        with public_errors():
            runtime = self._open().session
            if not runtime.has_gpu:
                raise ScriptError("this session does not use a GPU", "make it with Session(gpu=True)")
            return Exporter(runtime, lasting=True, to_gpu=True).value(*self._held(name))

    def save(self, path: Script) -> None:
        """Write the variables, functions and modules to a file, as the REPL's :save does."""
        with public_errors():
            snapshots.save(self._open(), os.fspath(path))

    def restore(self, path: Script) -> None:
        """Add what `save` wrote, in place of anything of the same name."""
        with public_errors():
            snapshots.restore(self._open(), os.fspath(path))

    def __getitem__(self, name: str) -> Any:
        """An array is a read-only view of the variable's cells. It keeps its values whatever runs later."""
        with public_errors():
            return Exporter(self._workspace.session, lasting=True).value(*self._held(name))

    def __setitem__(self, name: str, value: Any) -> None:
        """An array that could still be changed is copied; one that is marked read-only is not."""
        with public_errors():
            self._set({name: value})

    def __delitem__(self, name: str) -> None:
        self._workspace.forget(name)

    def __contains__(self, name: object) -> bool:
        return name in self._workspace.variables

    def __iter__(self) -> Iterator[str]:
        return iter(self._workspace.variables)

    def __len__(self) -> int:
        return len(self._workspace.variables)

    def clear(self) -> None:
        """Forget the variables, and the functions and modules too."""
        self._workspace.reset()

    def __repr__(self) -> str:
        return f"<dslc session with {', '.join(self) or 'no variables'}>"


def _literal(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def _path_of(script: Script) -> Path | None:
    """A string names a file if it is one line that ends in a script's extension, as no code does."""
    if isinstance(script, os.PathLike):
        return Path(script)
    if not isinstance(script, str):
        raise ScriptError(f"a script is a string or a path, but this is a {type(script).__name__}")
    return Path(script) if script.endswith(_SUFFIXES) and not re.search(r"[\n#\0]|\s//", script) else None


def _output_names(outputs: Iterable[str]) -> list[str]:
    names = list(outputs) if isinstance(outputs, Iterable) and not isinstance(outputs, str) else [outputs]
    if not all(isinstance(name, str) for name in names):
        raise ScriptError("the outputs must be names of variables", 'write ["X", "y"]')
    return names


def _session_for(script: Script, settings: Settings) -> Session:
    path = _path_of(script)
    dialect: Any = language_for(settings.get("dialect"), path).name
    if dialect == DML.name and "precision" not in settings and (path is None or os.path.isfile(path)):
        declared: Any = declared_precision(read_source(path) if path else Source("<script>", str(script)))
        settings = settings | Settings(precision=declared or "float64")
    return Session(**settings | Settings(dialect=dialect))


def run(
    script: Script,
    inputs: Mapping[str, Any] | None = None,
    outputs: Iterable[str] | None = None,
    **settings: Unpack[Settings],
) -> dict[str, Any]:
    """Run code or a file, with the inputs as variables. Gives the variables named in `outputs`.

    By default those are all that it assigns. Naming fewer is faster, since the others need not be kept or even formed.
    """
    with public_errors():
        session, inputs = _session_for(script, settings), {} if inputs is None else inputs
        session._set(inputs, lasting=False)
        workspace = session._workspace
        wanted = None if outputs is None else _output_names(outputs)
        with closing(runtime := workspace.session):
            session._run(script, wanted)
            exporter = Exporter(runtime, lasting=False, to_gpu=runtime.has_gpu and any_on_gpu(inputs.values()))
            names = workspace.assigned if wanted is None else wanted
            return {name: exporter.value(*workspace.variable(name)) for name in names}


def source(path: Script, **settings: Unpack[Settings]) -> Module:
    """The functions of a file, such as "nn/layers/affine.dml", in a session of their own."""
    with public_errors():
        return _session_for(Path(path), settings).source(path)


def run_cell(session: Session, code: str, inputs: Mapping[str, Any], outputs: Iterable[str]) -> dict[str, Any]:
    """For a notebook: as `Session.run`, but a bare expression is drawn. Gives the variables named in `outputs`."""
    with public_errors():
        workspace = session._open()
        with workspace.transaction():
            session._set(inputs)
            shown = workspace.run(Source("<cell>", code))
        console = Console(file=sys.stdout, width=_CELL_WIDTH, force_jupyter=False, color_system=None)
        for picture in pictures(workspace, shown, _CELL_WIDTH):
            console.print(picture)
        exporter = Exporter(workspace.session, lasting=True)
        return {name: exporter.value(*workspace.variable(name)) for name in outputs}


def dialect_of(session: Session) -> str:
    return session._workspace.language.name
