"""The builtins of DaphneDSL, one module per family. `rules.py` says how one is written, and `types.py` on what."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from dslc.library.daphne.rules import Rule
from dslc.library.registry import Registry

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MOST_USED = ("printing", "casts", "operators", "indexing", "constructors", "aggregates", "cell_functions", "matrices")
_REGISTRY = Registry[Rule](__name__, _MOST_USED)
find_rule, all_rules = _REGISTRY.find, _REGISTRY.all


def builtin(*names: str) -> Callable[[_Function], _Function]:
    """Register a rule under a name and its aliases."""

    def register(function: _Function) -> _Function:
        _REGISTRY.add(names, Rule(names[0], function))
        return function

    return register
