"""Packages that are installed only on request."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from dslc.base.errors import ScriptError


def optional_module(name: str, extra: str, user: str) -> Any:
    """Import a module of one of dslc's extras. `user` says what needs it, as in "plot" or "reading HDF5"."""
    try:
        return import_module(name)
    except ImportError:
        package = name.partition(".")[0]
        raise ScriptError(
            f"{user} needs the package {package}", f'install it with: pip install "dslc[{extra}]"'
        ) from None
