"""Deals turns to tasks.

Kernels round differently once they are compiled, so what a task gives depends in its last digits on the turns that it
has run before. That is why they are dealt in advance, and not to whichever worker is free.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TypeAlias

from dslc.backends.cpu.threads import pieces
from dslc.base.thresholds import THRESHOLDS

Task: TypeAlias = list[range]  # the positions of the turns in each of its stretches

_MAX_STRETCHES = 32  # in a task
_WAVES_OF_LONG_TURNS = 8  # which hardly notice the warm-up, and may differ much in length


def waves(positions: range, seconds: float, workers: int, longest_stretch: float, trial: bool) -> Iterator[list[Task]]:
    """Each wave covers the next turns, with at most one task for each worker. A trial is a short first wave."""
    if trial and len(positions) > 4 * (count := workers * math.ceil(THRESHOLDS.parfor_trial_task_seconds / seconds)):
        yield _wave(positions[:count], seconds, workers, longest_stretch)
        positions = positions[count:]
    turns_each = len(positions) / workers
    count = math.ceil(
        turns_each * max(seconds / THRESHOLDS.parfor_longest_task_seconds, 1 / (_MAX_STRETCHES * longest_stretch))
    )
    if seconds >= THRESHOLDS.parfor_long_turn_seconds:
        count = max(count, _WAVES_OF_LONG_TURNS)
    for part in pieces(len(positions), count, workers):
        yield _wave(positions[part], seconds, workers, longest_stretch)


def _wave(positions: range, seconds: float, workers: int, longest_stretch: float) -> list[Task]:
    turns_each = len(positions) / workers
    rounds = math.ceil(
        max(min(turns_each * seconds / THRESHOLDS.parfor_stretch_seconds, _MAX_STRETCHES), turns_each / longest_stretch)
    )
    tasks: list[Task] = [[] for _ in range(workers)]
    # Whole rounds of equal stretches, to and fro, which evens out turns that get steadily longer or shorter.
    for number, part in enumerate(pieces(len(positions), rounds + rounds % 2, workers)):
        stretches = pieces(part.stop - part.start, workers)
        for task, stretch in zip(tasks[:: -1 if number % 2 else 1], stretches, strict=False):
            task.append(positions[part][stretch])
    return [task for task in tasks if task]
