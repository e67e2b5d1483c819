"""dslc repl, and the prompt that dslc run opens after a script."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.cli.options import PASS_THROUGH, configuration, options_without_script, script_arguments
from dslc.frontend.languages import LANGUAGES, Language, language_for
from dslc.values.scalars import Scalar

if TYPE_CHECKING:
    from dslc.cli._repl.shell import Shell
    from dslc.core.units import Unit
    from dslc.runtime.session import Session


@click.command(context_settings=PASS_THROUGH)
@options_without_script
@click.option("--dialect", type=click.Choice(list(LANGUAGES)), help="The language. The default is DML.")
@click.option("--seed", type=int, help="Fix the random numbers that are left unseeded.")
@click.option("--threads", type=click.IntRange(1), help="CPU threads to use. The default is one per core.")
def repl(words: tuple[str, ...], dialect: str | None, **settings: Any) -> int:
    """Open a prompt whose variables last. It also reads from a pipe. NAME=VALUE sets $NAME."""
    config, language, arguments = configuration(settings), language_for(dialect), script_arguments(words)
    if language.is_typed and arguments:
        from dslc.cli._daphne import as_written

        arguments = as_written(words)
    open_shell = cache(lambda: _shell(_session(config), language, arguments))
    if config.gpu or config.force_gpu:
        open_shell()  # so that a missing GPU is reported before the prompt
    return _converse(language, open_shell, f"dslc, for {language.title}. :help lists the commands, and Ctrl-D leaves.")


def _session(config: Config) -> Session:
    from dslc.runtime.session import Session

    return Session(config)


def _shell(session: Session, language: Language, arguments: Mapping[str, Scalar]) -> Shell:
    from dslc.cli._repl.shell import Shell
    from dslc.interactive.workspace import Workspace

    return Shell(Workspace(session, language, arguments))


def _converse(language: Language, open_shell: Callable[[], Shell], greeting: str) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        from dslc.cli._repl.pipe import read_pipe

        try:
            return read_pipe(open_shell(), sys.stdin)
        except UnicodeDecodeError as error:
            raise ScriptError(f"the input is not {error.encoding.upper()} text") from None
        finally:
            open_shell().workspace.session.close()
    from dslc.cli._repl.terminal import Terminal

    click.secho(greeting, dim=True)
    Terminal(language, open_shell).read()
    return 0


def run_then_prompt(
    session: Session,
    unit: Unit,
    arguments: Mapping[str, Scalar],
    always: bool,
    debug: bool,
    dialect: str | None,
    bars: AbstractContextManager[object],
) -> int:
    """Run a script. Open the prompt if it fails, in the failing call if `debug`; with `always`, if it ends well too."""
    from dslc.interactive.frames import FailedCall, WatchedProgram

    language, failed = language_for(dialect, Path(unit.source.name)), list[FailedCall]()
    shell, status = _shell(session, language, arguments), 0
    try:
        with shell.workspace.compiled_by(partial(WatchedProgram, failed, debug)), bars:
            shell.workspace.run(unit.source, unit.folder)
    except ScriptError as error:
        shell.report(error)
        status = 1
    if session.config.stats:
        session.note(session.engine.statistics.report())
    if failed:
        shell.open_calls(failed if debug else failed[-1:])
    if not (failed or always):
        session.close()
        return status
    moving = " :up and :down go to other calls," if debug and len(failed) > 1 else ""
    return _converse(language, lambda: shell, f":vars lists the variables,{moving} and Ctrl-D leaves.") or status
