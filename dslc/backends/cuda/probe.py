"""Opens the GPU, or says why there is none to use and how to mend that."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from dslc.base.config import Config
from dslc.base.process_state import ignoring_warnings

if TYPE_CHECKING:
    from dslc.backends.cuda.device import Device


class GpuUnavailable(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix


def cuda_version(encoded: int) -> str:
    return f"{encoded // 1000}.{encoded % 1000 // 10}"


def install_command(driver: int = 0) -> str:
    if driver:
        return f'pip install "cupy-cuda{min(max(driver // 1000, 12), 13)}x[ctk]"'
    return 'pip install "cupy-cuda13x[ctk]" (or cupy-cuda12x, if nvidia-smi shows CUDA 12)'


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
        swap = f"pip uninstall cupy-cuda{built_for // 1000}x && {install_command(driver)}"
        raise GpuUnavailable(cause, f"update the driver, or: {swap}" if driver >= 12000 else "update the driver")
    return driver


def open_device(config: Config, note: Callable[[str], None] = print) -> Device:
    cupy = load_cupy()
    driver = check_driver(cupy)
    try:
        visible = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError:
        visible = 0
    if not visible:
        raise GpuUnavailable("no CUDA device is visible", "check nvidia-smi and CUDA_VISIBLE_DEVICES")

    from dslc.backends.cuda.device import Device

    # CuPy loads its libraries late, so only real work shows whether they are there.
    try:
        return Device(cupy, config, note)
    except MemoryError:
        raise GpuUnavailable("the GPU has no free memory", "nvidia-smi shows what is using it") from None
    except Exception as error:
        raise GpuUnavailable(f"a test kernel failed ({_gist(error)})", install_command(driver)) from None
