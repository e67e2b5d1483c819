"""Two ways to call cuBLAS. Each has a handle of its own, so the one that CuPy shares stays as it is."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import c_int, c_longlong, c_size_t, c_void_p
from typing import Any, NamedTuple

import numpy as np

from dslc.base.errors import ScriptError

_DEFAULT_MATH, _TF32_MATH = 0, 3
_FLOAT32, _FLOAT64, _BFLOAT16 = 0, 1, 14  # cudaDataType
_SUM_FLOAT32, _SUM_FLOAT64, _SUM_TF32 = 68, 70, 77  # cublasComputeType_t
_ANY_ALGORITHM = -1
_ALLOCATION_FAILED = 3
_WORKSPACE_BYTES = 32 << 20  # what NVIDIA advises for an H100

_START = (c_void_p, *[c_int] * 5, c_void_p)
_MATRIX, _STACK = (c_void_p, c_int, c_int), (c_void_p, c_int, c_int, c_longlong)
_PARAMETERS = {
    "cublasCreate_v2": (ctypes.POINTER(c_void_p),),
    "cublasDestroy_v2": (c_void_p,),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, c_size_t),
    "cublasGemmEx": (*_START, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX, c_int, c_int),
    "cublasGemmStridedBatchedEx": (*_START, *_STACK, *_STACK, c_void_p, *_STACK, c_int, c_int, c_int),
}


class Product(NamedTuple):
    """Of `count` pairs of row-major matrices. `struct Product` in kernels.cu has the same fields."""

    left: int  # an address
    right: int
    out: int
    left_pitch: int  # cells from one stored row to the next
    right_pitch: int
    out_pitch: int
    left_step: int  # cells from one matrix of the stack to the next
    right_step: int
    out_step: int
    rows: int
    cols: int
    depth: int
    count: int  # type: ignore[assignment]
    left_transposed: int
    right_transposed: int
    adds: int  # to what `out` holds
    takes_bfloat16: int


def load_library() -> Any:
    """The one that CuPy loads."""
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)


class _Factors:
    def __init__(self, dtype: np.dtype) -> None:
        self._cells = np.array([0, 1], dtype)
        self.zero, self.one = self._cells.ctypes.data, self._cells.ctypes.data + dtype.itemsize


class ThroughCupy:
    """The plain way. It has no bfloat16, and refuses to be captured in a graph."""

    def __init__(self, cupy: Any, dtype: np.dtype, tf32: bool) -> None:
        cublas, prefix = cupy.cuda.cublas, "s" if dtype == np.float32 else "d"
        self._handle = cublas.create()
        weakref.finalize(self, cublas.destroy, self._handle).atexit = False
        cublas.setMathMode(self._handle, _TF32_MATH if tf32 else _DEFAULT_MATH)
        self._gemm, self._stacked = getattr(cublas, f"{prefix}gemm"), getattr(cublas, f"{prefix}gemmStridedBatched")
        self._factors = _Factors(dtype)

    def __call__(self, product: Sequence[int]) -> None:
        # cuBLAS is column-major, so it computes the transposed product.
        b, a, c, ldb, lda, ldc, step_b, step_a, step_c, n, m, k, count, flip_b, flip_a, adds, _ = product
        start = (self._handle, flip_a, flip_b, m, n, k, self._factors.one)
        beta = self._factors.one if adds else self._factors.zero
        if count == 1:
            self._gemm(*start, a, lda, b, ldb, beta, c, ldc)
        else:
            self._stacked(*start, a, lda, step_a, b, ldb, step_b, beta, c, ldc, step_c, count)


class Direct:
    """With a workspace of its own, cuBLAS allocates nothing, so its calls can be captured."""

    def __init__(self, cupy: Any, dtype: np.dtype, tf32: bool) -> None:
        self._cuda, self._library = cupy.cuda, load_library()
        for name, parameters in _PARAMETERS.items():
            getattr(self._library, name).argtypes = parameters
        self._handle = c_void_p()
        _check(self._library.cublasCreate_v2(ctypes.pointer(self._handle)))
        weakref.finalize(self, self._library.cublasDestroy_v2, self._handle).atexit = False
        self._workspace = cupy.cuda.Memory(_WORKSPACE_BYTES)
        self._type = _FLOAT32 if dtype == np.float32 else _FLOAT64
        self._sum = _SUM_FLOAT64 if dtype != np.float32 else _SUM_TF32 if tf32 else _SUM_FLOAT32
        self._factors = _Factors(dtype)
        self._aimed_at: int | None = None
        self._last_stream: int = cupy.cuda.get_current_stream().ptr

    def current_stream(self) -> int:
        """Two streams must not work in one workspace or arena at once, so a change waits for the device."""
        if (stream := self._cuda.get_current_stream().ptr) != self._last_stream:
            self._cuda.Device().synchronize()
            self._last_stream = stream
        return stream

    def __call__(self, product: Sequence[int]) -> None:
        self.enqueue(product, self.current_stream())

    def enqueue(self, product: Sequence[int], stream: int) -> None:
        library, handle, factors = self._library, self._handle, self._factors
        if stream != self._aimed_at:
            self._aimed_at = None
            _check(library.cublasSetStream_v2(handle, stream))  # which makes it forget the workspace
            _check(library.cublasSetWorkspace_v2(handle, self._workspace.ptr, _WORKSPACE_BYTES))
            self._aimed_at = stream
        b, a, c, ldb, lda, ldc, step_b, step_a, step_c, n, m, k, count, flip_b, flip_a, adds, is_narrow = product
        taken, summed = (_BFLOAT16, _SUM_FLOAT32) if is_narrow else (self._type, self._sum)
        start, end = (handle, flip_a, flip_b, m, n, k, factors.one), (summed, _ANY_ALGORITHM)
        result = (factors.one if adds else factors.zero, c, self._type, ldc)
        if count == 1:
            _check(library.cublasGemmEx(*start, a, taken, lda, b, taken, ldb, *result, *end))
        else:
            operands = (a, taken, lda, step_a, b, taken, ldb, step_b)
            _check(library.cublasGemmStridedBatchedEx(*start, *operands, *result, step_c, count, *end))


def _check(status: int) -> None:
    if status == _ALLOCATION_FAILED:
        raise MemoryError("cuBLAS has no room")
    if status:
        raise ScriptError(f"the GPU failed: cuBLAS gave status {status}")
