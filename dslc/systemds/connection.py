"""Runs the scripts that SystemDS's package builds. Names in camel case are those that it calls on Java's objects."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, TextIO

from dslc.api.errors import public_errors
from dslc.api.exporting import Exporter
from dslc.api.importing import Importer
from dslc.api.settings import Settings, config_of
from dslc.base.errors import ScriptError
from dslc.base.source import Source
from dslc.frontend.entries import Held
from dslc.frontend.languages import DML
from dslc.interactive.workspace import Workspace
from dslc.runtime.session import Session
from dslc.systemds.results import Results

# The package marks a script's inputs and outputs with reads and writes of files that do not exist.
_MARK = re.compile(r"^(?:(\w+)=read\('\./tmp/\w+'.*|write\((\w+), '\./tmp(?:_\d+)?'\);)$", re.M)


class Connection:
    """Each script has its own variables. Plans, kernels and the GPU last from one to the next."""

    def __init__(self, settings: Settings, output: TextIO | None = None, notes: TextIO | None = None) -> None:
        """Without streams, a script prints to whatever `sys.stdout` and `sys.stderr` are when it runs."""
        with public_errors():
            for name in {"args", "dialect"} & settings.keys():
                raise ScriptError(f"the setting {name} does not apply to a SystemDSContext")
            self._session: Session | None = Session(config_of(settings), output, notes)
        self._output, self._notes = output, notes
        self._keeps_statistics = False

    def close(self) -> None:
        if self._session is not None:
            self._session.close()
        self._session = None

    def setStatistics(self, wanted: bool) -> None:
        self._keeps_statistics = wanted

    def setLineage(self, wanted: bool) -> NoReturn:
        raise NotImplementedError("dslc keeps no lineage traces; compute(verbose=True) prints the script")

    def prepareScript(self, code: str, inputs: Sequence[str], outputs: Sequence[str]) -> PreparedScript:
        names = {*inputs, *outputs}
        code = _MARK.sub(lambda mark: "" if (mark[1] or mark[2]) in names else mark[0], code)
        return PreparedScript(self, code, list(outputs))

    def run(self, code: str, inputs: dict[str, Any], outputs: list[str]) -> tuple[dict[str, Any], str]:
        """The outputs, and what `--stats` would report."""
        with public_errors():
            if (session := self._session) is None:
                raise ScriptError("this context is closed", "make a new SystemDSContext")
            session.output, session.notes = self._output or sys.stdout, self._notes or sys.stderr
            session.engine.restart_statistics(self._keeps_statistics)
            workspace, importer = Workspace(session, DML), Importer(session, lasting=False)
            workspace.assign({name: Held(importer.value(value, name)) for name, value in inputs.items()})
            workspace.run(Source("<script>", code), wanted=outputs)
            exporter = Exporter(session, lasting=False)
            values = {name: exporter.value(*workspace.variable(name)) for name in outputs}
            return values, session.engine.statistics.report() + "\n" if self._keeps_statistics else ""


class PreparedScript:
    def __init__(self, connection: Connection, code: str, outputs: list[str]) -> None:
        self.inputs: dict[str, Any] = {}
        self._connection, self._code, self._outputs = connection, code, outputs
        self._statistics = ""

    def setMatrix(self, name: str, block: Any, reuse: bool) -> None:
        self.inputs[name] = block.cells

    def executeScript(self) -> Results:
        values, self._statistics = self._connection.run(self._code, self.inputs, self._outputs)
        return Results(values)

    def statistics(self) -> str:
        return self._statistics
