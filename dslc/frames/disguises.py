"""Finds disguised missing values: cells whose pattern of characters differs from most others in their column."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from dslc.frames.categories import categories
from dslc.values import columns
from dslc.values.matrix import Array

# Each step forgets more about a pattern: lengths, letter case, decimal points, blanks between words, then signs.
_STEPS = ((r"\d+", ""), ("[ul]+", "a"), ("d[d.]*", "d"), ("a[a ]*", "a"), ("-d", "d"))


def _class_of(letter: str) -> str:
    if letter in " .-":
        return letter
    return "d" if letter.isdecimal() else "l" if letter.islower() else "u" if letter.isupper() else "?"


def _ever_coarser(words: list[str]) -> Iterator[list[str]]:
    patterns = ["".join(f"{kind}{len(list(run))}" for kind, run in groupby(map(_class_of, word))) for word in words]
    yield patterns
    for forgotten, kept in _STEPS:
        coarser = {pattern: re.sub(forgotten, kept, pattern) for pattern in set(patterns)}
        patterns = [coarser[pattern] for pattern in patterns]
        yield patterns


def with_disguises_replaced(cells: Array, threshold: float, replacement: str) -> Array:
    """Uses the finest pattern that more than the share `threshold` of the cells have. Without one, nothing changes."""
    found = categories(cells)
    counts = found.counts().tolist()
    for patterns in _ever_coarser(found.values.tolist()):
        totals: Counter[str] = Counter()
        for pattern, count in zip(patterns, counts, strict=True):
            totals[pattern] += count
        for usual, total in totals.most_common(1):
            if total / len(cells) > threshold:
                odd = found.spread((pattern != usual for pattern in patterns), True, bool)
                return np.where(odd, columns.objects([replacement]), cells)
    return cells
