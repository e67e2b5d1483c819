"""Builds CUDA source for the host with g++, and for a device with NVRTC."""

import ctypes
import os
import re
import shutil
import subprocess
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import pytest

from dslc.base import cache as disk_cache

_SHIM = Path(__file__).with_name("shim.h")
_NVRTC_PACKAGES = {12: "nvidia-cuda-nvrtc-cu12", 13: "nvidia-cuda-nvrtc"}


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("DSLC_REQUIRE_CUDA_TOOLS") else pytest.skip)(f"needs {what}")


def require_host_compiler():
    require(shutil.which("g++"), "g++")


def require_cupy():
    require(find_spec("cupy"), 'CuPy: pip install ".[test-cuda]"')


def require_nvrtc(cuda=13):
    found = any(metadata.distributions(name=_NVRTC_PACKAGES[cuda]))
    require(found, f'the NVRTC of CUDA {cuda}: pip install ".[test-cuda]"')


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
            "-Og",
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


@cache
def _nvrtc(cuda):
    files = {file.name.rpartition(".so.")[0]: file.locate() for file in metadata.files(_NVRTC_PACKAGES[cuda])}
    ctypes.CDLL(str(files["libnvrtc-builtins"]))  # which the compiler opens by its bare name
    return ctypes.CDLL(str(files["libnvrtc"]))


def compile_for_device(source, options, architecture="sm_90", cuda=13):
    """The machine code. CuPy takes whichever NVRTC its process has loaded, so use that of CUDA 12 in another one."""
    nvrtc, program = _nvrtc(cuda), ctypes.c_void_p()

    def fetch(part):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
        getattr(nvrtc, f"nvrtcGet{part}")(program, content := ctypes.create_string_buffer(size.value))
        return content.raw

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    flags = [option.encode() for option in (f"-arch={architecture}", *options)]
    status = nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
    assert status == 0, f"CUDA {cuda}, {architecture}: {fetch('ProgramLog').decode()}"
    code = fetch("CUBIN")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return code
