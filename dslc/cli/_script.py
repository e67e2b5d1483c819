"""From the command line to a loaded script."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from dslc.base.config import Config
from dslc.base.errors import did_you_mean
from dslc.base.resources import EXAMPLES
from dslc.base.source import Source
from dslc.cli._arguments import WORDS, script_arguments, split_pairs, unknown_flag, warn_of_unread
from dslc.cli._options import PLACEMENT, configuration, options
from dslc.frontend.dml.pragmas import declared_precision
from dslc.frontend.languages import DML, LANGUAGES, Language, language_for
from dslc.frontend.loading import ScriptLoader
from dslc.ir.units import Unit
from dslc.values.scalars import Scalar

# Fusion and the choice of sparse storage are always on.
_IGNORED_DAPHNE_FLAGS = ("--vec", "--select-matrix-repr", "--select-matrix-representations")


class Script(NamedTuple):
    unit: Unit
    loader: ScriptLoader
    arguments: dict[str, Scalar]
    config: Config
    language: Language


def script_parameters(*settings: str) -> list[click.Parameter]:
    """What `load_script` needs, and these further settings."""
    return [
        click.Argument(["name"], metavar="FILE", shell_complete=_completed_script),
        WORDS,
        *options("dialect", *PLACEMENT, *settings),
        click.Option(["--args", "pairs"], multiple=True, metavar="NAME=VALUE,...", help="Arguments, in DAPHNE's form."),
        click.Option(_IGNORED_DAPHNE_FLAGS, is_flag=True, expose_value=False, help="Accepted, for DAPHNE."),
    ]


def load_script(
    name: str, words: Sequence[str], pairs: Sequence[str], dialect: str | None, text: str | None = None, **settings: Any
) -> Script:
    """`text` stands in for the file."""
    if name.startswith("-"):
        raise unknown_flag(name)
    language, config = language_for(dialect, Path(name)), configuration(settings)
    arguments = script_arguments([*split_pairs(pairs), *words], language)
    if text is None:
        path, config = _find_script(name, config)
        loader = ScriptLoader(config, arguments)
        unit = loader.load(path, language.name)
    else:
        loader = ScriptLoader(config, arguments)
        unit = loader.load_text(Source("<script>", text), language.name)
    if language is DML:
        config = with_declared_precision(config, settings, unit.source)
    warn_of_unread(arguments, loader.argument_names(unit))
    return Script(unit, loader, arguments, config, language)


def with_declared_precision(config: Config, flags: Mapping[str, Any], source: Source) -> Config:
    """A flag wins over the script, and the script over the settings file."""
    return config.with_precision(flags.get("precision") or declared_precision(source) or config.named_precision)


def require_dml(feature: str, file: Path | str, hint: str | None = None, dialect: str | None = None) -> None:
    if (language := language_for(dialect, Path(file))) is not DML:
        raise click.UsageError(f"{feature} is for DML, but {file} is {language.title}" + (f"; {hint}" if hint else ""))


def _scripts_in(folder: Path) -> list[Path]:
    return sorted(file for each in LANGUAGES.values() for suffix in each.suffixes for file in folder.glob(f"*{suffix}"))


def _find_script(name: str, config: Config) -> tuple[Path, Config]:
    """A name that is not in the working folder may be a bundled example, whose data lies beside it."""
    path, example = Path(name), EXAMPLES / name
    if os.path.exists(path):
        return path, config
    if path.name == name and os.path.isfile(example):
        click.echo(f"dslc: {name} is not in this folder, so this is the bundled example {example}", err=True)
        return example, config._replace(data_folder=EXAMPLES)
    hint = did_you_mean(name, [file.name for folder in (Path(), EXAMPLES) for file in _scripts_in(folder)])
    raise click.UsageError(f"there is no file {name}" + (f"; {hint}" if hint else ""))


def _completed_script(ctx: click.Context, param: click.Parameter, typed: str) -> list[Any]:
    """The shell completes files by itself. Where none fits, the bundled examples are offered."""
    if typed and not os.path.dirname(typed) and not any(name.startswith(typed) for name in os.listdir()):
        return [file.name for file in _scripts_in(EXAMPLES) if file.name.startswith(typed)]
    return click.Path().shell_complete(ctx, param, typed)
