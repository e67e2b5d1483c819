"""DAPHNE's command line: its flags, and its way with arguments."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import click

from dslc.frontend.languages import LANGUAGES

dialect_option = click.option(
    "--dialect",
    type=click.Choice(list(LANGUAGES)),
    help="The language. The default is daphne for .daph and .daphne, else dml.",
)
_ALWAYS_ON = ("--vec", "--select-matrix-repr", "--select-matrix-representations")
_OPTIONS = [
    dialect_option,
    click.option("--args", "pairs", multiple=True, metavar="NAME=VALUE,...", help="Arguments, in DAPHNE's form."),
    # Fusion and the choice of sparse storage are always on.
    click.option(*_ALWAYS_ON, is_flag=True, expose_value=False, help="Accepted, for DAPHNE."),
]


def daphne_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def split_pairs(lists: Sequence[str]) -> list[str]:
    """A comma inside a quoted string does not split."""
    return [pair for each in lists for pair in re.findall(r'(?:"(?:[^"\\]|\\.)*"|[^,])+', each)]


def as_written(words: Sequence[str]) -> dict[str, Any]:
    """The text of each value, which the compiler reads as a literal."""
    arguments: dict[str, str] = {}
    for name, equals, value in (word.partition("=") for word in words if word != "-nvargs"):
        if not equals:
            raise click.UsageError("DaphneDSL takes arguments only as name=value")
        if name in arguments:
            raise click.UsageError(f"the argument {name} is given twice")
        arguments[name] = value
    return arguments
