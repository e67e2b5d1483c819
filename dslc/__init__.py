"""A compiler and runtime for DML and DaphneDSL. The names below are its Python API.

All submodules but `dslc.systemds` are private.

>>> import dslc
>>> dslc.run("y = 2 * x", {"x": 21})["y"]
42
"""

from __future__ import annotations

# The command line starts here too, so nothing is imported until it is asked for.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from dslc.api import Error, Function, Module, Session, Settings, ShapeError, Stopped, run, source, torch_function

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

if not TYPE_CHECKING:  # a type checker would take this to mean that any name exists

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'dslc' has no attribute {name!r}")
        from dslc import api

        return getattr(api, name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext dslc` calls this."""
    from dslc.api.magics import ScriptMagics

    shell.register_magics(ScriptMagics)
