"""Finds the data that ships with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent

# A wheel holds these inside the package; a checkout holds them beside it.
ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent
GRAMMAR = ROOT / "grammar"
BUILTINS = ROOT / "builtins"
EXAMPLES = ROOT / "examples"
PROJECT = ROOT / "pyproject.toml"  # it lists the packages of each extra
