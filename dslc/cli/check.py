"""dslc check."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from dslc.base.config import Config
from dslc.base.diagnostics import render
from dslc.base.errors import ScriptError, plural
from dslc.cli._options import configuration, options
from dslc.cli._script import require_dml
from dslc.dry_run.session import DrySession
from dslc.dry_run.walker import Walker
from dslc.frontend.loading import Checked, ScriptLoader


@click.command(params=options("dialect"))
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(exists=True, dir_okay=False))
@click.option("--portable", is_flag=True, help="Also report what SystemDS would refuse.")
def check(files: tuple[str, ...], dialect: str | None, portable: bool, **settings: Any) -> int:
    """Report syntax, name and arity errors in all functions, and warn of sizes that do not fit. Nothing runs."""
    config = configuration(settings)
    loader = ScriptLoader(config)
    reported: dict[str, set[str]] = {"error": set(), "warning": set()}
    for file in files:
        if portable:
            require_dml("--portable", file, dialect=dialect)
        for severity, finding in _findings(loader.check(Path(file), dialect), config, portable):
            text = render(finding, severity)
            headline = text.partition("\n")[0]
            if headline not in reported[severity]:
                reported[severity].add(headline)
                click.echo(text, err=True)
    counts = ", ".join(plural(len(found), severity) for severity, found in reported.items())
    click.echo(f"checked {plural(len(files), 'file')}: {counts}", err=True)
    return 1 if reported["error"] else 0


def _findings(checked: Checked, config: Config, portable: bool) -> Iterator[tuple[str, ScriptError]]:
    yield from (("error", error) for error in checked.errors)
    if not checked.errors:
        yield from (("warning", fault) for fault in size_faults(checked, config))
        if portable:
            from dslc.frontend.dml.portability import unportable

            yield from unportable(checked.routines[0].unit, checked.checker, config)


def size_faults(checked: Checked, config: Config) -> list[ScriptError]:
    """What a run would warn of, or fail at if it came to it, in a script that has no errors."""
    walker = Walker(DrySession(config), checked.checker, {})
    for routine in checked.routines:
        walker.walk(routine)
    return [*checked.checker.warnings, *walker.faults]
