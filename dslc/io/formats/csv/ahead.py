"""Parses the chunks of a file on several threads, ahead of the reader."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from dslc.io.parts import Chunk

_MAX_THREADS = 8


def parsed_ahead(chunks: Iterator[Chunk], parse: Callable[[Chunk], Any]) -> Iterator[tuple[Chunk, Any]]:
    """Each chunk in turn, with what `parse` made of it."""
    from concurrent.futures import Future, ThreadPoolExecutor

    threads, ahead = min(_MAX_THREADS, os.cpu_count() or 1), deque[tuple[Chunk, Future[Any]]]()
    with ThreadPoolExecutor(threads) as pool:
        for chunk in chunks:
            ahead.append((chunk, pool.submit(parse, chunk)))
            if len(ahead) > threads + 1:
                yield ahead[0][0], ahead.popleft()[1].result()
        while ahead:
            yield ahead[0][0], ahead.popleft()[1].result()
