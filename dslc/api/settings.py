"""The keyword arguments that stand for the command line's flags."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, TypedDict

from dslc.base.config import PRECISIONS, Config
from dslc.base.errors import ScriptError, did_you_mean


class Settings(TypedDict, total=False):
    """What `run`, `source` and `Session` take as keyword arguments."""

    dialect: Literal["dml", "daphne"] | None
    args: Mapping[str, bool | int | float | str]  # the values of $name
    libraries: Sequence[str | os.PathLike[str]]
    precision: Literal["float64", "float32", "bfloat16"]
    seed: int | None
    threads: int | None
    eager: bool
    gpu: bool
    force_gpu: bool
    gpu_threshold: int  # cells
    gpu_memory: int | None  # bytes
    tf32: bool


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _whole(least: float, optional: bool = True) -> Callable[[Any], bool]:
    return lambda value: optional if value is None else _is_whole(value) and value >= least


def _are_folders(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(x, str | os.PathLike) and os.path.isdir(x) for x in value)


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(("eager", "gpu", "force_gpu", "tf32"), (lambda value: isinstance(value, bool), "True or False")),
    **dict.fromkeys(("threads", "gpu_memory"), (_whole(1), "a whole number from 1")),
    "gpu_threshold": (_whole(0, optional=False), "a whole number from 0"),
    "seed": (_whole(float("-inf")), "a whole number"),
    "precision": (lambda value: value in PRECISIONS, '"float64", "float32" or "bfloat16"'),
    "libraries": (_are_folders, "a list of folders that exist"),
    "args": (lambda value: isinstance(value, Mapping), "a dict of scalars"),
    "dialect": (lambda value: value is None or isinstance(value, str), "a name"),
}


def config_of(settings: Mapping[str, Any]) -> Config:
    for name, value in settings.items():
        if name not in _RULES:
            hint = did_you_mean(name, _RULES) or f'variables go in a dict, as in run(script, {{"{name}": ...}})'
            raise ScriptError(f"unknown setting {name}", hint)
        holds, wanted = _RULES[name]
        if not holds(value):
            raise ScriptError(f"{name} must be {wanted}, but it is {value!r}")
    fields = {name: value for name, value in settings.items() if name in Config._fields}
    fields |= {name: int(value) for name, value in fields.items() if _is_whole(value)}  # NumPy's would overflow
    config = Config(**fields)
    return config._replace(libraries=tuple(map(Path, config.libraries))).with_precision(str(config.precision))
