"""Packages that are installed only on request."""

from __future__ import annotations

import re
import sys
from importlib import import_module
from typing import Any

from dslc.base.errors import ScriptError
from dslc.base.resources import PROJECT


def optional_module(name: str, extra: str, user: str) -> Any:
    """Import a module of one of dslc's extras. `user` says what needs it, as in "plot" or "reading HDF5"."""
    try:
        return import_module(name)
    except ImportError as error:
        package = name.partition(".")[0]
        is_absent = isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] == package
        cause = "" if is_absent else f", which does not load ({error})"
        raise ScriptError(f"{user} needs the package {package}{cause}", how_to_install(extra)) from None


def how_to_install(extra: str) -> str:
    """The command names the extra's packages, and the Python that is running.

    dslc is not on PyPI. Where pip belongs to another environment, or dslc runs from a clone, `pip install dslc[...]`
    would fetch whatever has that name there.
    """
    import tomllib

    requirements = tomllib.loads(PROJECT.read_text(encoding="utf-8"))["project"]["optional-dependencies"][extra]
    words = (word if re.fullmatch(r"[\w.:/\\-]+", word) else f'"{word}"' for word in [*_installer(), *requirements])
    return f"add the packages of dslc[{extra}] with: {' '.join(words)}"


def _installer() -> list[str]:
    """An environment that uv has made holds no pip."""
    from importlib.util import find_spec
    from shutil import which

    if find_spec("pip"):
        return [sys.executable, "-m", "pip", "install"]
    if which("uv"):
        return ["uv", "pip", "install", "--python", sys.executable]
    return ["pip", "--python", sys.executable, "install"]
