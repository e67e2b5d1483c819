"""dslc test."""

from __future__ import annotations

import copy
import io
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from dslc import ir
from dslc.base.config import Config
from dslc.base.diagnostics import render
from dslc.base.errors import ScriptError
from dslc.base.source import Place
from dslc.cli._options import configuration, options
from dslc.cli._probes import TRAP_OPTION, session_maker
from dslc.cli._script import require_dml, with_declared_precision
from dslc.compile.program import Program
from dslc.frontend.assembly import standard_program
from dslc.frontend.loading import ScriptLoader
from dslc.ir.units import Routine
from dslc.runtime.session import Session

_FILE_PATTERNS = ("test_*.dml", "*_test.dml")
_DEFAULT_SEED = 0


@click.command(params=[*options("eager", "gpu", "force_gpu", "precision"), TRAP_OPTION])
@click.argument("paths", nargs=-1, metavar="[FILE | FOLDER]...", type=click.Path(exists=True, path_type=Path))
@click.option("-k", "keyword", default="", metavar="TEXT", help="Run only the tests whose FILE::NAME contains this.")
@click.option("-x", "--fail-fast", is_flag=True, help="Stop at the first failure.")
@click.option("-s", "--show-output", is_flag=True, help="Show what passing tests print too.")
@click.option("--seed", type=int, help=f"Each test starts from this seed. The default is {_DEFAULT_SEED}.")
def test(paths: tuple[Path, ...], keyword: str, fail_fast: bool, show_output: bool, **settings: Any) -> int:
    """Run the functions named test_* in DML files. Folders are searched for test_*.dml and *_test.dml."""
    make_session = session_maker(settings)
    config = configuration(settings)
    if config.seed is None:
        config = config._replace(seed=_DEFAULT_SEED)
    counts: Counter[str] = Counter()
    for name, printed, error in _outcomes(_test_files(paths or [Path()]), keyword, config, settings, make_session):
        counts["failed" if error else "passed"] += 1
        click.echo(f"{click.style('FAIL', fg='red') if error else click.style('ok  ', fg='green')}  {name}")
        if printed and (error or show_output):
            click.echo(textwrap.indent(printed.removesuffix("\n"), "      "))
        if error:
            click.echo(textwrap.indent(render(error), "      "))
            if fail_fast:
                break
    if not counts:
        hint = "a test is a function named test_..., in a file that you name or one named test_*.dml or *_test.dml"
        raise ScriptError(f'no test matches "{keyword}"' if keyword else "no tests found", hint)
    click.echo(", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed") if counts[outcome]))
    return 1 if counts["failed"] else 0


def _test_files(paths: Sequence[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        if path.is_dir():
            matches = sorted(file for pattern in _FILE_PATTERNS for file in path.rglob(pattern))
            found = [file for file in matches if not any(part[0] == "." for part in file.relative_to(path).parts)]
        else:
            require_dml("dslc test", path, "dslc run runs such a script, and fails if it calls stop")
            found = [path]
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def _outcomes(
    files: Sequence[Path],
    keyword: str,
    config: Config,
    flags: dict[str, Any],
    make_session: Callable[[Config], Session],
) -> Iterator[tuple[str, str, ScriptError | None]]:
    """Each test's name, what it printed, and how it failed. A file that does not load counts as one failure."""
    loader = ScriptLoader(config)
    for file in files:
        try:
            unit = loader.load(file)
        except ScriptError as error:
            yield str(file), "", error
            continue
        for name, routine in unit.routines.items():
            if name.startswith("test_") and keyword in f"{file}::{name}":
                session = make_session(
                    with_declared_precision(config, flags, unit.source)._replace(data_folder=file.parent)
                )
                session.output = output = io.StringIO()
                with closing(session), session.limiting_blas():
                    failure = _failure(routine, standard_program(session, loader, {}))
                yield f"{file}::{name}", output.getvalue(), failure


def _failure(routine: Routine, program: Program) -> ScriptError | None:
    """Runs the test's file with a call of the test in place of its top level."""
    function = routine.function
    for parameter in function.parameters:
        if not parameter.default:
            place = Place(routine.unit.source, parameter.span)
            return ScriptError(f"a test gets no arguments, but {parameter.name} needs one", "give it a default", place)
    script = copy.copy(routine.unit)
    call = ir.Assign((), ir.Call(function.name, (), (), function.span))
    script.main = Routine(ir.Function(script.main.function.name, (), (), [call], function.span), script)
    try:
        program.run(script)
    except ScriptError as error:
        del error.stack[-1:]  # the call that was made up here
        return error
    return None
