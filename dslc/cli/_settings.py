"""Settings from a file: dslc.toml, or DAPHNE's UserConfig.json."""

from __future__ import annotations

import difflib
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from dslc.base.errors import did_you_mean

_WRITTEN_AS: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(("gpu", "force_gpu", "tf32", "eager", "explain", "stats"), ((bool,), "true or false")),
    **dict.fromkeys(("gpu_threshold", "seed", "threads"), ((int,), "a whole number")),
    **dict.fromkeys(("gpu_memory", "memory"), ((str, int), 'a size, such as "2GB"')),
    "cluster": ((str,), '"local" or an address, such as "tls://host:8786"'),
    "precision": ((str,), '"float64", "float32" or "bfloat16"'),
    "libraries": ((list,), 'a list of folders, such as ["lib"]'),
}
_DAPHNE_KEYS = {"use_cuda": "gpu", "force_cuda": "force_gpu"}
_IMPORT_PATHS = "daphnedsl_import_paths"


class SettingsError(click.ClickException):
    exit_code = 2

    def __init__(self, path: Path, fault: object) -> None:
        super().__init__(f"{path}: {fault}")


def read_settings(path: Path, flags: Mapping[str, click.Option]) -> dict[str, Any]:
    """A value passes the same test as the flag that it stands for."""
    is_daphne = path.suffix.lower() == ".json"
    try:
        table = (json.loads if is_daphne else tomllib.loads)(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(path, error.strerror) from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(path, f"not valid {'JSON' if is_daphne else 'TOML'}: {error}") from None
    if is_daphne:
        return _from_daphne(path, table, flags)
    for key in table:
        if key not in _WRITTEN_AS:
            hint = did_you_mean(key, _WRITTEN_AS) or f"the settings are {', '.join(sorted(_WRITTEN_AS))}"
            raise SettingsError(path, f"unknown setting {key}; {hint}")
    return {key: _value(path, key, flags[key], value) for key, value in table.items()}


def _from_daphne(path: Path, table: Any, flags: Mapping[str, click.Option]) -> dict[str, Any]:
    """DAPHNE's many other keys mean nothing here, so only a near miss is an error."""
    if not isinstance(table, dict):
        raise SettingsError(path, 'expected an object, such as {"use_cuda": true}')
    for key in table.keys() - {*_DAPHNE_KEYS, _IMPORT_PATHS}:
        if close := difflib.get_close_matches(key.lower(), [*_DAPHNE_KEYS, _IMPORT_PATHS], n=1, cutoff=0.85):
            raise SettingsError(path, f"unknown setting {key}; did you mean {close[0]}?")
        if key in _WRITTEN_AS:
            raise SettingsError(
                path, f"{key} belongs in a TOML file; JSON gives only use_cuda, force_cuda and import paths"
            )
    settings = {name: _value(path, key, flags[name], table[key]) for key, name in _DAPHNE_KEYS.items() if key in table}
    if settings.get("gpu") is False:  # in DAPHNE, force_cuda then has no effect
        settings = {}
    if _IMPORT_PATHS in table:
        settings["import_paths"] = _import_paths(path, table[_IMPORT_PATHS])
    return settings


def _import_paths(path: Path, table: Any) -> tuple[tuple[str, tuple[Path, ...]], ...]:
    """As in DAPHNE, relative folders start from the working folder."""
    lists = table.values() if isinstance(table, dict) else [None]
    if not all(isinstance(each, list) and all(isinstance(folder, str) for folder in each) for each in lists):
        raise SettingsError(path, f'{_IMPORT_PATHS} must give lists of folders, such as {{"default_dirs": ["lib"]}}')
    return tuple((key, tuple(map(Path, folders))) for key, folders in table.items())


def _value(path: Path, key: str, flag: click.Option, value: Any) -> Any:
    types, wanted = _WRITTEN_AS[str(flag.name)]
    if type(value) not in types or (type(value) is list and not all(type(each) is str for each in value)):
        raise SettingsError(path, f"{key} must be {wanted}, but it is {json.dumps(value, default=str)}")
    try:
        if flag.multiple:
            return tuple(flag.type(path.parent / folder) for folder in value)
        return flag.type(value)
    except click.BadParameter as error:
        raise SettingsError(path, f"{key}: {error.message}") from None
