"""What the commands that take a script have in common: its name, its arguments and the settings."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from dslc.base import resources
from dslc.base.config import Config
from dslc.base.errors import did_you_mean
from dslc.cli._daphne import daphne_options
from dslc.values import scalars
from dslc.values.scalars import Scalar

# Lets -nvargs, -args and negative numbers through to `script_arguments`.
PASS_THROUGH = {"ignore_unknown_options": True}

_DEFAULT_SETTINGS = Path("dslc.toml")

library_option = click.option(
    "--library",
    "libraries",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A further folder for source() and for builtins written in DML.",
)

config_option = click.option(
    "--config",
    "settings_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Settings in TOML, or DAPHNE's UserConfig.json, in place of dslc.toml. Flags win over them.",
)


class _ByteSize(click.ParamType):
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        size = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(value).lower())
        if size is None or not float(size[1]):
            self.fail(f'"{value}" is not a size such as 2GB or 512MiB', param, ctx)
        return int(float(size[1]) * (1024 if size[3] else 1000) ** " kmgt".index(size[2] or " "))


def _completed_script(ctx: click.Context, param: click.Parameter, typed: str) -> list[Any]:
    """The shell completes files by itself. Where none fits, the bundled examples are offered."""
    if typed and not os.path.dirname(typed) and not any(name.startswith(typed) for name in os.listdir()):
        return sorted(file.name for file in resources.EXAMPLES.glob("*.*") if file.name.startswith(typed))
    return click.Path().shell_complete(ctx, param, typed)


_SCRIPT_OPTIONS = [
    click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[NAME=VALUE]... [-args VALUE...]"),
    library_option,
    config_option,
    click.option("--gpu/--no-gpu", "--cuda", default=None, help="Run large operations on the GPU, if there is one."),
    click.option("--force-gpu", is_flag=True, default=None, help="Run all that can run on the GPU there, or fail."),
    click.option("--gpu-threshold", type=click.IntRange(0), metavar="CELLS", help="The size from which --gpu applies."),
    click.option("--gpu-memory", type=_ByteSize(), help="The most GPU memory to use, such as 2GB."),
    click.option("--tf32", is_flag=True, default=None, help="Let float32 products on the GPU round to TF32."),
    click.option("--cluster", metavar="ADDRESS", help='A Dask scheduler for parfor and large matrices, or "local".'),
    click.option("--insecure", is_flag=True, default=None, help="Allow a --cluster off loopback without TLS."),
    click.option("--memory", type=_ByteSize(), help="The memory to use, such as 8GB. Larger matrices are partitioned."),
    click.option("--precision", type=click.Choice(["float64", "float32"]), help="The type of matrix cells."),
]


def script_options(command: Callable[..., Any]) -> Callable[..., Any]:
    return click.argument("script", metavar="FILE", shell_complete=_completed_script)(
        options_without_script(daphne_options(command))
    )


def options_without_script(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_SCRIPT_OPTIONS):
        command = option(command)
    return command


def configuration(flags: dict[str, Any]) -> Config:
    """The flags that were given, over the settings file, over the defaults."""
    given = {name: value for name, value in flags.items() if value is not None}
    file, stored = given.pop("settings_file", _DEFAULT_SETTINGS), {}
    if file.exists():
        from dslc.cli._settings import read_settings

        stored = read_settings(file)
    if given.get("gpu") is False:
        given["force_gpu"] = False
    given["libraries"] = (*given.get("libraries", ()), *stored.get("libraries", ()))
    return Config(**(stored | given))


def find_script(name: str, config: Config) -> tuple[Path, Config]:
    """A name that is not in the working folder may be a bundled example, whose data lies beside it."""
    if name.startswith("-"):
        raise click.NoSuchOption(name)
    path, example = Path(name), resources.EXAMPLES / name
    if os.path.exists(path):
        return path, config
    if path.name == name and os.path.isfile(example):
        click.echo(f"dslc: {name} is not in this folder, so this is the bundled example {example}", err=True)
        return example, config._replace(data_folder=resources.EXAMPLES)
    hint = did_you_mean(
        name, [file.name for folder in (Path(), resources.EXAMPLES) for file in folder.glob("*.d[am]*")]
    )
    raise click.UsageError(f"there is no file {name}" + (f"; {hint}" if hint else ""))


def script_arguments(words: Sequence[str]) -> dict[str, Scalar]:
    arguments: dict[str, Scalar] = {}
    position: int | None = None
    for word in words:
        name, equals, value = word.partition("=")
        if word in ("-args", "-nvargs"):
            position = 0 if word == "-args" else None
        elif word.startswith("--" if position is not None else "-"):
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


def warn_of_unread(arguments: Iterable[str], read: set[str]) -> None:
    """A misspelt name would otherwise leave its ifdef at the default, in silence."""
    for name in arguments:
        if name not in read:
            hint = None if name.isdigit() else did_you_mean(name, read)
            click.echo(f"dslc: warning: the script never reads ${name}" + (f"; {hint}" if hint else ""), err=True)


def _close_flags(name: str, flags: Sequence[str]) -> list[str]:
    import difflib

    return difflib.get_close_matches(name, flags)


def _typed(word: str) -> Scalar:
    number = scalars.parse_number(word)
    return {"TRUE": True, "FALSE": False}.get(word, word) if number is None else number
