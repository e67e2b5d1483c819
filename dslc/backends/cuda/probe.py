"""Opens the GPU, or says why there is none to use and how to mend that."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dslc.base.config import Config
from dslc.base.process_state import ignoring_warnings

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device

_OLDEST_CARD_OF_CUDA_13 = 75  # as a compute capability
_MAJOR, _MINOR = 75, 76  # the driver's numbers for the two parts of one


class GpuUnavailable(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix


def cuda_version(encoded: int) -> str:
    return f"{encoded // 1000}.{encoded % 1000 // 10}"


def _ask_driver() -> tuple[int, int]:
    """Its CUDA version and the first card's compute capability, each 0 if there is none. This needs no CuPy."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0, 0
    version, card, major, minor = (ctypes.c_int() for _ in range(4))
    library.cuDriverGetVersion(ctypes.byref(version))
    if library.cuInit(0) == 0 and library.cuDeviceGet(ctypes.byref(card), 0) == 0:
        library.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, card)
        library.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, card)
    return version.value, 10 * major.value + minor.value


def _install(driver: int, capability: int = 0) -> str:
    fits_cuda_13 = driver >= 13000 and not 0 < capability < _OLDEST_CARD_OF_CUDA_13
    return f'pip install "cupy-cuda{13 if fits_cuda_13 else 12}x[ctk]"'


def install_command() -> str:
    """For a machine with no CuPy that works."""
    driver, capability = _ask_driver()
    if driver:
        return _install(driver, capability)
    older = "if nvidia-smi shows CUDA 12, or the card is as old as a V100, P100 or GTX 10xx"
    return f'pip install "cupy-cuda13x[ctk]" (or cupy-cuda12x, {older})'


def load_cupy() -> Any:
    try:
        with ignoring_warnings():
            import cupy
    except ModuleNotFoundError:
        raise GpuUnavailable("CuPy is not installed", install_command()) from None
    except ImportError as error:
        raise GpuUnavailable(f"CuPy does not load ({_gist(error)})", install_command()) from None
    return cupy


def _gist(error: Exception) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip(" =")), type(error).__name__)


def check_driver(cupy: Any) -> int:
    """The newest CUDA version that the driver supports."""
    runtime = cupy.cuda.runtime
    # Without a driver, CUDA's own errors blame an old one.
    if not (driver := runtime.driverGetVersion()):
        raise GpuUnavailable("no NVIDIA driver is installed", "install one if this machine has an NVIDIA GPU")
    if driver // 1000 < (built_for := cupy.cuda.driver.get_build_version()) // 1000:
        cause = f"CuPy needs CUDA {built_for // 1000}, but the driver supports only {cuda_version(driver)}"
        swap = f"pip uninstall cupy-cuda{built_for // 1000}x && {_install(driver)}"
        raise GpuUnavailable(cause, f"update the driver, or: {swap}" if driver >= 12000 else "update the driver")
    return driver


def _check_card(cupy: Any, driver: int) -> int:
    """Its compute capability."""
    try:
        visible = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError:
        visible = 0
    if not visible:
        raise GpuUnavailable("no CUDA device is visible", "check nvidia-smi and CUDA_VISIBLE_DEVICES")
    card = cupy.cuda.runtime.getDeviceProperties(0)
    capability = 10 * card["major"] + card["minor"]
    if capability < _OLDEST_CARD_OF_CUDA_13 and (built_for := cupy.cuda.driver.get_build_version() // 1000) >= 13:
        cause = f"CuPy is built for CUDA {built_for}, which cannot compile for the {card['name'].decode()}"
        fix = f"pip uninstall cupy-cuda{built_for}x && {_install(driver, capability)}"
        raise GpuUnavailable(f"{cause} (sm_{capability})", fix)
    return capability


def open_device(config: Config, note: Callable[[str], None] = print) -> Device:
    cupy = load_cupy()
    driver = check_driver(cupy)
    capability = _check_card(cupy, driver)

    from dslc.backends.cuda.device import Device
    from dslc.backends.cuda.memory import is_out_of_memory

    # CuPy loads its libraries late, so only real work shows whether they are there.
    try:
        return Device(cupy, config, note)
    except Exception as error:
        if is_out_of_memory(cupy, error):
            raise GpuUnavailable("the GPU has no free memory", "nvidia-smi shows what is using it") from None
        raise GpuUnavailable(f"a test kernel failed ({_gist(error)})", _install(driver, capability)) from None
