"""%%dml and %%daphne, for IPython and notebooks. The cells of each language share one session."""

from __future__ import annotations

import shlex
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand
from IPython.core.magic_arguments import MagicArgumentParser

from dslc.api.errors import Error
from dslc.api.sessions import Session, dialect_of, run_cell


def _options(magic: str, line: str) -> Any:
    parser = MagicArgumentParser(f"%%{magic}")
    for flags in (("-i", "--input"), ("-o", "--output")):
        parser.add_argument(*flags, action="extend", nargs="+", default=[])
    parser.add_argument("-s", "--session")
    parser.add_argument("--reset", action="store_true")
    try:
        return parser.parse_args(shlex.split(line.replace(",", " "), comments=True))
    except ValueError as error:
        raise UsageError(str(error)) from None


@magics_class
class ScriptMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._namespace = shell.user_ns
        self._sessions: dict[str, Session] = {}

    @no_var_expand
    @line_cell_magic
    def dml(self, line: str, cell: str | None = None) -> Any:
        """Run DML, and show the value of a bare expression at its end. Variables last from cell to cell.

        %%dml [-i NAME...] [-o NAME...] [-s SESSION] [--reset]
          -i       Python variables to pass in
          -o       variables to bring back to Python
          -s       a dslc.Session to run in, such as one made with gpu=True
          --reset  forget all variables and functions first

        %dml CODE gives the value of the code to Python, as in `W = %dml W`.
        """
        return self._run("dml", line, cell)

    @no_var_expand
    @line_cell_magic
    def daphne(self, line: str, cell: str | None = None) -> Any:
        """As %%dml, for DaphneDSL."""
        return self._run("daphne", line, cell)

    def _run(self, dialect: Any, line: str, cell: str | None) -> Any:
        try:
            if dialect not in self._sessions:
                self._sessions[dialect] = Session(dialect=dialect)
            if cell is None:
                return self._sessions[dialect].run(line)
            return self._run_cell(dialect, _options(dialect, line), cell)
        except Error as error:
            # IPython shows these lines in place of a Python traceback.
            error._render_traceback_ = str(error).splitlines  # type: ignore[attr-defined]
            raise

    def _python_value(self, name: str) -> Any:
        if name not in self._namespace:
            raise UsageError(f"Python has no variable {name}")
        return self._namespace[name]

    def _run_cell(self, dialect: str, options: Any, cell: str) -> None:
        session = self._python_value(options.session) if options.session else self._sessions[dialect]
        if not isinstance(session, Session) or dialect_of(session) != dialect:
            raise UsageError(f"{options.session} is not a dslc.Session for {dialect}")
        inputs = {name: self._python_value(name) for name in options.input}
        if options.reset:
            session.clear()
        self._namespace.update(run_cell(session, cell, inputs, options.output))
