"""The Python API and the notebook magics. Users import these names from `dslc` itself."""

from dslc.api.errors import Error, ShapeError, Stopped
from dslc.api.modules import Function, Module
from dslc.api.pytorch import torch_function
from dslc.api.sessions import Session, run, source
from dslc.api.settings import Settings

__all__ = [
    "Error",
    "Function",
    "Module",
    "Session",
    "Settings",
    "ShapeError",
    "Stopped",
    "run",
    "source",
    "torch_function",
]
