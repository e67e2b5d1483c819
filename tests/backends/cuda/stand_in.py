"""A strict stand-in for CuPy, so that the real placement, transfer, launch and spill code runs without a GPU.

Its arrays refuse to mix with host arrays, calls are checked against real CuPy's names and signatures, memory is
limited and starts out as NaN, and the CUDA kernels are really executed, built for the host.
"""

import ctypes
import inspect
import weakref
from collections import Counter
from contextlib import nullcontext, suppress
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tests.backends.cuda.compilers import built_for_host
from tests.backends.cuda.stand_in_cublas import Cublas
from tests.backends.cuda.stand_in_streams import Streams

_GUARD_BYTES = 64
_STACKS = ctypes.create_string_buffer(1024 * (32 << 10))


@cache
def _real_cupy():
    return import_module("cupy") if find_spec("cupy") else None


def _check_against_cupy(path, arguments=None, named=None):
    if (real := _real_cupy()) is None:
        return
    for name in path.split("."):
        real = getattr(real, name)
    if arguments is not None:
        with suppress(ValueError):  # some compiled functions have no signature
            inspect.signature(real).bind(*arguments, **named)


def _root(cells):
    return _root(cells.base) if isinstance(cells.base, np.ndarray) else cells


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, gpu, cells):
        self._gpu, self._cells = gpu, cells

    @property
    def data(self):
        return SimpleNamespace(ptr=self._cells.ctypes.data, cells=self._cells)

    def get(self, order="C"):
        self._gpu.wait()
        self._gpu.downloads.append(self._cells.shape)
        return self._cells.copy(order)

    def set(self, cells):
        assert type(cells) is np.ndarray and (cells.shape, cells.dtype) == (self.shape, self.dtype) and self.flags.forc
        self._cells[...] = cells
        self._gpu.uploads.append(cells.shape)

    def __array__(self, *arguments, **named):
        raise TypeError("a device array was used as a host array")

    def __array_ufunc__(self, ufunc, method, *operands, **named):
        assert method == "__call__"
        return self._gpu.forward(ufunc, *operands, **named)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        _check_against_cupy(f"ndarray.{name}")
        if name in ("item", "tolist"):
            return getattr(self.get(), name)
        found = getattr(self._cells, name)
        if not callable(found):
            return self._gpu.wrap(found) if isinstance(found, np.ndarray) else found

        def method(*arguments, **named):
            _check_against_cupy(f"ndarray.{name}", (self, *arguments), named)
            return self._gpu.forward(found, *arguments, **named)

        return method

    def __getitem__(self, index):
        return self._gpu.forward(self._cells.__getitem__, index)

    def __setitem__(self, index, value):
        self._gpu.forward(self._cells.__setitem__, index, value)

    def __len__(self):
        return len(self._cells)

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())


class _Functions:
    """NumPy's functions under CuPy's names, for device arrays only."""

    def __init__(self, gpu, module, prefix):
        self._gpu, self._module, self._prefix = gpu, module, prefix

    def __getattr__(self, name):
        _check_against_cupy(self._prefix + name)
        found = getattr(self._module, name)
        if inspect.ismodule(found):
            return _Functions(self._gpu, found, f"{self._prefix}{name}.")
        if isinstance(found, type) or not callable(found):
            return found

        def function(*arguments, **named):
            _check_against_cupy(self._prefix + name, arguments, named)
            return self._gpu.forward(found, *arguments, **named)

        return function


class _Pool:
    def __init__(self, gpu):
        self._gpu = gpu

    def get_limit(self):
        return self._gpu._limit

    def set_limit(self, size):
        self._gpu._limit = size

    def used_bytes(self):
        return self._gpu.used

    def free_all_blocks(self):
        self._gpu.calls["free_all_blocks"] += 1


