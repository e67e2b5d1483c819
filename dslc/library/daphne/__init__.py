"""The builtins of DaphneDSL, one module per family. `rules.py` says how one is written, and `types.py` on what."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from dslc.library.daphne.rules import Rule

_Function = TypeVar("_Function", bound=Callable[..., Any])

_REGISTERED: dict[str, Rule] = {}
# Short scripts start faster if only the families that they use are imported.
_MOST_USED = ("printing", "casts", "operators", "indexing", "constructors", "aggregates", "cell_functions", "matrices")


def builtin(*names: str) -> Callable[[_Function], _Function]:
    """Register a rule under a name and its aliases."""

    def register(function: _Function) -> _Function:
        rule = Rule(names[0], function)
        for name in names:
            assert name not in _REGISTERED, f"{name} is defined twice"
            _REGISTERED[name] = rule
        return function

    return register


def find_rule(name: str) -> Rule | None:
    for family in _MOST_USED:
        if name in _REGISTERED:
            return _REGISTERED[name]
        import_module(f"{__name__}.{family}")
    return all_rules().get(name)


@cache
def all_rules() -> dict[str, Rule]:
    import pkgutil

    for family in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{family.name}")
    return _REGISTERED
