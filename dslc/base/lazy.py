"""NumPy, loaded on first use. It is most of the start-up time, and a script without matrices never needs it."""

from __future__ import annotations

import sys
from importlib.util import LazyLoader, find_spec, module_from_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING or "numpy" in sys.modules:
    import numpy as np
else:
    _spec = find_spec("numpy")
    _spec.loader = LazyLoader(_spec.loader)
    np = sys.modules["numpy"] = module_from_spec(_spec)
    _spec.loader.exec_module(np)

__all__ = ["np"]
