"""A graph freezes the arguments of its launches. A kernel's relay takes only the address of its arguments, and reads
them from device memory. It is made from the kernel's source, so that any kernel has one.
"""

from __future__ import annotations

import re
from typing import Any

from dslc.backends.cuda.device import Device
from dslc.backends.cuda.recording import Call

_BOUNDS = r"__launch_bounds__\s*\((?:[^()]|\([^()]*\))*\)"
_HEAD = re.compile(rf'extern\s+"C"\s+__global__\s+({_BOUNDS})?\s*void\s+({_BOUNDS})?\s*(\w+)')
_DEFAULT_SHARED_BYTES = 48 << 10

_RELAY = """
struct RelayedWord {{
    const unsigned long long* at;
    template <class Parameter> __device__ operator Parameter() const {{ return *(const Parameter*)at; }}
}};

extern "C" __global__ void {bounds} relay(const unsigned long long* __restrict__ words) {{{guard}
    {name}({arguments});
}}
"""

# All threads of a block write the same, and each reads only after its own write, so no barrier is needed.
_TRUE_GRID = """struct TrueGrid { unsigned x, y, z; };
__shared__ TrueGrid true_grid;
"""
_GUARD = """
    if (blockIdx.x >= words[0] || blockIdx.y >= words[1]) return;
    true_grid.x = words[0], true_grid.y = words[1], true_grid.z = words[2];"""


def relay_source(source: str, name: str, parameters: tuple[int, ...], reads_grid: bool) -> str:
    """One that reads its grid is launched on a larger one, whose spare blocks return at once."""
    bounds = next((head[1] or head[2] or "" for head in _HEAD.finditer(source) if head[3] == name), "")
    source = _HEAD.sub(r"static __device__ void \3", source)
    if reads_grid:
        source = _TRUE_GRID + re.sub(r"\bgridDim\b", "true_grid", source)
    arguments = ", ".join(f"RelayedWord{{words + {first}}}" for first in parameters)
    relay = _RELAY.format(bounds=bounds, guard=_GUARD * reads_grid, name=name, arguments=arguments)
    return source + relay.replace("void  ", "void ")


def relay_of(device: Device, call: Call, reads_grid: bool) -> Any:
    kernel = call.kernel
    if (key := (kernel, call.parameters, reads_grid)) not in device.relays:
        source = relay_source(kernel.code, kernel.name, call.parameters, reads_grid)
        device.relays[key] = device.xp.RawKernel(source, "relay", options=kernel.options)
    if call.shared_bytes > _DEFAULT_SHARED_BYTES:
        device.relays[key].max_dynamic_shared_size_bytes = kernel.max_dynamic_shared_size_bytes
    return device.relays[key]
