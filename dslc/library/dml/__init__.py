"""The native builtins of DML, one module per family. A module registers its builtins when it is imported."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from dslc.library.builtin import Builtin
from dslc.library.registry import Registry

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MOST_USED = ("printing", "operators", "control", "indexing", "casts", "constructors", "aggregates", "lists")
_REGISTRY = Registry[Builtin](__name__, _MOST_USED)
all_builtins = _REGISTRY.all
# SystemDS takes the arguments of these families by position, so scripts label them as they like: `sum(x=X)`.
_POSITIONAL = {
    *("aggregates", "batch_norm", "bitwise", "casts", "cell_functions", "decompositions", "fourier", "lstm"),
    *("moments", "quantiles", "scans", "solvers", "tables"),
}
# These families reach nothing but their arguments and their session.
_PURE = {
    *("aggregates", "casts", "cell_functions", "constructors", "lists", "operators"),
    *("scans", "selection", "structure", "tables"),
}


def builtin(*names: str, **traits: Any) -> Callable[[_Function], _Function]:
    """Register a function under a name and its aliases. See `Builtin` for the conventions."""

    def register(function: _Function) -> _Function:
        family = function.__module__.rpartition(".")[2]
        traits.setdefault("any_labels", family in _POSITIONAL)
        traits.setdefault("pure", family in _PURE)
        _REGISTRY.add(names, Builtin(names[0], function, **traits))
        return function

    return register


def find_builtin(name: str) -> Builtin | None:
    """A function and not the registry's method, as it is pickled by name for the workers of a parfor."""
    return _REGISTRY.find(name)
