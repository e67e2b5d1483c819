"""A language's builtins by name. Each module of its package is a family, and registers them when it is imported."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Generic, TypeVar

_Definition = TypeVar("_Definition")


class Registry(Generic[_Definition]):
    def __init__(self, package: str, most_used: Sequence[str]) -> None:
        """Short scripts start faster if only the families that they use are imported, so `most_used` come first."""
        self._package, self._most_used = package, most_used
        self._definitions: dict[str, _Definition] = {}
        self._is_complete = False

    def add(self, names: Iterable[str], definition: _Definition) -> None:
        for name in names:
            assert name not in self._definitions, f"{name} is defined twice"
            self._definitions[name] = definition

    def find(self, name: str) -> _Definition | None:
        for family in self._most_used:
            if name in self._definitions:
                return self._definitions[name]
            import_module(f"{self._package}.{family}")
        return self.all().get(name)

    def all(self) -> dict[str, _Definition]:
        if not self._is_complete:
            import pkgutil

            for family in pkgutil.iter_modules(import_module(self._package).__path__):
                import_module(f"{self._package}.{family.name}")
            self._is_complete = True
        return self._definitions
