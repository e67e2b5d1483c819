"""The native builtins of DML, one module per family. A module registers its builtins when it is imported."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from dslc.library.builtin import Builtin

_Function = TypeVar("_Function", bound=Callable[..., Any])

_REGISTERED: dict[str, Builtin] = {}
# Short scripts start faster if only the families that they use are imported.
_MOST_USED = ("printing", "operators", "control", "indexing", "casts", "constructors", "aggregates", "lists")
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
        definition = Builtin(names[0], function, **traits)
        for name in names:
            assert name not in _REGISTERED, f"{name} is defined twice"
            _REGISTERED[name] = definition
        return function

    return register


def find_builtin(name: str) -> Builtin | None:
    for family in _MOST_USED:
        if name in _REGISTERED:
            return _REGISTERED[name]
        import_module(f"{__name__}.{family}")
    return all_builtins().get(name)


@cache
def all_builtins() -> dict[str, Builtin]:
    import pkgutil

    for family in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{family.name}")
    return _REGISTERED
