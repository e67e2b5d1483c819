"""The package's context, with a gateway of ours where it would start a JVM. The package builds the scripts."""

from __future__ import annotations

import io
import os
import sys
import traceback
from typing import Any, NoReturn

import pandas as pd
from systemds import context
from systemds.operator import OperationNode
from systemds.operator.nn import layer

from dslc.api.settings import Settings
from dslc.base import resources
from dslc.systemds.connection import Connection
from dslc.systemds.gateway import Gateway

# The package's layer classes source DML files that it does not ship.
if "SYSTEMDS_ROOT" not in os.environ:
    layer.get_path_to_script_layers = lambda: str(resources.ROOT / "scripts" / "nn" / "layers")


class SystemDSContext(context.SystemDSContext):
    """Takes the arguments of SystemDS's context, and by name the settings of `dslc.Session`, such as `gpu=True`."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        self._settings: Any = {name: named.pop(name) for name in Settings.__annotations__ if name in named}
        super().__init__(*arguments, **named)
        self._sparse_data_transfer = False  # for its converters; `from_py` passes a sparse matrix as it is

    # As this class has its parent's name, these two replace the parent's private methods.
    def __start(self, port: int, capture_stdout: bool) -> None:
        self._printed = io.StringIO() if capture_stdout else None
        self._noted = io.StringIO() if capture_stdout else None
        self._connection = Connection(self._settings, self._printed, self._noted)
        self.java_gateway = Gateway(self._connect)

    def __setup_data_transfer(self, mode: int, multi_pipe_enabled: bool) -> None:
        """There is no other process to open pipes to."""

    def _connect(self) -> Connection:
        """The package asks for this when it has built a script."""
        _forget_variable_names()
        return self._connection

    def close(self) -> None:
        self._connection.close()

    def exception_and_close(self, exception: Exception | str, trace_back_limit: int | None = None) -> NoReturn:
        """The context stays open, as a failed script leaves nothing behind."""
        raise RuntimeError(str(exception))

    def get_stdout(self, lines: int = -1) -> list[str]:
        return _take_lines(self._printed, lines)

    def get_stderr(self, lines: int = -1) -> list[str]:
        return _take_lines(self._noted, lines)

    def from_py(self, src: Any, *arguments: Any, **named: Any) -> Any:
        return _handing_over(super().from_py(src, *arguments, **named), src)

    def from_numpy(self, mat: Any, *arguments: Any, **named: Any) -> Any:
        return _handing_over(super().from_numpy(mat, *arguments, **named), mat)

    def from_pandas(self, df: Any, *arguments: Any, **named: Any) -> Any:
        return _handing_over(super().from_pandas(df, *arguments, **named), df)

    def federated(self, *arguments: Any, **named: Any) -> NoReturn:
        raise NotImplementedError("dslc does not talk to SystemDS's federated workers; read the parts and join them")


def _forget_variable_names() -> None:
    """Nodes keep their names in a script until it succeeds, so after an error the next script would mix them up.

    Only the call of `compute` that is under way knows those nodes.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code in (OperationNode.compute.__code__, OperationNode.get_lineage_trace.__code__):
            root = frame.f_locals["self"]
            root._script.clear(root)
            return


def _handing_over(node: Any, data: Any) -> Any:
    """The node gives its data to a script as it is, where it would turn it into bytes for the JVM."""

    def hand_over(context: Any, name: str, script: Any) -> None:
        if isinstance(data, pd.Series | pd.DataFrame):
            script.inputs[name] = pd.DataFrame(data)
        else:
            script.inputs[name] = data if data.dtype.kind in "biuf" else data.astype(float)

    node.pass_python_data_to_prepared_script = hand_over
    return node


def _take_lines(stream: io.StringIO | None, count: int) -> list[str]:
    """The first so many lines that have not been taken yet, or all of them for -1."""
    if stream is None:
        return []
    stream.seek(0)
    lines = stream.readlines()
    count = len(lines) if count < 0 else count
    stream.seek(0)
    stream.truncate()
    stream.writelines(lines[count:])
    return [line.strip() for line in lines[:count]]
