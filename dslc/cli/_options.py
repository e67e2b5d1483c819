"""The options that stand for settings, each defined once for all the commands that take it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import click

from dslc.base.config import PRECISIONS, Config
from dslc.frontend.languages import LANGUAGES

_DEFAULT_SETTINGS = Path("dslc.toml")


class _ByteSize(click.ParamType):
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        size = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(value).lower())
        count = size and int(float(size[1]) * (1024 if size[3] else 1000) ** " kmgt".index(size[2] or " "))
        if not count:
            self.fail(f'"{value}" is not a size such as 2GB or 512MiB', param, ctx)
        return count


def _option(*declarations: str, **details: Any) -> tuple[str, click.Option]:
    option = click.Option(declarations, **details)
    return str(option.name), option


def _switch(*declarations: str, help: str) -> tuple[str, click.Option]:
    """Left out, it is None, so that the settings file decides."""
    return _option(*declarations, is_flag=True, default=None, help=help)


_OPTIONS = dict(
    [
        _option(
            "--library",
            "libraries",
            multiple=True,
            type=click.Path(exists=True, file_okay=False, path_type=Path),
            help="A further folder for source() and for builtins written in DML.",
        ),
        _option(
            "--config",
            "settings_file",
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            help="Settings in TOML, or DAPHNE's UserConfig.json, in place of dslc.toml. Flags win over them.",
        ),
        _option(
            "--dialect",
            type=click.Choice(list(LANGUAGES)),
            help="The language. The default is daphne for .daph and .daphne, else dml.",
        ),
        _switch("--gpu/--no-gpu", "--cuda", help="Run large operations on the GPU, if there is one."),
        _switch("--force-gpu", help="Run all that can run on the GPU there, or fail."),
        _option("--gpu-threshold", type=click.IntRange(0), metavar="CELLS", help="The size from which --gpu applies."),
        _option("--gpu-memory", type=_ByteSize(), help="The most GPU memory to use, such as 2GB."),
        _switch("--tf32", help="Let float32 products on the GPU round to TF32."),
        _option("--cluster", metavar="ADDRESS", help='A Dask scheduler for parfor and large matrices, or "local".'),
        _switch("--insecure", help="Allow a --cluster off loopback without TLS."),
        _option("--memory", type=_ByteSize(), help="The memory to use, such as 8GB. Larger matrices are partitioned."),
        _option(
            "--precision",
            type=click.Choice(PRECISIONS),
            help="The type of matrix cells. In bfloat16 they are float32, and a GPU rounds what it multiplies.",
        ),
        _option("--seed", type=int, help="Fix the random numbers that are left unseeded."),
        _option(
            "--threads",
            "--num-threads",
            type=click.IntRange(1),
            help="CPU threads to use; by default one per core.",
        ),
        _switch("--eager", help="Run every operation at once, on the CPU, with its reference kernel."),
        _switch("--explain", help="Print each plan, with every operation's device and the reason."),
        _switch("--stats", help="At the end, print the heaviest instructions and the transfers."),
    ]
)
PLACEMENT = ("gpu", "force_gpu", "gpu_threshold", "gpu_memory", "tf32", "cluster", "insecure", "memory", "precision")


def options(*names: str) -> list[click.Parameter]:
    """Those of these settings, after the two that every command takes that loads a script."""
    return [_OPTIONS[name] for name in ("libraries", "settings_file", *names)]


def configuration(flags: dict[str, Any]) -> Config:
    """The flags that were given, over the settings file, over the defaults."""
    given = {name: value for name, value in flags.items() if value is not None}
    file, stored = given.pop("settings_file", _DEFAULT_SETTINGS), {}
    if file.exists():
        from dslc.cli._settings import read_settings

        stored = read_settings(file, _OPTIONS)
    if given.get("gpu") is False:
        given["force_gpu"] = False
    given["libraries"] = (*given.get("libraries", ()), *stored.get("libraries", ()))
    config = Config(**(stored | given))
    return config.with_precision(config.precision)
