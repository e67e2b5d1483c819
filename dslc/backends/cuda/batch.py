"""Replays a run of lops as a flat list of launches, since Python would take longer over each than the device does.

The lops are run once against a recorder, on arrays with made-up addresses. Replaying then takes one allocation for
all temporaries, one vectorised step that puts in the real addresses and numbers, and the launches themselves.
"""

from __future__ import annotations

import copy
import math
import struct
import weakref
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from dslc.backends.cuda.device import Device
from dslc.lops.plan import Lop
from dslc.ops import reorg
from dslc.ops.op import GPU, IN_PLACE
from dslc.values.matrix import Array

# A made-up word is the mark, then the number of a buffer or of a run-time number, then an offset in bytes.
_MARK, _MARK_SHIFT, _BASE_SHIFT = 0xDA, 56, 40
_ALIGNMENT = 512
MAX_LOPS = 1000  # so that the numbers of their buffers fit


def is_replayable(lop: Lop) -> bool:
    """Whether it makes the same launches whatever its operands hold."""
    op = lop.results[0].op
    if lop.loop is not None or lop.stages or op in (reorg.transpose, reorg.reshape):
        return True
    return GPU in op.kernels and not lop.numbers and IN_PLACE[GPU] not in op.kernels


def _made_up(base: int) -> int:
    return _MARK << _MARK_SHIFT | base << _BASE_SHIFT


class _Memory:
    def __init__(self, base: int) -> None:
        self.base = base
        self.ptr = _made_up(base)


class _Placeholder:
    """As much of an array as the kernels look at."""

    def __init__(self, data: _Memory, shape: Sequence[int], itemsize: int, order: str) -> None:
        self.data, self.shape, self.itemsize = data, tuple(shape), itemsize
        self.size = math.prod(shape)
        self.nbytes = self.size * itemsize
        self.order = "C" if self.size in self.shape else order
        self.flags = SimpleNamespace(c_contiguous=self.order == "C")

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def T(self) -> _Placeholder:
        return _Placeholder(self.data, self.shape[::-1], self.itemsize, "F" if self.order == "C" else "C")

    def reshape(self, shape: Sequence[int]) -> _Placeholder:
        assert self.order == "C"
        return _Placeholder(self.data, shape, self.itemsize, "C")


class _Launch(NamedTuple):
    kernel: Any
    sizes: tuple[int, ...]  # of the grid and the block
    parameters: list[int]  # where each starts among the words


class _Product(NamedTuple):
    routine: Callable[..., None]
    arguments: list[Any]
    addresses: list[tuple[int, int]]  # the position of each among the arguments and among the words


class _Recorder(Device):
    def __init__(self, device: Device) -> None:
        vars(self).update(vars(device))
        self._device = device
        self.trials = device.trials.verdicts()
        self.xp = SimpleNamespace(ndarray=self._allocate, asarray=lambda array, dtype, order: array)
        self.blas = copy.copy(device.blas)
        self.blas.call = self._product
        self.calls: list[_Launch | _Product] = []
        self.words = bytearray()
        self.bases = 0
        self.events: list[tuple[int, int]] = []  # a buffer and its size, or 0 when it is freed

    def new_base(self) -> int:
        self.bases += 1
        return self.bases - 1

    def _allocate(self, shape: Sequence[int], dtype: Any, order: str = "C") -> _Placeholder:
        array = _Placeholder(_Memory(self.new_base()), shape, np.dtype(dtype).itemsize, order)
        self.events.append((array.data.base, array.nbytes))
        weakref.finalize(array.data, self.events.append, (array.data.base, 0))
        return array

    def function(self, name: str) -> Any:
        return self._launcher(self._device.function(name))

    def generated(self, key: Any, render: Callable[[], str]) -> Any:
        return self._launcher(self._device.generated(key, render))

    def _launcher(self, kernel: Any) -> Callable[..., None]:
        def launch(grid: tuple[int, ...], block: tuple[int, ...], arguments: Sequence[Any]) -> None:
            self.calls.append(_Launch(kernel, (*grid, 1, 1)[:3] + (*block, 1, 1)[:3], list(map(self._add, arguments))))

        return launch

    def _add(self, argument: Any) -> int:
        first = len(self.words) // 8
        if isinstance(argument, np.ndarray):
            self.words += argument.tobytes()
        else:
            number = argument.data.ptr if isinstance(argument, _Placeholder) else argument
            self.words += struct.pack("Q", number % 2**64)
        return first

    def _product(self, routine: Callable[..., None], *arguments: int) -> None:
        addresses = [(at, self._add(each)) for at, each in enumerate(arguments) if each >> _MARK_SHIFT == _MARK]
        self.calls.append(_Product(routine, list(arguments), addresses))


