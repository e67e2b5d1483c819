"""The stand-in's cuBLAS as a C library, with the types and constants of cublas_api.h, and the handles of both ways."""

import ctypes
from ctypes import POINTER, c_int, c_longlong, c_size_t, c_void_p
from functools import partial
from types import SimpleNamespace

import numpy as np

_TYPES = {"p": c_void_p, "i": c_int, "l": c_longlong, "s": c_size_t, "h": POINTER(c_void_p)}
_CELLS = {0: np.dtype("float32"), 1: np.dtype("float64"), 14: np.dtype("uint16")}
# The types of the operands and of the result, and that of the sums.
_SUPPORTED = {(0, 0, 68): "float32", (0, 0, 77): "tf32", (1, 1, 70): "float64", (14, 0, 68): "bfloat16"}
_NOT_SUPPORTED = 15


class _Function:
    def __init__(self, letters, body):
        self._types, self.body, self.argtypes = tuple(map(_TYPES.get, letters)), body, None

    def __call__(self, *arguments):
        assert tuple(self.argtypes) == self._types, "ctypes would pass other types than the header has"
        for kind, each in zip(self._types, arguments, strict=True):
            kind.from_param(each)
            assert kind is not c_int or abs(each) < 2**31
        return self.body(*(each.value if type(each) is c_void_p else each for each in arguments)) or 0


class Cublas:
    SHARED_HANDLE = 1

    def __init__(self, gpu):
        self._gpu = gpu
        self.workspaces = {}
        self.handles = {self.SHARED_HANDLE: SimpleNamespace(math_mode=0)}
        self._created = 1
        self.cublasCreate_v2 = _Function("h", lambda place: place.__setitem__(0, self._create()))
        self.cublasDestroy_v2 = _Function("p", self._destroy)
        self.cublasSetStream_v2 = _Function("pp", self._set_stream)
        self.cublasSetWorkspace_v2 = _Function("pps", self._set_workspace)
        self.cublasGemmEx = _Function("piiiiippiipiippiiii", self._gemm)
        self.cublasGemmStridedBatchedEx = _Function("piiiiippiilpiilppiiliii", self._stacked_gemm)

        binding = gpu.cuda.cublas
        binding.create, binding.destroy = self._create, self._destroy
        binding.setMathMode = partial(self._set_math_mode, binding.setMathMode)

    def _create(self):
        self._gpu.streams.refuse_during_capture("an allocation")
        self._created += 1
        self.handles[self._created] = SimpleNamespace(math_mode=0, stream=0, workspace=None)
        return self._created

    def _destroy(self, handle):
        self._gpu.streams.refuse_during_capture("a wait")
        del self.handles[handle]

    def _set_math_mode(self, count, handle, mode):
        self.handles[handle].math_mode = mode
        count(handle, mode)

    def _set_stream(self, handle, stream):
        self.handles[handle].stream, self.handles[handle].workspace = stream, None

    def _set_workspace(self, handle, address, size):
        self.handles[handle].workspace, room = self.workspaces[address]
        assert size <= room

    def _gemm(self, *arguments):
        start, a, b, c, end = arguments[:7], arguments[7:10], arguments[10:13], arguments[13:17], arguments[17:]
        return self._stacked_gemm(*start, *a, 0, *b, 0, *c, 0, 1, *end)

    def _stacked_gemm(self, handle, flip_a, flip_b, m, n, k, alpha, *rest):
        a, b, beta, c, (count, sums, algorithm) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
        gpu, state, kind = self._gpu, self.handles[handle], _SUPPORTED.get((a[1], c[1], sums))
        is_too_old = kind == "bfloat16" and gpu.cuda.runtime.getDeviceProperties(0)["major"] < 8
        if kind is None or a[1] != b[1] or algorithm != -1 or is_too_old:
            return _NOT_SUPPORTED
        if (workspace := state.workspace) is None:
            gpu.streams.refuse_during_capture("an allocation of cuBLAS's")
        dtype = _CELLS[c[1]]
        alpha, beta = (np.frombuffer(ctypes.string_at(each, dtype.itemsize), dtype)[0] for each in (alpha, beta))

        def view(number, address, cells, pitch, step, rows, cols, flip=False):
            address += number * step * _CELLS[cells].itemsize
            stored = gpu._column_major(_CELLS[cells], address, *((cols, rows) if flip else (rows, cols)), pitch)
            if stored.dtype == np.uint16:
                stored = (stored.astype(np.uint32) << 16).view(np.float32)
            return stored.T if flip else stored

        def work():
            assert workspace is None or workspace() is not None, "the workspace has been freed"
            for number in range(count):
                out = view(number, *c, m, n)
                product = view(number, *a, m, k, flip_a) @ view(number, *b, k, n, flip_b)
                out[...] = alpha * product + (beta * out if beta else 0)
            gpu.calls.update(["gemm" if count == 1 else "batched gemm", f"product in {kind}"])
            gpu._launched()

        return gpu.streams.enqueue(state.stream, work, [a[0], b[0], c[0]])
