"""Builds CUDA source for the host with g++, and for a device with NVRTC."""

import ctypes
import os
import re
import shutil
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from dslc.base import cache as disk_cache

_SHIM = Path(__file__).with_name("shim.h")


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("DSLC_REQUIRE_CUDA_TOOLS") else pytest.skip)(f"needs {what}")


def require_host_compiler():
    require(shutil.which("g++"), "g++")


def require_cupy():
    require(find_spec("cupy"), 'CuPy: pip install ".[test-cuda]"')


def require_nvrtc():
    require(find_spec("cuda") and find_spec("cuda.bindings"), 'NVRTC: pip install ".[test-cuda]"')


def kernel_names(source):
    return re.findall(r'extern "C" __global__ void (\w+)', source)


@cache
def built_for_host(source):
    text = "\n".join([_SHIM.read_text(), source, *(f"EXPORT({name})" for name in kernel_names(source))])
    library = disk_cache.folder("test-kernels") / f"{disk_cache.digest(text.encode()).hex()}.so"
    if not library.exists():
        partial = library.with_suffix(f".{os.getpid()}")
        flags = [
            "-std=c++20",
            "-O1",
            "-shared",
            "-fPIC",
            "-nostdlib",
            "-fno-exceptions",
            "-fcf-protection=none",
            "-ffp-contract=off",
            "-Wl,-Bsymbolic",
        ]
        done = subprocess.run(
            ["g++", *flags, "-x", "c++", "-", "-o", partial], input=text, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        partial.replace(library)
    return ctypes.CDLL(str(library))


def compile_for_device(source, options):
    """The machine code for sm_90."""
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    flags = [option.encode() for option in ("-arch=sm_90", *options)]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    code = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, code)
    nvrtc.nvrtcDestroyProgram(program)
    return code
