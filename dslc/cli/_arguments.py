"""The words of a command line that become a script's `$name` and `$1`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import click

from dslc.base.errors import did_you_mean
from dslc.frontend.languages import DML, Language
from dslc.values.arguments import CommandLine
from dslc.values.scalars import Scalar

# Lets -nvargs, -args and negative numbers through to `script_arguments`.
PASS_THROUGH = {"ignore_unknown_options": True}
WORDS = click.Argument(["words"], nargs=-1, type=click.UNPROCESSED, metavar="[NAME=VALUE]... [-args VALUE...]")


def script_arguments(words: Sequence[str], language: Language = DML) -> dict[str, Scalar]:
    """A typed language gets the text of each value, which its compiler reads as a literal."""
    arguments: dict[str, str] = {}
    position: int | None = None
    for word in words:
        name, equals, value = word.partition("=")
        if word == "-args" and language.is_typed:
            raise click.UsageError(f"{language.title} takes arguments only as name=value")
        if word in ("-args", "-nvargs"):
            position = 0 if word == "-args" else None
        elif word.startswith("--" if position is not None else "-"):
            raise unknown_flag(word)
        elif position is not None:
            position += 1
            arguments[str(position)] = word
        elif not (equals and name.isidentifier()):
            hint = "" if language.is_typed else "; values without names follow -args"
            raise click.UsageError(f'"{word}" is not of the form name=value{hint}')
        elif language.is_typed and name in arguments:
            raise click.UsageError(f"the argument {name} is given twice")
        else:
            arguments[name] = value
    return dict(arguments) if language.is_typed else CommandLine(arguments)


def split_pairs(lists: Sequence[str]) -> list[str]:
    """Of DAPHNE's --args. A comma inside a quoted string does not split."""
    return [pair for each in lists for pair in re.findall(r'(?:"(?:[^"\\]|\\.)*"|[^,])+', each)]


def warn_of_unread(arguments: Iterable[str], read: set[str]) -> None:
    """A misspelt name would otherwise leave its ifdef at the default, in silence."""
    for name in arguments:
        if name not in read:
            hint = None if name.isdigit() else did_you_mean(name, read)
            click.echo(f"dslc: warning: the script never reads ${name}" + (f"; {hint}" if hint else ""), err=True)


def unknown_flag(word: str) -> click.UsageError:
    """For one that `PASS_THROUGH` has kept click from refusing."""
    import difflib

    name, context = word.partition("=")[0], click.get_current_context()
    flags = [flag for each in context.command.params for flag in each.opts]
    return click.NoSuchOption(name, possibilities=difflib.get_close_matches(name, flags))
