"""dslc doctor."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from importlib import metadata

import click
import numpy as np
from threadpoolctl import threadpool_info

from dslc.backends.cpu.threads import core_count
from dslc.backends.cuda import probe
from dslc.base import cache
from dslc.base.config import Config
from dslc.base.memory import byte_count, free_bytes

Finding = tuple[str, str]


@click.command()
def doctor() -> None:
    """Show what dslc finds on this machine, try the GPU, and say how to mend what is wrong."""
    for topic, finding in (*_host_findings(), *_gpu_findings()):
        click.echo(f"{topic + ':':<12}{finding}")


def _host_findings() -> Iterator[Finding]:
    yield "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}, NumPy {np.__version__}"
    yield "CPU", f"{core_count()} threads, {byte_count(free_bytes())} of memory free"
    libraries = [each for each in threadpool_info() if each["user_api"] == "blas"]
    for each in libraries:
        yield "BLAS", f"{each['internal_api']} {each['version']}, {each['num_threads']} threads"
    if not libraries:
        yield "BLAS", "none whose threads can be set"
    unused = "" if cache.is_usable() else " is not used: it must be a folder of yours that nobody else can write"
    yield "Cache", f"{cache.root()}{unused}"


def _gpu_findings() -> Iterator[Finding]:
    names = {(each.name or "").lower(): each.version for each in metadata.distributions()}
    packages = sorted(name for name in names if name == "cupy" or name.startswith("cupy-cuda"))
    yield "CuPy", ", ".join(f"{name} {names[name]}" for name in packages) or "not installed"
    try:
        if len(packages) > 1:
            fix = f"pip uninstall {' '.join(packages)} && {probe.install_command()}"
            raise probe.GpuUnavailable("several CuPy packages overwrite each other", fix)
        cupy = probe.load_cupy()
        yield "CUDA", f"CuPy is built for {probe.cuda_version(cupy.cuda.driver.get_build_version())}"
        yield "Driver", f"supports CUDA {probe.cuda_version(probe.check_driver(cupy))}, which fits"
        probe.open_device(Config())
    except probe.GpuUnavailable as problem:
        yield "GPU", f"not usable: {problem.cause}; --gpu will run on the CPU"
        yield "To mend", problem.fix
        return
    card = cupy.cuda.runtime.getDeviceProperties(0)
    yield "Device", f"{card['name'].decode()}, sm_{card['major']}{card['minor']}, {byte_count(card['totalGlobalMem'])}"
    yield "GPU", "usable: a kernel was compiled and run, and a cuBLAS product is right"
