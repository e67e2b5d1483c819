"""Cuts a whole column of text at its blanks at once. Only the distinct words become Python objects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np
import pyarrow as pa

from dslc.values import columns
from dslc.values.matrix import Array

_BATCH_CHARACTERS = 1 << 20


def words_of(texts: Sequence[str], limit: int) -> tuple[Array, Array, Array]:
    """How many words each text has, up to `limit`, and for each of those where it starts, from 1, and the word."""
    numbers: dict[bytes, int] = defaultdict(count().__next__)
    size = max(_BATCH_CHARACTERS * len(texts) // max(sum(map(len, texts)), 1), 1)
    batches = [_batch(texts[first : first + size], limit, numbers) for first in range(0, max(len(texts), 1), size)]
    counts, starts, index = zip(*batches, strict=True)
    distinct = columns.objects(word.decode("utf-8", "surrogatepass") for word in numbers)
    words, done = np.empty(sum(map(len, index)), object), 0
    for some in index:
        words[done : (done := done + len(some))] = distinct[some]
    return np.concatenate(counts), np.concatenate(starts, dtype=np.int64), words


def _batch(texts: Sequence[str], limit: int, numbers: dict[bytes, int]) -> tuple[Array, Array, Array]:
    """As `words_of`, with each word as its number."""
    joined = "\n".join(["", *texts, ""])
    codes = np.frombuffer(joined.encode("utf-8", "surrogatepass"), np.uint8)
    is_letter = (codes != ord(" ")) & (codes - np.uint8(ord("\t")) > ord("\r") - ord("\t"))
    edges = np.flatnonzero(is_letter[1:] != is_letter[:-1]) + 1
    starts, offsets = edges[::2], np.append(0, np.cumsum(edges[1::2] - edges[::2]))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(codes[is_letter])]
    encoded = pa.Array.from_buffers(pa.large_binary(), len(starts), buffers).dictionary_encode()
    distinct = np.fromiter(map(numbers.__getitem__, encoded.dictionary.to_pylist()), np.int32)
    index = np.frombuffer(encoded.indices.buffers()[1] or b"", np.int32, len(starts))

    if not joined.isascii():  # from bytes to characters
        starts = starts - np.searchsorted(np.flatnonzero(codes >> 6 == 2), starts)
    bounds = np.append(0, np.cumsum(np.fromiter(map(len, texts), int, len(texts)) + 1))
    firsts = np.searchsorted(starts, bounds)
    owners = np.repeat(np.arange(len(texts)), counts := np.diff(firsts))
    kept = slice(None) if counts.max(initial=0) <= limit else np.arange(len(owners)) - firsts[owners] < limit
    return np.minimum(counts, limit), (starts - bounds[owners])[kept].astype(np.uint32), distinct[index[kept]]