class StandIn(_Functions):
    def __init__(self):
        super().__init__(self, np, "")
        self.sources = set()
        self.faults = []
        self.launches = self.waits = self.used = self.peak = 0
        self.uploads, self.downloads = [], []
        self.calls = Counter()
        self.backwards = False
        self._limit = self.pinned = 0
        self._pool = _Pool(self)
        self._busy = False
        self._allocations = {}
        self._functions = []

        device = SimpleNamespace(attributes={"MultiProcessorCount": 1}, cublas_handle=1, synchronize=self.wait)
        cublas = SimpleNamespace(setMathMode=lambda handle, mode: self.calls.update([f"math mode {mode}"]))
        for prefix, dtype in (("s", np.float32), ("d", np.float64)):
            setattr(cublas, f"{prefix}gemm", partial(self._gemm, np.dtype(dtype)))
            setattr(cublas, f"{prefix}gemmStridedBatched", partial(self._batched_gemm, np.dtype(dtype)))
        runtime = SimpleNamespace(
            driverGetVersion=lambda: 13000,
            getDeviceCount=lambda: 1,
            memGetInfo=lambda: (10**10 - self.used, 10**10),
            getDeviceProperties=lambda number: {"name": b"stand-in", "totalGlobalMem": 10**9, "major": 9, "minor": 0},
        )
        driver = SimpleNamespace(get_build_version=lambda: 13000, launchKernel=self._launch_by_address)
        self.cuda = SimpleNamespace(Device=lambda: device, cublas=cublas, runtime=runtime, driver=driver)
        self.streams = Streams(self, _check_against_cupy)
        self.cublas = Cublas(self)
        for part in ("cublas", "runtime", "driver"):
            for name in vars(getattr(self.cuda, part)) if part != "cublas" or _has_cublas() else ():
                _check_against_cupy(f"cuda.{part}.{name}")
        self.cuda.PinnedMemory, self.cuda.PinnedMemoryPointer = self._pin, lambda memory, offset: memory[offset:]
        self.cupyx = SimpleNamespace(errstate=lambda linalg: nullcontext())

    def reset_counts(self):
        self.launches = self.waits = 0
        self.uploads, self.downloads = [], []

    def _launched(self):
        self.streams.note_work()
        self.launches += 1
        self._busy = True

    def wait(self):
        """Only a device with work in its queue makes the host wait."""
        self.streams.refuse_during_capture("a wait")
        self.waits += self._busy
        self._busy = False

    def get_default_memory_pool(self):
        return self._pool

    def _pin(self, size):
        memory = np.empty(size, np.uint8)
        self.pinned += size
        weakref.finalize(memory, lambda: setattr(self, "pinned", self.pinned - size))
        return memory

    def wrap(self, cells):
        root = _root(cells)
        if id(root) not in self._allocations:
            if self._limit and self.used + root.nbytes > self._limit:
                raise MemoryError("the stand-in device is full")
            self.used += root.nbytes
            self.peak = max(self.peak, self.used)
            self._allocations[id(root)] = (root.ctypes.data, root.nbytes)
            weakref.finalize(root, self._free, id(root))
        return DeviceArray(self, cells)

    def _free(self, key):
        self.used -= self._allocations.pop(key)[1]

    def ndarray(self, shape, dtype, memptr=None, order="C"):
        self.streams.refuse_during_capture("an allocation")
        if memptr:
            return self.wrap(memptr.cells.ravel("K").reshape(shape, order=order))
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        memory = bytearray(b"\xff") * (size + 2 * _GUARD_BYTES)
        cells = np.ndarray(shape, dtype, memoryview(memory)[_GUARD_BYTES:-_GUARD_BYTES], order=order)
        weakref.finalize(cells, self._check_guards, memory)
        return self.wrap(cells)

    def _check_guards(self, memory):
        if set(memory[:_GUARD_BYTES] + memory[-_GUARD_BYTES:]) != {0xFF}:
            self.faults.append("a kernel wrote outside its array")

    def asarray(self, cells, dtype=None, order=None):
        if isinstance(cells, DeviceArray):
            return self.forward(np.asarray, cells, dtype, order)
        result = self.wrap(np.array(cells, dtype, order=order or "K"))
        self.uploads.append(result.shape)
        self.pinned += result.nbytes  # CuPy copies through a pool that never shrinks
        return result

    def forward(self, function, *arguments, **named):
        result = function(*self._unwrapped(arguments), **{key: self._unwrapped(each) for key, each in named.items()})
        parts = result if isinstance(result, tuple | list) else [result]
        arrays = [np.asarray(each) for each in parts if isinstance(each, np.ndarray | np.generic)]
        if result is None or any(id(_root(each)) not in self._allocations for each in arrays):
            self._launched()
        if len(arrays) < len(parts):
            return result
        return tuple(map(self.wrap, arrays)) if parts is result else self.wrap(arrays[0])

    def _unwrapped(self, value):
        if isinstance(value, np.ndarray):
            raise TypeError("a host array was used on the device")
        if type(value) in (tuple, list):
            return type(value)(map(self._unwrapped, value))
        return value._cells if isinstance(value, DeviceArray) else value

    def _column_major(self, dtype, address, rows, cols, pitch):
        assert pitch >= max(rows, 1), "cuBLAS refuses this leading dimension"
        size = ((cols - 1) * pitch + rows) * dtype.itemsize
        inside = any(
            start <= address and address + size <= start + length for start, length in list(self._allocations.values())
        )
        assert inside, "cuBLAS was given memory that is not one device array"
        memory = (ctypes.c_char * size).from_address(address)
        return np.ndarray((rows, cols), dtype, memory, strides=(dtype.itemsize, pitch * dtype.itemsize))

    def _gemm(self, dtype, handle, flip_a, flip_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
        self._batched_gemm(dtype, handle, flip_a, flip_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1)

    def _batched_gemm(
        self, dtype, handle, flip_a, flip_b, m, n, k, alpha, a, lda, step_a, b, ldb, step_b, beta, c, ldc, step_c, count
    ):
        alpha, beta = (np.frombuffer(ctypes.string_at(each, dtype.itemsize), dtype)[0] for each in (alpha, beta))
        view = partial(self._column_major, dtype)
        for offset in range(0, count * dtype.itemsize, dtype.itemsize):
            left = view(a + offset * step_a, k, m, lda).T if flip_a else view(a + offset * step_a, m, k, lda)
            right = view(b + offset * step_b, n, k, ldb).T if flip_b else view(b + offset * step_b, k, n, ldb)
            out = view(c + offset * step_c, m, n, ldc)
            out[...] = alpha * (left @ right) + (beta * out if beta else 0)
        self.calls["gemm" if count == 1 else "batched gemm"] += 1
        self._launched()

    def RawModule(self, *, code, options):
        return SimpleNamespace(get_function=lambda name: self.RawKernel(code, name, options=options))

    def RawKernel(self, code, name, options):
        self.sources.add((code, options))
        launch = partial(self._launch, code, name)
        launch.code, launch.name, launch.options = code, name, options
        launch.kernel = SimpleNamespace(ptr=len(self._functions))
        launch.compile = lambda: None
        self._functions.append((code, name))
        return launch

    def _launch(self, code, name, grid, block, arguments):
        declared = (ctypes.c_long * 64)()
        getattr(built_for_host(code), f"describe_{name}")(declared)
        values = list(map(_as_parameter, arguments))
        given = [-8 if isinstance(each, ctypes.c_double) else ctypes.sizeof(each) for each in values]
        assert given == [size for size in declared if size] and sum(map(abs, given)) <= 4096, name
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        self._execute(code, name, [*(*grid, 1)[:2], *(*block, 1)[:2]], pointers)

    def _launch_by_address(self, function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra):
        assert (gz, bz, shared, stream, extra) == (1, 1, 0, 0, 0)
        self.calls["replayed"] += 1
        self._execute(*self._functions[function], [gx, gy, bx, by], ctypes.c_void_p(parameters))

    def _execute(self, code, name, sizes, pointers):
        assert min(sizes) >= 1 and sizes[0] < 2**31 and sizes[1] < 2**16 and sizes[2] * sizes[3] <= 1024
        stacks = _STACKS if "__syncthreads" in code else None
        launch = getattr(built_for_host(code), f"launch_{name}")
        launch(pointers, (ctypes.c_uint * 4)(*sizes), stacks, ctypes.c_bool(self.backwards))
        self.backwards = not self.backwards
        self.calls[name] += 1
        self._launched()


@cache
def _has_cublas():
    try:
        _check_against_cupy("cuda.cublas")
    except (ImportError, AttributeError):
        return False
    return True


def _as_parameter(value):
    """As CuPy passes it."""
    if isinstance(value, DeviceArray):
        assert value.flags.forc, "a kernel ignores strides"
        return ctypes.c_void_p(value.data.ptr)
    if isinstance(value, np.ndarray):
        assert value.size == 1, "a host array was passed to a kernel"
        return ctypes.create_string_buffer(value.tobytes(), value.nbytes)
    return {int: ctypes.c_longlong, float: ctypes.c_double}[type(value)](value)
