"""Script functions as models for other runtimes. The package `export` does the work."""

from __future__ import annotations

from dslc.library.builtin import Effects, Scope
from dslc.library.dml import Family
from dslc.values.kinds import Lazy

builtin = Family(Effects.WORLD)


@builtin("writeOnnx", passes_on_from=2)
def write_onnx(scope: Scope, function: str, file: str, model: Lazy, /, *arguments: Lazy, **named: Lazy) -> None:
    """Write `function(model, ...)` as an ONNX model whose weights are those of `model`.

    Each further matrix is an example of an input, which may have any number of rows. Other arguments are fixed.
    """
    scope.export(function, file, [model, *arguments], named)
