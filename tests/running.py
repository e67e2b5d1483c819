"""Ways to run DML from a test."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from dslc.base.config import Config
from dslc.base.source import Source
from dslc.cli.main import run_command
from dslc.frontend.assembly import standard_program
from dslc.frontend.dml.loader import DmlLoader
from dslc.runtime.session import Session
from dslc.values.kinds import settle
from dslc.values.lists import ListValue, list_of
from dslc.values.matrix import Matrix, Pending, untraced


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Dslc:
    def command(self, *arguments):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            status = run_command([str(argument) for argument in arguments])
        return Outcome(status, out.getvalue(), err.getvalue())

    def script(self, text, *arguments, command="run"):
        Path("main.dml").write_text(text, encoding="utf-8")
        return self.command(command, "main.dml", *arguments)

    def prints(self, text, *arguments):
        """The lines that a script prints. It must succeed."""
        outcome = self.script(text, *arguments)
        assert outcome.status == 0, outcome.err
        return outcome.out.splitlines()

    def refuses(self, text, *arguments):
        """The error that a script ends with."""
        outcome = self.script(text, *arguments)
        assert outcome.status == 1, outcome
        return outcome.err


class Module:
    """Calls the functions of some DML text, and builtins, with NumPy arrays, scalars and lists of them."""

    def __init__(self, text="", session=None, **settings):
        self.session = session or Session(Config(**settings))
        loader = DmlLoader()
        self._unit = loader.load_text(Source("test.dml", text))
        self._program = standard_program(self.session, loader, {})

    def call(self, name, /, *arguments, **named):
        """All results of the function, as a list."""
        arguments = [self._to_script(value) for value in arguments]
        named = {label: self._to_script(value) for label, value in named.items()}
        with self._program.running(self._unit):
            return [self._from_script(value) for value in self._program.call(self._unit, name, arguments, named)]

    def _to_script(self, value):
        if isinstance(value, list):
            return list_of(map(self._to_script, value))
        return self.session.matrix(value) if getattr(value, "ndim", 0) == 2 else value

    def _from_script(self, value):
        if isinstance(value, ListValue):
            return [self._from_script(entry) for entry in value.entries]
        if self.session.traces and type(value) in (Matrix, Pending) and untraced(value) is not value:
            return value
        return self.session.array(value) if isinstance(value, Matrix) else settle(value)
