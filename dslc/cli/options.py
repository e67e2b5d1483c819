"""What the commands that take a script have in common: its name, its arguments and the settings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from dslc.base import resources
from dslc.base.config import Config
from dslc.base.errors import did_you_mean
from dslc.values import scalars
from dslc.values.scalars import Scalar

# Lets -nvargs, -args and negative numbers through to `script_arguments`.
PASS_THROUGH = {"ignore_unknown_options": True}

library_option = click.option(
    "--library",
    "libraries",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A further folder for source() and for builtins written in DML.",
)

_SCRIPT_OPTIONS = [
    click.argument("script", metavar="FILE"),
    click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[NAME=VALUE]... [-args VALUE...]"),
    library_option,
    click.option(
        "--gpu", "--cuda", is_flag=True, default=None, help="Run large operations on the GPU, if there is one."
    ),
    click.option("--force-gpu", is_flag=True, default=None, help="Run all that can run on the GPU there, or fail."),
    click.option("--gpu-threshold", type=click.IntRange(0), metavar="CELLS", help="The size from which --gpu applies."),
    click.option("--precision", type=click.Choice(["float64", "float32"]), help="The type of matrix cells."),
]


def script_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_SCRIPT_OPTIONS):
        command = option(command)
    return command


def configuration(settings: dict[str, Any]) -> Config:
    return Config(**{name: value for name, value in settings.items() if value is not None})


def find_script(name: str, config: Config) -> tuple[Path, Config]:
    """A name that is not in the working folder may be a bundled example, whose data lies beside it."""
    if name.startswith("-"):
        raise click.NoSuchOption(name)
    path, example = Path(name), resources.EXAMPLES / name
    if path.exists():
        return path, config
    if path.name == name and example.is_file():
        click.echo(f"dslc: {name} is not in this folder, so this is the bundled example {example}", err=True)
        return example, config._replace(data_folder=resources.EXAMPLES)
    hint = did_you_mean(name, [file.name for folder in (Path(), resources.EXAMPLES) for file in folder.glob("*.dml")])
    raise click.UsageError(f"there is no file {name}" + (f"; {hint}" if hint else ""))


def script_arguments(words: Sequence[str]) -> dict[str, Scalar]:
    arguments: dict[str, Scalar] = {}
    position: int | None = None
    for word in words:
        name, equals, value = word.partition("=")
        if word in ("-args", "-nvargs"):
            position = 0 if word == "-args" else None
        elif word.startswith("--"):
            options = [flag for each in click.get_current_context().command.params for flag in each.opts]
            raise click.NoSuchOption(name, possibilities=_close_flags(name, options))
        elif position is not None:
            position += 1
            arguments[str(position)] = _typed(word)
        elif equals and name.isidentifier():
            arguments[name] = _typed(value)
        else:
            raise click.UsageError(f'"{word}" is not of the form name=value; values without names follow -args')
    return arguments


def _close_flags(name: str, flags: Sequence[str]) -> list[str]:
    import difflib

    return difflib.get_close_matches(name, flags)


def _typed(word: str) -> Scalar:
    number = scalars.parse_number(word)
    return {"TRUE": True, "FALSE": False}.get(word, word) if number is None else number
