"""The ways to turn one column into numbers and back.

A coder learns from a column, or loads what an earlier one learnt from its entries in the meta frame.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, count, pairwise

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.frames.blocks import Block, Scattered
from dslc.frames.categories import categories
from dslc.frames.java.values import hash_code
from dslc.frames.specs import ColumnPlan
from dslc.values import columns, scalars
from dslc.values.matrix import Array

SEPARATOR = "·"
_NO_VALUES = f"{SEPARATOR}0"  # tells a recoded column of nothing but gaps from one that was not recoded
_LETTERS = re.compile(r"[^\W\d_]+")
_BYTES_PER_ENTRY = 200
_SLACK_ULPS = 4
_MAX_SLACK = 1e-6  # of a bin's width


class Coder:
    """Copies numbers as they are."""

    categorical = False
    size = 1  # how many codes there are

    def __init__(self, plan: ColumnPlan) -> None:
        self.plan = plan

    @property
    def width(self) -> int:
        return self.size if self.plan.one_hot else 1

    def learn(self, column: Array, type_: str) -> Block:
        """Also gives the column's codes, which the same pass finds."""
        return self.encode(column, type_)

    def load(self, entries: Sequence[str]) -> None:
        """Raises ValueError if they are not this coder's."""

    def entries(self) -> list[str]:
        return []

    def encode(self, column: Array, type_: str) -> Block:
        return columns.doubles(column, type_)

    def decode(self, codes: Array) -> tuple[Array, str]:
        return codes, "FP64"


class Recode(Coder):
    categorical = True
    codes: dict[str, int]

    def learn(self, column: Array, type_: str) -> Block:
        found = categories(column)
        self._keep(dict(zip(columns.texts(found.values, type_), count(1))))
        return np.append(np.arange(1.0, len(found.values) + 1), math.nan).take(found.index)

    def _keep(self, codes: dict[str, int]) -> None:
        self.codes = codes
        self.size = max(codes.values(), default=0)

    def admit(self, word: str) -> None:
        """Give a word that the column did not hold the next code."""
        self.size += 1
        self.codes[word] = self.size

    def load(self, entries: Sequence[str]) -> None:
        pairs = (entry.rsplit(SEPARATOR, 1) for entry in entries if entry != _NO_VALUES)
        self._keep({word: int(code) for word, code in pairs})
        if not entries or min(self.codes.values(), default=1) < 1:
            raise ValueError

    def entries(self) -> list[str]:
        return [f"{word}{SEPARATOR}{code}" for word, code in self.codes.items()] or [_NO_VALUES]

    def encode(self, column: Array, type_: str) -> Block:
        found = categories(column)
        words = columns.texts(found.values, type_)
        codes = np.array([self.codes.get(word, math.nan) for word in words], float)
        unseen = np.flatnonzero(np.isnan(codes))
        if len(unseen):
            by_number = self._by_number(only_doubles=type_ == "STRING" and not self.codes.keys() <= {"true", "false"})
            for position in unseen if by_number else ():
                with suppress(ValueError):
                    codes[position] = by_number.get(columns.parse_double(words[position]), math.nan)
        return found.spread(codes.tolist(), math.nan)

    def _by_number(self, only_doubles: bool) -> dict[float, int]:
        """Lets 4 find the code of 4.0 when the column's type has changed. Text such as "007" does not find "7"."""
        codes: dict[float, int] = {}
        for word, code in self.codes.items():
            with suppress(ValueError):
                number = columns.parse_double(word)
                if abs(number) < 2.0**53 and (not only_doubles or word == scalars.double_text(number)):
                    codes.setdefault(number, code)
        return codes

    def decode(self, codes: Array) -> tuple[Array, str]:
        words = {code: word for word, code in self.codes.items()}
        found = categories(np.trunc(codes))
        return found.spread(map(words.get, found.values.tolist()), None, object), "STRING"


