"""Notes the launches and products of one lop, by running it on arrays with made-up addresses.

All their arguments become one array of 64-bit words. A made-up word is a mark, then the number of a base, then an
offset in bytes. The bases are the lop's inputs, then its numbers, then the buffers that it allocates.
"""

from __future__ import annotations

import copy
import math
import struct
import weakref
from collections.abc import Callable, Hashable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from dslc.backends.cuda.cublas import Product
from dslc.backends.cuda.device import Device
from dslc.backends.cuda.source import THREADS, blocks_for
from dslc.backends.cuda.trials import Trials, Way
from dslc.lops.plan import Lop
from dslc.ops import reorg
from dslc.ops.op import GPU
from dslc.values.matrix import Array

_MARK, _MARK_SHIFT, _BASE_SHIFT = 0xDA, 56, 40
_NO_OFFSET = 1 << _BASE_SHIFT - 1  # in the middle, as an offset may be negative
GRID_WORDS = 3  # with which a launch starts


class Unrecordable(Exception):
    """The lop does more than allocate, launch and multiply, such as calling a function of CuPy."""


class Untried(Exception):
    """The lop would take a fast path whose trial is still to come, and that needs real arrays."""


def may_be_recordable(lop: Lop) -> bool:
    op = lop.results[0].op
    is_nest = lop.loop is not None or lop.product is not None or bool(lop.stages)
    return is_nest or GPU in op.kernels or op in (reorg.transpose, reorg.reshape)


class Call(NamedTuple):
    """A launch, or a product if it has no kernel."""

    first: int  # of its words
    stop: int
    kernel: Any = None
    block: tuple[int, ...] = ()
    shared_bytes: int = 0
    parameters: tuple[int, ...] = ()  # where each starts, counted from `first`


class Result(NamedTuple):
    base: int
    order: str
    is_input: bool  # that very array, overwritten


def _made_up(base: int) -> int:
    return _MARK << _MARK_SHIFT | base << _BASE_SHIFT | _NO_OFFSET


class _Memory:
    def __init__(self, base: int) -> None:
        self.base = base
        self.ptr = _made_up(base)


class _Placeholder:
    """As much of an array as the kernels look at."""

    def __init__(self, data: _Memory, shape: Sequence[int], dtype: np.dtype, order: str) -> None:
        self.data, self.shape, self.dtype = data, tuple(shape), dtype
        self.size, self.ndim, self.itemsize = math.prod(shape), len(shape), dtype.itemsize
        self.nbytes = self.size * self.itemsize
        self.order = "C" if self.size in self.shape else order
        is_column_major = order == "F" or self.size in self.shape
        self.flags = SimpleNamespace(c_contiguous=self.order == "C", f_contiguous=is_column_major)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def T(self) -> _Placeholder:
        return _Placeholder(self.data, self.shape[::-1], self.dtype, "F" if self.order == "C" else "C")

    def reshape(self, shape: Sequence[int]) -> _Placeholder:
        if self.order != "C" or math.prod(shape) != self.size:
            raise Unrecordable
        return _Placeholder(self.data, shape, self.dtype, "C")


class _SettledTrials(Trials):
    def __init__(self, trials: Trials) -> None:
        vars(self).update(vars(trials))

    def passes(self, path: str, variant: Hashable, fast: Way, plain: Way, tolerance: float = 0.0) -> bool:
        if path not in self.failed and (path, variant) not in self.passed:
            raise Untried
        return path not in self.failed


def _as_it_is(array: Any, dtype: Any, order: str | None) -> _Placeholder:
    if type(array) is not _Placeholder or (order == "F" and not array.flags.f_contiguous):
        raise Unrecordable
    if order == "C" and not array.flags.c_contiguous:
        raise Unrecordable
    return array


