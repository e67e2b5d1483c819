"""read and write."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

from dslc.base.errors import ScriptError
from dslc.library.dml import builtin
from dslc.runtime.session import Session
from dslc.values.kinds import Value
from dslc.values.matrix import Matrix


@builtin("read")
def read(session: Session, iofilename: str, **options: Value) -> Value:
    """The matrix in a CSV file, which may be gzipped."""
    path = Path(iofilename)
    if not path.exists() and session.config.data_folder:
        path = session.config.data_folder / path
    mtd = Path(f"{path}.mtd")
    try:
        settings = (json.loads(mtd.read_bytes()) if mtd.exists() else {}) | options
        skipped = int(settings.get("header", False))
        return session.matrix(np.loadtxt(path, delimiter=settings.get("sep", ","), skiprows=skipped, ndmin=2))
    except (OSError, ValueError) as error:
        raise ScriptError(f"cannot read {iofilename}: {error}") from None


@builtin("write")
def write(session: Session, target: Matrix, iofilename: str, **options: Value) -> None:
    """Write a matrix as CSV."""
    Path(iofilename).parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(iofilename, session.peek(target), "%.17g", options.get("sep", ","))
    rows, cols = target.shape
    metadata = {"data_type": "matrix", "format": "csv", "rows": rows, "cols": cols, "sep": options.get("sep", ",")}
    Path(f"{iofilename}.mtd").write_text(json.dumps(metadata))