class Bins(Coder):
    """A value on an edge goes to the lower bin, and one outside the range to the nearest."""

    categorical = True
    edges: Array

    def learn(self, column: Array, type_: str) -> Block:
        numbers = columns.doubles(column, type_)
        finite, bins = numbers[np.isfinite(numbers)], self.plan.buckets
        if not len(finite):
            raise ScriptError(f"column {self.plan.name} has no numbers to make bins from")
        require_memory(bins * _BYTES_PER_ENTRY, f"{bins} bins")
        if self.plan.equal_width:
            low, high = finite.min(), finite.max()
            bins = bins if low < high else 1
            self.edges = low + np.arange(bins + 1) * (high - low) / bins
        else:
            ranks = -(-np.arange(bins + 1) * len(finite) // bins)
            self.edges = np.sort(finite)[np.maximum(ranks - 1, 0)]
        self.size = bins
        return self.encode(numbers, "FP64")

    def load(self, entries: Sequence[str]) -> None:
        lows, highs = zip(*(map(float, entry.split(SEPARATOR)) for entry in entries), strict=True)
        self.edges, self.size = np.array([lows[0], *highs]), len(entries)

    def entries(self) -> list[str]:
        return [SEPARATOR.join(pair) for pair in pairwise(map(scalars.double_text, self.edges.tolist()))]

    def encode(self, column: Array, type_: str) -> Block:
        numbers = columns.doubles(column, type_)
        low, high = self.edges[0], self.edges[-1]
        if self.plan.equal_width and low < high:
            # Without the slack, rounding lifts some values on an edge into the next bin: 7 / 100 * 100 exceeds 7.
            slack = min(_SLACK_ULPS * math.ulp(max(-low, high)), _MAX_SLACK * (high - low) / self.size)
            return np.clip(np.ceil((numbers - (low + slack)) / (high - low) * self.size), 1, self.size)
        return np.where(np.isnan(numbers), math.nan, np.searchsorted(self.edges[1:-1], numbers) + 1.0)

    def decode(self, codes: Array) -> tuple[Array, str]:
        """A bin's centre. A fractional code moves away from it by that share of the bin."""
        nearest = np.clip(np.floor(np.nan_to_num(codes) + 0.5), 1, self.size).astype(int)
        low, width = self.edges[nearest - 1], np.diff(self.edges)[nearest - 1]
        found = categories(np.clip(low + width / 2 + (codes - nearest) * width, self.edges[0], self.edges[-1]))
        return found.spread(columns.texts(found.values, "FP64"), None, object), "STRING"


class Hash(Coder):
    """Uses Java's hash codes, so that a model trained in SystemDS sees the same features."""

    categorical = True

    def learn(self, column: Array, type_: str) -> Block:
        self.size = self.plan.buckets
        return self.encode(column, type_)

    def load(self, entries: Sequence[str]) -> None:
        (self.size,) = map(int, entries)
        if self.size < 1:
            raise ValueError

    def entries(self) -> list[str]:
        return [str(self.size)]

    def encode(self, column: Array, type_: str) -> Block:
        found = categories(column)
        if type_ == "STRING":
            hashes = np.fromiter(map(hash_code, found.values), int)
        elif type_ in ("FP64", "INT64"):
            bits = found.values.astype(float if type_ == "FP64" else "i8").view("u8")
            hashes = (bits ^ (bits >> 32)).astype("i4")
        else:
            hashes = found.values.view("i4") if type_ == "FP32" else found.values
        return np.append(np.abs(hashes.astype(float)) % self.size + 1, math.nan)[found.index]


class BagOfWords(Recode):
    """One column for each word, which counts it. A word is a run of letters, in lower case."""

    categorical = False

    @property
    def width(self) -> int:
        return self.size

    def learn(self, column: Array, type_: str) -> Block:
        documents = _words(column, type_)
        self._keep(dict(zip(dict.fromkeys(chain.from_iterable(documents)), count(1))))
        return self._counts(documents)

    def encode(self, column: Array, type_: str) -> Block:
        return self._counts(_words(column, type_))

    def _counts(self, documents: list[list[str]]) -> Scattered:
        rows = np.repeat(np.arange(len(documents)), list(map(len, documents)))
        codes = np.fromiter((self.codes.get(word, 0) for word in chain.from_iterable(documents)), int)
        cells, counts = np.unique((rows * self.size + codes - 1)[codes > 0], return_counts=True)
        return Scattered(self.size, *np.divmod(cells, max(self.size, 1)), counts.astype(float))


def _words(column: Array, type_: str) -> list[list[str]]:
    return [_LETTERS.findall(text.lower()) if text else [] for text in columns.texts(column, type_)]


class Embedding(Recode):
    """The row of `vectors` that a word's code picks, or zeros."""

    categorical = False

    def __init__(self, plan: ColumnPlan, vectors: Array) -> None:
        super().__init__(plan)
        self.vectors = vectors

    @property
    def width(self) -> int:
        return self.vectors.shape[1]

    def encode(self, column: Array, type_: str) -> Block:
        if self.size > len(self.vectors):
            raise ScriptError(
                f"column {self.plan.name} has {self.size} codes, but the embedding has only {len(self.vectors)} rows"
            )
        codes: Array = super().encode(column, type_)
        require_memory(len(codes) * self.width * 8, f"{len(codes)} embeddings of {self.width} numbers")
        known = ~np.isnan(codes)
        embedded = np.zeros((len(codes), self.width))
        embedded[known] = self.vectors[codes[known].astype(int) - 1]
        return embedded


_CODERS = {"copy": Coder, "recode": Recode, "bin": Bins, "hash": Hash, "bag_of_words": BagOfWords}


def coder_for(plan: ColumnPlan, embedding: Array | None) -> Coder:
    if plan.coding in _CODERS:
        return _CODERS[plan.coding](plan)
    if embedding is None:
        raise ScriptError(
            f"word_embedding of column {plan.name} needs the vectors",
            "recode the words first, then call transformapply with embedding=",
        )
    return Embedding(plan, embedding)