class _Recorder(Device):
    def __init__(self, device: Device) -> None:
        vars(self).update(vars(device))
        self._device = device
        self.xp = SimpleNamespace(ndarray=self._allocate, asarray=_as_it_is)
        self.trials = _SettledTrials(device.trials)
        self.blas = copy.copy(device.blas)
        self.blas.run = self._product
        self.calls: list[Call] = []
        self.words = bytearray()
        self.sizes: list[int] = []  # in bytes, of each base
        self.events: list[tuple[int, bool]] = []  # a buffer, and whether it is allocated or freed

    def given(self, shape: Sequence[int], dtype: Any, order: str) -> _Placeholder:
        array = _Placeholder(_Memory(len(self.sizes)), shape, np.dtype(dtype), order)
        self.sizes.append(array.nbytes)
        return array

    def number(self) -> float:
        self.sizes.append(0)
        return struct.unpack("d", struct.pack("Q", _made_up(len(self.sizes) - 1)))[0]

    def _allocate(self, shape: Sequence[int], dtype: Any, memptr: Any = None, order: str = "C") -> _Placeholder:
        if memptr is not None:
            return _Placeholder(memptr, shape, np.dtype(dtype), order)
        array = self.given(shape, dtype, order)
        self.events.append((array.data.base, True))
        weakref.finalize(array.data, self.events.append, (array.data.base, False))
        return array

    def upload(self, cells: Array) -> Array:
        raise Unrecordable

    def synchronize(self) -> None:
        raise Unrecordable

    def function(self, *arguments: Any, **named: Any) -> Any:
        return self._launcher(self._device.function(*arguments, **named))

    def generated(self, *arguments: Any, **named: Any) -> Any:
        return self._launcher(self._device.generated(*arguments, **named))

    def _launcher(self, kernel: Any) -> Callable[..., None]:
        def launch(grid: Sequence[int], block: Sequence[int], arguments: Sequence[Any], shared_mem: int = 0) -> None:
            first = len(self.words) // 8
            self.words += struct.pack("3q", *(*grid, 1, 1)[:3])
            parameters = tuple(self._add(each) - first for each in arguments)
            self.calls.append(Call(first, len(self.words) // 8, kernel, (*block, 1, 1)[:3], shared_mem, parameters))

        return launch

    def _add(self, argument: Any) -> int:
        """As CuPy passes it."""
        first = len(self.words) // 8
        if isinstance(argument, np.ndarray | np.generic):
            self.words += argument.tobytes() + bytes(-argument.nbytes % 8)
        elif isinstance(argument, float):
            self.words += struct.pack("d", argument)
        else:
            number = argument.data.ptr if isinstance(argument, _Placeholder) else argument
            if not isinstance(number, int):
                raise Unrecordable
            self.words += struct.pack("Q", number % 2**64)
        return first

    def _product(self, product: Sequence[int]) -> None:
        first = len(self.words) // 8
        self.words += struct.pack(f"{len(product)}Q", *(each % 2**64 for each in product))
        self.calls.append(Call(first, first + len(product)))


class Recording:
    def __init__(self, recorder: _Recorder, inputs: Sequence[_Placeholder], results: Sequence[Any]) -> None:
        self.calls, self.sizes, self.events = recorder.calls, recorder.sizes, tuple(recorder.events)
        for each in results:
            if not (type(each) is _Placeholder and each.dtype == recorder.dtype):
                raise Unrecordable
            if each.nbytes != self.sizes[each.data.base]:
                raise Unrecordable
        self.results = [Result(each.data.base, each.order, each in inputs) for each in results]
        self.shapes = [each.shape for each in results]

        self.words = words = np.frombuffer(recorder.words, np.uint64)  # of a made-up one, only the offset is kept
        bases = (words >> _BASE_SHIFT) - (_made_up(0) >> _BASE_SHIFT)
        self.marked = np.flatnonzero(bases < len(self.sizes))
        self.base_of = bases[self.marked].astype(np.intp)
        words[self.marked] &= (1 << _BASE_SHIFT) - 1
        words[self.marked] -= np.uint64(_NO_OFFSET)

        signed = words.view(np.int64).tolist()
        products = [call for call in self.calls if call.kernel is None]
        self.products = [Product._make(signed[call.first : call.stop]) for call in products]
        self.grids = [signed[call.first : call.first + GRID_WORDS] for call in self.calls if call.kernel is not None]
        base_at = dict(zip(self.marked.tolist(), self.base_of.tolist(), strict=True))
        self.multiplied = {base_at[at] for call in products for at in range(call.first, call.stop) if at in base_at}
        # What stays the same when only sizes and numbers change.
        self.outline = (self.calls, base_at, self.events, self.results)


def reads_its_numbers(lop: Lop) -> bool:
    """Whether the host may compute with them, as it does with a seed. A fused loop only passes them on."""
    return bool(lop.numbers) and lop.loop is None and not lop.stages


def record_lop(device: Device, lop: Lop, orders: tuple[str, ...], numbers: Sequence[Any]) -> Recording:
    """`orders` are those of its inputs. Unless the lop reads its numbers, the recording holds for all numbers."""
    if known := lop.recordings.get(orders):
        return known
    recorder, reads = _Recorder(device), reads_its_numbers(lop)
    inputs = [recorder.given(shape, device.dtype, order) for shape, order in zip(lop.shapes, orders, strict=True)]
    made_up = [recorder.number() for _ in numbers]
    try:
        results = recorder.prepare(lop)(inputs, numbers if reads else made_up)
    except (AttributeError, TypeError) as error:  # it wants more of CuPy or of an array than the recorder has
        raise Unrecordable from error
    recording = Recording(recorder, inputs, results)
    if not reads:
        lop.recordings[orders] = recording
    elif (recording.words[recording.marked] >= np.array(recording.sizes, np.uint64)[recording.base_of]).any():
        raise Unrecordable  # a number may look like an address
    return recording


def record_copy(device: Device, size: int) -> Recording:
    """Of `size` bytes from base 0 to base 1."""
    recorder, cells = _Recorder(device), size // device.dtype.itemsize
    arrays = [recorder.given((cells,), device.dtype, "C") for _ in range(2)]
    recorder.function("copy_cells")((blocks_for(cells),), (THREADS,), (*arrays, cells))
    return Recording(recorder, arrays, [])
