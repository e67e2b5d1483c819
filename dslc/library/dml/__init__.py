"""The native builtins of DML, one module per family. A module registers its builtins when it is imported."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from dslc.library.builtin import Builtin, Effects
from dslc.library.registry import Registry

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MOST_USED = ("printing", "operators", "control", "indexing", "casts", "constructors", "aggregates", "lists")
_REGISTRY = Registry[Builtin](__name__, _MOST_USED)
all_builtins = _REGISTRY.all


class Family:
    """The decorator of one module's builtins, with their usual traits: `builtin = Family(Effects.PURE)`.

    With `any_labels`, SystemDS takes their arguments by position, so scripts label them as they like: `sum(x=X)`.
    With `skips_unknown`, it ignores the named arguments that they lack.
    """

    def __init__(
        self, effects: Effects = Effects.WORLD, *, any_labels: bool = False, skips_unknown: bool = False
    ) -> None:
        self._usual: dict[str, Any] = {"effects": effects, "any_labels": any_labels, "skips_unknown": skips_unknown}

    def __call__(self, *names: str, **traits: Any) -> Callable[[_Function], _Function]:
        """Register a function under a name and its aliases. See `Builtin` for the conventions and the traits."""

        def register(function: _Function) -> _Function:
            _REGISTRY.add(names, Builtin(names[0], function, **(self._usual | traits)))
            return function

        return register


def find_builtin(name: str) -> Builtin | None:
    """A function and not the registry's method, as it is pickled by name for the workers of a parfor."""
    return _REGISTRY.find(name)
