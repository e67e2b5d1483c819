"""Cuts the text in a column into tokens, and lists, counts or hashes them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from operator import length_hint
from typing import Any, TypeAlias

import numpy as np

from dslc.base.errors import ScriptError
from dslc.base.memory import require_memory
from dslc.base.thresholds import THRESHOLDS
from dslc.frames.java import patterns
from dslc.frames.java.values import hash_code
from dslc.frames.sections import Section, column_position, parse_spec
from dslc.frames.tables import COLUMN_BYTES
from dslc.values import columns
from dslc.values.frames import DTYPES, Frame
from dslc.values.matrix import Array

Token: TypeAlias = tuple[int, str]  # where it starts in the text, from 1, and its own text
Pair: TypeAlias = tuple[Any, Any]

_BLANKS, _WORD = r"\s+", re.compile(r"\S+", re.ASCII)
_CLASS = re.compile(r"(?<!\\)\\[bBdDpPsSwW]")

# For each kind of output, the types of its two columns and the row that pads a short document.
_LONG_FORMS = {
    "position": (("INT64", "STRING"), (-1, "")),
    "count": (("STRING", "INT64"), ("", -1)),
    "hash": (("INT64", "INT64"), (0, 0)),
}


def _words(text: str, separator: str) -> Iterator[Token]:
    start = 0
    for left, right in [*patterns.spans(text, separator), (len(text), len(text))]:
        if left > start:
            yield start + 1, text[start:left]
        start = right


def _blank_words(text: str) -> Iterator[Token]:
    return ((word.start() + 1, word[0]) for word in _WORD.finditer(text))


def _word_grams(words: Sequence[Token], sizes: range) -> Iterator[Token]:
    for size in sizes[: len(words)]:
        for first in range(len(words) - size + 1):
            # SystemDS spells a run of words as "('to', 'be')", with the outer quotes.
            joined = "', '".join(word for _, word in words[first : first + size])
            yield words[first][0], joined if size == 1 else f"\"('{joined}')\""


def _letter_grams(words: Sequence[Token], sizes: range) -> Iterator[Token]:
    for start, word in words:
        for size in sizes[: len(word)]:
            for offset in range(len(word) - size + 1):
                yield start + offset, word[offset : offset + size]


def _once_escaped(pattern: str) -> str:
    """SystemDS unescapes a spec from a file twice, so in one written for it a class such as \\W has two backslashes."""
    halved = pattern.replace("\\\\", "\\")
    is_doubled = 2 * halved.count("\\") == pattern.count("\\")
    return halved if is_doubled and _CLASS.search(halved) else pattern


def _splitter(spec: Section) -> Callable[[str], Iterator[Token]]:
    options = spec.section("algo_params")
    separator = _once_escaped(options.get("regex", str, _BLANKS))
    patterns.compiled(separator)  # a wrong one is refused even if there is no text
    words = _blank_words if separator == _BLANKS else partial(_words, separator=separator)
    if spec.choice("algo", ("split", "ngram")) == "split":
        return words
    least, most = options.count("min_gram", 1), options.count("max_gram", 2)
    if least > most:
        raise ScriptError(f'"min_gram" is {least}, but "max_gram" is only {most}', 'raise "max_gram" in "algo_params"')
    sizes = range(least, most + 1)
    by_word = options.choice("ngram_type", ("document", "token"), "document") == "document"
    grams = _word_grams if by_word else _letter_grams
    return lambda text: grams(list(words(text)), sizes)


def _summariser(out: str, options: Section) -> Callable[[Iterator[Token]], Iterator[Pair]]:
    if out == "position":
        return iter
    if out == "count":
        ordered: Any = sorted if options.get("sort_alpha", bool, False) else iter
        return lambda tokens: iter(ordered(Counter(word for _, word in tokens).items()))
    features = options.count("num_features", 2**20)
    return lambda tokens: iter(sorted(Counter(hash_code(word) % features + 1 for _, word in tokens).items()))


def tokenize(frame: Frame, spec_text: str, limit: int) -> Frame:
    """A row for each token, or in the wide format for each document. It starts with the document's id columns."""
    spec = parse_spec(spec_text)
    out = spec.choice("out", list(_LONG_FORMS))
    wide, padded = spec.get("format_wide", bool, False), spec.get("apply_padding", bool, False)
    if wide and out == "count":
        raise ScriptError('"format_wide" needs "out" to be position or hash')
    if wide or padded:
        require_memory(
            max(frame.shape.rows * 24, COLUMN_BYTES * 2) * limit, f"{limit} tokens for each of {frame.shape.rows} rows"
        )
    text, *ids = [_text_column(frame, number) for number in (spec.get("tokenize_col", str), *spec.get("id_cols", list))]
    split, summarise = _splitter(spec), _summariser(out, spec.section("out_params"))
    if out == "position" and not (wide or padded) and split is _blank_words and _is_long(text):
        from dslc.frames.blank_split import words_of

        counts, *found = words_of([cell or "" for cell in text.tolist()], limit)
        return Frame([*(each.repeat(counts) for each in ids), *found], [*["STRING"] * len(ids), *_LONG_FORMS[out][0]])
    documents = [list(islice(summarise(split(cell or "")), limit)) for cell in text]

    if wide:
        cells = _wide_hashes(documents, limit) if out == "hash" else _wide_words(documents, limit, padded)
        types = ["INT64" if out == "hash" else "STRING"] * limit
        return Frame([*ids, *cells], ["STRING"] * len(ids) + types)
    pair_types, padding = _LONG_FORMS[out]
    if padded:
        documents = [pairs + [padding] * (limit - len(pairs)) for pairs in documents]
    lengths = list(map(len, documents))
    cells = [
        np.fromiter((pair[side] for pair in chain.from_iterable(documents)), DTYPES[type_])
        for side, type_ in enumerate(pair_types)
    ]
    return Frame([*(np.repeat(column, lengths) for column in ids), *cells], [*["STRING"] * len(ids), *pair_types])


def _is_long(text: Array) -> bool:
    return sum(map(length_hint, text.tolist())) >= THRESHOLDS.arrow_parsing_bytes


def _text_column(frame: Frame, number: Any) -> Array:
    position = column_position(number)
    if position >= frame.shape.cols:
        raise ScriptError(f"the spec asks for column {position + 1} of a {frame.shape} frame")
    return columns.converted_column(frame, position, "STRING")


def _wide_words(documents: Sequence[Sequence[Pair]], limit: int, padded: bool) -> Array:
    cells = np.full((limit, len(documents)), "" if padded else None, object)
    for row, pairs in enumerate(documents):
        cells[: len(pairs), row] = [word for _, word in pairs]
    return cells


def _wide_hashes(documents: Sequence[Sequence[Pair]], limit: int) -> Array:
    cells = np.zeros((limit, len(documents)), "i8")
    for row, pairs in enumerate(documents):
        for feature, times in pairs:
            if feature <= limit:
                cells[feature - 1, row] = times
    return cells
