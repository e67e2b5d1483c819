"""Runs a translated query in a DuckDB that sees the query's tables and nothing else."""

from __future__ import annotations

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import pyarrow as pa

from dslc.base.errors import ScriptError
from dslc.base.extras import optional_module
from dslc.base.memory import free_bytes
from dslc.frames.sql.translation import ROW_NUMBER, Statement
from dslc.values.frames import Frame
from dslc.values.matrix import Array

_NO_ADDITIONS = {
    "allow_community_extensions": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_INTERRUPT_EVERY = 0.1  # seconds. A query that has not started yet misses it
_QUIET = "SET enable_progress_bar = false; "
# In this order, as each forbids those before it. With no folder to spill into, it writes nothing.
_SEALING = "SET temp_directory = ''; SET enable_external_access = false; SET lock_configuration = true"


def _duckdb() -> Any:
    return optional_module("duckdb", "sql", "sql")


def connect(threads: int | None) -> Any:
    limits = {"memory_limit": f"{free_bytes() // 2}B", **({"threads": threads} if threads else {})}
    return _duckdb().connect(":memory:", config=limits | _NO_ADDITIONS).execute(_QUIET + _SEALING)


def execute(statement: Statement, tables: Sequence[Frame], threads: int | None) -> list[Array]:
    """The columns of the result."""
    duckdb = _duckdb()
    # With several threads, the rounding of a sum would depend on which of them comes first.
    with connect(1 if statement.adds_floats else threads) as connection:
        try:
            for number, (frame, used) in enumerate(zip(tables, statement.used_columns, strict=True)):
                columns = {f"c{position}": _arrow(frame.columns[position]) for position in used}
                connection.register(f"t{number}", pa.table({ROW_NUMBER: np.arange(frame.shape.rows), **columns}))
            result = _fetch(connection, statement)
        except duckdb.OutOfMemoryException:
            raise ScriptError("not enough memory for the query", "does a join lack its condition?") from None
        except (duckdb.OutOfRangeException, duckdb.ConversionException) as error:
            hint = "cast the column to a wider type, or multiply it by 1.0"
            raise ScriptError(f"an integer in the query does not fit its type ({_reason(error)})", hint) from None
        except duckdb.Error as error:
            raise ScriptError(f"the query failed: {_reason(error)}") from None
    return [np.asarray(column, each.dtype) for column, each in zip(result.values(), statement.types, strict=True)]


def _fetch(connection: Any, statement: Statement) -> dict[str, Array]:
    """On a thread of its own, so that this one stays free to hear Ctrl-C."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(lambda: connection.execute(statement.text, statement.strings).fetchnumpy())
        try:
            return running.result()
        finally:
            while not running.done():
                connection.interrupt()
                wait([running], _INTERRUPT_EVERY)


def _arrow(column: Array) -> Any:
    return pa.array(column, pa.large_string() if column.dtype == object else None)


def _reason(error: Exception) -> str:
    """Without the quoted statement, which is not the script's."""
    return re.sub(r"^[\w ]+ Error: | when casting from .*", "", str(error).partition("\n")[0])
