"""From the command line to a loaded script."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from dslc.base.config import Config
from dslc.base.source import Source
from dslc.cli._daphne import as_written, split_pairs
from dslc.cli.options import configuration, find_script, script_arguments, warn_of_unread
from dslc.core.units import Unit
from dslc.frontend.loading import ScriptLoader, dialect_of
from dslc.values.scalars import Scalar


class Script(NamedTuple):
    unit: Unit
    loader: ScriptLoader
    arguments: dict[str, Scalar]
    config: Config
    dialect: str


def load_script(name: str, words: Sequence[str], settings: dict[str, Any], text: str | None = None) -> Script:
    """`text` stands in for the file."""
    dialect, words = dialect_of(name, settings.pop("dialect")), [*split_pairs(settings.pop("pairs")), *words]
    config, arguments = configuration(settings), script_arguments(words)
    if dialect == "daphne":
        arguments = as_written(words)
    if text is None:
        path, config = find_script(name, config)
    loader = ScriptLoader(config, arguments)
    unit = loader.load(path, dialect) if text is None else loader.load_text(Source("<script>", text), dialect)
    warn_of_unread(arguments, loader.argument_names(unit))
    return Script(unit, loader, arguments, config, dialect)
