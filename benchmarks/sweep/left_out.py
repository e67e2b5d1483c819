"""The builtins that the sweep does not time, by the reason."""

import re

from dslc.library.dml import all_builtins
from sweep.case import BUNDLED

LEFT_OUT = {
    "read no cells": "length ncol nrow colnames typeof names hasName stopGradient compress decompress",
    "take scalars or lists": "as.double as.integer as.list as.logical as.scalar list remove flatten unflatten",
    "only walk a list": "findWeights",
    "take one value or name": "is.null cat fileExists argumentText nchar substr startsWith endsWith",
    "need a model's tokenizer": "encodeText decodeText",
    "take a specification": "getCategoricalMask transformcolmap transformmeta sliceLineDebug",
    "steer the run": "assert eval evalList stop stopIfAny time gradcheck getRandomState setRandomState",
    "work on files": "listFiles logMetrics readImages writeOnnx",
    "draw": "hist imshow plot",
    "are refused": "autoDiff federated lineage local quantize_compress sql tensor",
    "only call another": "als slicefinder csplineCG csplineDS sqrtMatrix",
}


def lacking(timed: set[str]) -> list[str]:
    """Those that are neither timed nor left out. An alias counts as its builtin, and operators do not count."""
    native = {each.name for each in all_builtins().values() if re.fullmatch(r"[\w.]+", each.name)}
    bundled = {file.stem for file in BUNDLED.glob("*.dml")}
    return sorted((native | bundled) - timed - set(" ".join(LEFT_OUT.values()).split()))
