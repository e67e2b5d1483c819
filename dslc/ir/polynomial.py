"""Polynomials with integer coefficients, for reasoning about indices whose values are not known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

_Term: TypeAlias = tuple[tuple[int, ...], int]  # the symbols that are multiplied, in order, and their coefficient


@dataclass(frozen=True)
class Polynomial:
    constant: int
    varying: frozenset[_Term] = frozenset()  # the terms that have symbols

    @staticmethod
    def of(terms: Iterable[tuple[Iterable[int], int]]) -> Polynomial:
        collected: defaultdict[tuple[int, ...], int] = defaultdict(int)
        for symbols, coefficient in terms:
            collected[tuple(sorted(symbols))] += coefficient
        return Polynomial(collected.pop((), 0), frozenset(term for term in collected.items() if term[1]))

    @staticmethod
    def symbol(identity: int) -> Polynomial:
        return Polynomial.of([((identity,), 1)])

    @property
    def terms(self) -> list[_Term]:
        return [((), self.constant), *self.varying]

    @property
    def symbols(self) -> set[int]:
        return {symbol for symbols, _ in self.varying for symbol in symbols}

    @property
    def value(self) -> int | None:
        """The number that it equals, whatever its symbols stand for."""
        return None if self.varying else self.constant

    def distance_from(self, other: Polynomial) -> int | None:
        """The value of their difference, without the work of forming it."""
        return self.constant - other.constant if self.varying == other.varying else None

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of([*self.terms, *other.terms])

    def __neg__(self) -> Polynomial:
        return Polynomial.of((symbols, -coefficient) for symbols, coefficient in self.terms)

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial) -> Polynomial:
        return Polynomial.of((a + b, x * y) for (a, x), (b, y) in product(self.terms, other.terms))

    def at(self, values: Mapping[int, int]) -> Polynomial:
        """With numbers in place of some symbols."""
        terms = []
        for symbols, coefficient in self.terms:
            for symbol in symbols:
                coefficient *= values.get(symbol, 1)
            terms.append(([symbol for symbol in symbols if symbol not in values], coefficient))
        return Polynomial.of(terms)