def _lay_out(events: Sequence[tuple[int, int]], excluded: set[int]) -> tuple[dict[int, int], int]:
    """The offset of each temporary in the first gap that holds it, and the size of them all."""
    offsets: dict[int, int] = {}
    taken: dict[int, tuple[int, int]] = {}
    total = 0
    for base, size in events:
        if not size:
            taken.pop(base, None)
        elif base not in excluded:
            size, start = -(-size // _ALIGNMENT) * _ALIGNMENT, 0
            for first, stop in sorted(taken.values()):
                if start + size <= first:
                    break
                start = stop
            offsets[base], taken[base], total = start, (start, start + size), max(total, start + size)
    return offsets, total


class Batch:
    def __init__(self, device: Device, lops: Sequence[Lop], inputs: dict[int, Array], numbers: Sequence[int]) -> None:
        """`inputs` are typical arrays of the slots that the lops read, and `numbers` the slots of their numbers."""
        self._device = device
        recorder = _Recorder(device)
        values: dict[int, Any] = {}
        for slot, array in inputs.items():
            order = "C" if array.flags.c_contiguous else "F"
            values[slot] = _Placeholder(_Memory(recorder.new_base()), array.shape, array.itemsize, order)
        for slot in numbers:
            (values[slot],) = struct.unpack("d", struct.pack("Q", _made_up(recorder.new_base())))
        given = list(map(values.get, inputs))
        for lop in lops:
            operands, scalars = [values[slot] for slot in lop.inputs], [values[slot] for slot in lop.numbers]
            values.update(zip(lop.outputs, recorder.prepare(lop)(operands, scalars), strict=True))
            operands.clear()
            for slot in lop.frees:
                del values[slot]

        self.outputs = [slot for lop in lops for slot in lop.outputs if slot in values]
        results = [values[slot] for slot in self.outputs]
        # Each result is an input that was overwritten, or a view of an input or an earlier result, or a new array.
        self._results = [(each.data.base, each in given, each.shape, each.order) for each in results]
        offsets, self._arena_bytes = _lay_out(recorder.events, {each.data.base for each in results})
        self._temporaries, self._offsets = np.array(list(offsets), np.intp), np.array(list(offsets.values()), np.uint64)
        self._bases = np.zeros(recorder.bases, np.uint64)
        self._link(recorder)

    def _link(self, recorder: _Recorder) -> None:
        self._words = words = np.frombuffer(recorder.words + bytes(8), np.uint64)
        self._marked = np.flatnonzero(words >> _MARK_SHIFT == _MARK)
        self._base_of = (words[self._marked] >> _BASE_SHIFT & 0xFFFF).astype(np.intp)
        self._offset_of = words[self._marked] & (1 << _BASE_SHIFT) - 1

        cuda = self._device.xp.cuda
        stream = cuda.get_current_stream().ptr
        self._calls: list[tuple[Callable[..., None], Sequence[Any]]] = []
        self._tables = []
        for call in recorder.calls:
            if isinstance(call, _Product):
                self._calls.append((call.routine, call.arguments))
            else:
                self._tables.append(table := np.array(call.parameters, np.uint64) * 8 + words.ctypes.data)
                arguments = (call.kernel.kernel.ptr, *call.sizes, 0, stream, table.ctypes.data, 0)
                self._calls.append((cuda.driver.launchKernel, arguments))
        products = [call for call in recorder.calls if isinstance(call, _Product)]
        self._product_arguments = [(call.arguments, position) for call in products for position, _ in call.addresses]
        self._product_words = np.array([word for call in products for _, word in call.addresses], np.intp)

    def __call__(self, arrays: Sequence[Array], numbers: Sequence[float]) -> list[Array]:
        """Raises MemoryError before it launches anything."""
        xp, dtype, bases = self._device.xp, self._device.dtype, self._bases
        arena = xp.ndarray((self._arena_bytes,), np.uint8)
        bases[self._temporaries] = self._offsets + np.uint64(arena.data.ptr)
        bases[: len(arrays)] = [array.data.ptr for array in arrays]
        bases.view(np.float64)[len(arrays) : len(arrays) + len(numbers)] = numbers

        owners, results = dict(enumerate(arrays)), []
        for base, is_input, shape, order in self._results:
            if is_input:
                results.append(arrays[base])
            elif base in owners:
                results.append(xp.ndarray(shape, dtype, owners[base].data, order=order))
            else:
                owners[base] = result = xp.ndarray(shape, dtype, order=order)
                bases[base] = result.data.ptr
                results.append(result)

        self._words[self._marked] = bases[self._base_of] + self._offset_of
        addresses = self._words[self._product_words].tolist()
        for (arguments, position), address in zip(self._product_arguments, addresses, strict=True):
            arguments[position] = address
        for call, values in self._calls:
            call(*values)
        return results
