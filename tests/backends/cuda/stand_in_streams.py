"""The stand-in's streams and graphs.

A capture runs nothing, and freezes the arguments of each launch. A wait, an allocation or work on another stream
spoils it. A graph refuses to run if memory whose address it froze has been freed.
"""

import ctypes
import weakref
from bisect import bisect
from functools import partial
from types import SimpleNamespace

from tests.backends.cuda.compilers import built_for_host

_HOST_TO_DEVICE = 1


class Stream:
    def __init__(self, streams, non_blocking=False):
        self._streams, self.ptr = streams, 0x100 + len(streams.known) if streams.known else 0
        streams.known.add(self.ptr)

    def __enter__(self):
        self._streams.stack.append(self)
        return self

    def __exit__(self, *error):
        self._streams.stack.pop()

    def begin_capture(self):
        streams = self._streams
        if not self.ptr or streams.capture:
            raise RuntimeError("cannot capture on this stream")
        streams.capture = SimpleNamespace(stream=self.ptr, nodes=[], words=[], is_spoilt=False)

    def end_capture(self):
        streams = self._streams
        capture, streams.capture = streams.capture, None
        if capture is None or capture.stream != self.ptr or capture.is_spoilt:
            raise RuntimeError("cudaErrorStreamCaptureInvalidated")
        streams.gpu.calls["capture"] += 1
        return Graph(streams, capture)


class Graph:
    def __init__(self, streams, capture):
        self._streams, self._nodes = streams, capture.nodes
        blocks = sorted(streams.gpu._allocations.values())
        before = ((blocks[bisect(blocks, (word, 2**64)) - 1], word) for word in set(capture.words) if blocks)
        self._blocks = {(start, size) for (start, size), word in before if start <= word < start + size}

    def launch(self):
        gpu = self._streams.gpu
        assert self._blocks <= set(gpu._allocations.values()), "a graph uses memory that has been freed"
        launches, replayed = gpu.launches, gpu.calls["replayed"]
        for node in self._nodes:
            node()
        gpu.launches, gpu.calls["replayed"] = launches + 1, replayed
        gpu.calls["graph"] += 1


class Streams:
    def __init__(self, gpu, check_against_cupy):
        self.gpu, self.capture = gpu, None
        self.known = set()
        self.stack = [Stream(self)]
        self.used = set()  # the streams that have been given work
        self._explicit = None
        cuda = gpu.cuda
        self._run_kernel, cuda.driver.launchKernel = cuda.driver.launchKernel, self._launch_kernel
        cuda.Stream, cuda.get_current_stream, cuda.Memory = partial(Stream, self), lambda: self.stack[-1], self._memory
        cuda.runtime.memcpyAsync, cuda.runtime.memcpyHostToDevice = self._copy, _HOST_TO_DEVICE
        cuda.runtime.getDevice = lambda: 0
        for name in ("Memory", "Stream.begin_capture", "Stream.end_capture", "Graph.launch", "get_current_stream"):
            check_against_cupy(f"cuda.{name}")

    def refuse_during_capture(self, what):
        if self.capture:
            self.capture.is_spoilt = True
            raise RuntimeError(f"cudaErrorStreamCaptureUnsupported: {what}")

    def note_work(self):
        self.refuse_during_capture("work that is not captured")
        self.used.add(self.stack[-1].ptr if self._explicit is None else self._explicit)

    def enqueue(self, stream, work, words):
        """`words` are its arguments, among which may be addresses."""
        assert stream in self.known, "there is no such stream"
        if self.capture and self.capture.stream == stream:
            self.capture.nodes.append(work)
            self.capture.words += words
            return
        self.refuse_during_capture("work on another stream")
        self._explicit = stream
        try:
            work()
        finally:
            self._explicit = None

    def _launch_kernel(self, function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra):
        run = partial(self._run_kernel, function, gx, gy, gz, bx, by, bz, shared, 0)
        if not self.capture:
            return self.enqueue(stream, partial(run, parameters, extra), ())
        code, name = self.gpu._functions[function][:2]
        declared = (ctypes.c_long * 64)()
        getattr(built_for_host(code), f"describe_{name}")(declared)
        sizes = [abs(size) for size in declared if size]
        given = (ctypes.c_void_p * len(sizes)).from_address(parameters)
        values = [
            ctypes.create_string_buffer(ctypes.string_at(*each), each[1]) for each in zip(given, sizes, strict=True)
        ]
        frozen = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        words = [word for each in values for word in memoryview(each.raw[: len(each) // 8 * 8]).cast("Q")]
        return self.enqueue(stream, lambda values=values: run(ctypes.addressof(frozen), extra), words)

    def _copy(self, target, source, size, kind, stream):
        self.refuse_during_capture("a copy from pageable memory")
        blocks = list(self.gpu._allocations.values())
        assert kind == _HOST_TO_DEVICE and any(at <= target and target + size <= at + room for at, room in blocks)
        self.used.add(stream)
        self.gpu.calls["table"] += 1
        ctypes.memmove(target, source, size)

    def _memory(self, size):
        """From the driver, outside the pool. No test reads it, so it has only an address."""
        self.refuse_during_capture("an allocation")
        memory = _Unpooled(0x1000 * (1 + len(self.gpu.cublas.workspaces)))
        self.gpu.cublas.workspaces[memory.ptr] = (weakref.ref(memory), size)
        return memory


class _Unpooled:
    def __init__(self, ptr):
        self.ptr = ptr
