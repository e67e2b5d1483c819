"""Parses or spells the pieces of a file on several threads, ahead of the one that reads or writes it."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_MAX_THREADS = 8
_Piece = TypeVar("_Piece")
_Result = TypeVar("_Result")


def worked_ahead(pieces: Iterable[_Piece], work: Callable[[_Piece], _Result]) -> Iterator[tuple[_Piece, _Result]]:
    """Each piece in turn, with what `work` made of it."""
    from concurrent.futures import Future, ThreadPoolExecutor

    threads, ahead = min(_MAX_THREADS, os.cpu_count() or 1), deque[tuple[_Piece, Future[_Result]]]()
    with ThreadPoolExecutor(threads) as pool:
        for piece in pieces:
            ahead.append((piece, pool.submit(work, piece)))
            if len(ahead) > threads + 1:
                yield ahead[0][0], ahead.popleft()[1].result()
        while ahead:
            yield ahead[0][0], ahead.popleft()[1].result()
