"""SystemDS's Python package on dslc, without Java: `from dslc.systemds import SystemDSContext`."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from dslc.base.extras import how_to_install

if TYPE_CHECKING:
    from dslc.systemds.context import SystemDSContext

__all__ = ["SystemDSContext"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'dslc.systemds' has no attribute {name!r}")
        if find_spec("systemds") is None:
            raise ImportError(f"dslc.systemds needs the package systemds; {how_to_install('systemds')}")
        from dslc.systemds.context import SystemDSContext

        return SystemDSContext
