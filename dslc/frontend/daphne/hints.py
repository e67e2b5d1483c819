"""Kernel hints. They change nothing here, but one that DAPHNE would refuse is refused."""

from __future__ import annotations

import re

from dslc.base.errors import ScriptError

_KERNEL = re.compile(r"(?:CUDA)?_([A-Za-z0-9]+)(?:__[A-Za-z]\w*)?")
# What DAPHNE calls an operation, where that is not the builtin's name.
_OPERATIONS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "div",
    "t": "transpose",
    "aggMin": "min",
    "aggMax": "max",
    "nrow": "numRows",
    "ncol": "numCols",
    "ncell": "numCells",
    "cbind": "colBind",
    "rbind": "rowBind",
    "rand": "randMatrix",
    "lowerTri": "tri",
    "upperTri": "tri",
    "readMatrix": "read",
    "readFrame": "read",
    "writeMatrix": "write",
    "writeFrame": "write",
}


def check_hint(hint: str, name: str) -> None:
    if not (kernel := _KERNEL.fullmatch(hint)):
        example = "a kernel's name gives its operation, results and arguments: _sumAll__double__DenseMatrix_double"
        raise ScriptError(f"there is no kernel {hint}", example)
    operation = re.escape(_OPERATIONS.get(name, name).replace("_", ""))
    if not re.fullmatch(rf"(?:ew)?{operation}(?:all|row|col|forward|scalar|object)?", kernel[1], re.I):
        raise ScriptError(f"the kernel {hint} belongs to another operation than {name}", "leave the hint out")
