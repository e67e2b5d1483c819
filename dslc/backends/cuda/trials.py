"""Holds a fast path against the plain one at its first use, since it may never have run on this kind of card."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from dslc.values.matrix import Array

Way = Callable[[], Sequence[Array]]  # gives arrays on the host or the device, and changes nothing else


class Trials:
    def __init__(self, note: Callable[[str], None]) -> None:
        self.failed: set[str] = set()
        self.passed: set[tuple[str, Hashable]] = set()
        self._note = note
        self._can_run = True

    def verdicts(self) -> Trials:
        """For a recorder, whose arrays have no cells. A trial that is still open has lacked memory, and raises that."""
        known = copy.copy(self)
        known._can_run = False
        return known

    def passes(self, path: str, variant: Hashable, fast: Way, plain: Way, tolerance: float = 0.0) -> bool:
        """Runs both ways once for each variant. After one failure, the path is not used again in the run.

        `tolerance` is a share of the largest finite cell. A lack of memory settles nothing, and is raised.
        """
        if path in self.failed or (path, variant) in self.passed:
            return path not in self.failed
        if not self._can_run:
            raise MemoryError(f"there was no room to try {path}")
        expected = list(map(_on_host, plain()))
        try:
            agrees = all(_agree(_on_host(got), want, tolerance) for got, want in zip(fast(), expected, strict=True))
            fault = None if agrees else "it gave other results than the plain way"
        except MemoryError:
            raise
        except Exception as error:  # the driver, NVRTC and cuBLAS each have their own kinds
            fault = f"it failed with {type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
        if fault:
            self.failed.add(path)
            self._note(f"dslc: warning: {path} is not used on this GPU, as {fault}")
        else:
            self.passed.add((path, variant))
        return not fault


def _on_host(cells: Array) -> Array:
    return np.array(cells) if isinstance(cells, np.ndarray) else cells.get()


def _agree(got: Array, want: Array, tolerance: float) -> bool:
    scale = np.max(np.abs(want), initial=0, where=np.isfinite(want))
    return got.shape == want.shape and np.allclose(got, want, rtol=0, atol=tolerance * scale, equal_nan=True)
