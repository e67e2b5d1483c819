"""dslc run."""

from __future__ import annotations

from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import click

from dslc.base.source import Source
from dslc.cli.options import PASS_THROUGH, configuration, find_script, script_arguments, script_options, warn_of_unread
from dslc.core.program import Program
from dslc.frontend.dml.loader import DmlLoader
from dslc.runtime.session import Session


@click.command(context_settings=PASS_THROUGH)
@script_options
@click.option("--seed", type=int, help="Fix the random numbers that the script leaves unseeded.")
@click.option("--threads", type=click.IntRange(1), help="CPU threads to use. The default is one per core.")
@click.option(
    "--eager", is_flag=True, default=None, help="Run every operation at once, on the CPU, with its reference kernel."
)
@click.option(
    "--explain", is_flag=True, default=None, help="Print each plan, with every operation's device and the reason."
)
@click.option(
    "--stats", is_flag=True, default=None, help="At the end, print the heaviest instructions and the transfers."
)
@click.option("--progress/--no-progress", default=True, help="On a terminal, show a bar for each long loop.")
@click.pass_obj
def run(text: str | None, script: str, words: tuple[str, ...], progress: bool, **settings: Any) -> None:
    """Run a script. NAME=VALUE sets $NAME, and the values after -args set $1, $2 and so on."""
    config, arguments = configuration(settings), script_arguments(words)
    loader = DmlLoader(config.libraries)
    if text is None:
        path, config = find_script(script, config)
        unit = loader.load(path)
    else:
        unit = loader.load_text(Source("<script>", text))
    warn_of_unread(arguments, loader.argument_names(unit))
    if config.eager and (config.gpu or config.force_gpu):
        click.echo("dslc: --eager runs everything on the CPU, so the GPU is not used", err=True)
    session = Session(config)
    with closing(session), _blas_limit(config.threads), _bars(session, progress):
        Program(session, loader, arguments).run(unit)
    if config.stats:
        session.note(session.engine.statistics.report())


def _bars(session: Session, wanted: bool) -> AbstractContextManager[object]:
    if not (wanted and session.output.isatty()):
        return nullcontext()
    from dslc.runtime.progress import showing_progress

    return showing_progress(session)


def _blas_limit(threads: int | None) -> AbstractContextManager[object]:
    """For the ops that run at once, such as solvers."""
    if threads is None:
        return nullcontext()
    import scipy.linalg  # noqa: F401  (it brings its own BLAS, which must be loaded to be limited)

    from dslc.backends.cpu.threads import blas_threads

    return blas_threads(threads)
