"""dslc check."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from dslc.base.config import Config
from dslc.base.diagnostics import render
from dslc.base.errors import ScriptError, plural
from dslc.cli.options import config_option, configuration, library_option
from dslc.core.checker import Checker
from dslc.core.dry_session import DrySession
from dslc.core.walker import Walker
from dslc.frontend.dml.loader import DmlLoader, read_source
from dslc.frontend.dml.parser import syntax_errors


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(exists=True, dir_okay=False))
@library_option
@config_option
def check(files: tuple[str, ...], **settings: Any) -> int:
    """Report syntax, name and arity errors in all functions, and warn of sizes that do not fit. Nothing runs."""
    config = configuration(settings)
    loader = DmlLoader(config.libraries)
    reported: dict[str, set[str]] = {"error": set(), "warning": set()}
    for file in files:
        for severity, finding in _findings(Path(file), loader, config):
            text = render(finding, severity)
            headline = text.partition("\n")[0]
            if headline not in reported[severity]:
                reported[severity].add(headline)
                click.echo(text, err=True)
    counts = ", ".join(plural(len(found), severity) for severity, found in reported.items())
    click.echo(f"checked {plural(len(files), 'file')}: {counts}", err=True)
    return 1 if reported["error"] else 0


def _findings(path: Path, loader: DmlLoader, config: Config) -> Iterator[tuple[str, ScriptError]]:
    try:
        unit = loader.load(path)
    except ScriptError as first:
        errors = syntax_errors(read_source(path)) if first.place else []
        yield from (("error", error) for error in errors or [first])
        return
    checker, routines = Checker(loader, None), [unit.main, *unit.routines.values()]
    errors = [error for routine in routines for error in checker.check(routine)]
    yield from (("error", error) for error in sorted(errors, key=_position))
    if not errors:
        walker = Walker(DrySession(config), checker, {})
        for routine in routines:
            walker.walk(routine)
        yield from (("warning", fault) for fault in walker.faults)


def _position(error: ScriptError) -> tuple[str, int]:
    return (error.place.source.name, error.place.span.start) if error.place else ("", 0)
