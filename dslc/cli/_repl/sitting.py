"""Opens the prompt, alone or after a script. Importing this loads no compiler, so that the prompt can come first."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing
from functools import cache, partial
from typing import TYPE_CHECKING

import click

from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.frontend.languages import Language
from dslc.values.scalars import Scalar

if TYPE_CHECKING:
    from dslc.cli._repl.shell import Shell
    from dslc.cli._script import Script
    from dslc.runtime.session import Session


def prompt(config: Config, language: Language, arguments: Mapping[str, Scalar]) -> int:
    @cache
    def open_shell() -> Shell:
        from dslc.runtime.session import Session

        return _shell(Session(config), language, arguments)

    if config.gpu or config.force_gpu or config.cluster:
        open_shell()  # so that a missing GPU or a wrong address is reported before the prompt
    return _converse(language, open_shell, f"dslc, for {language.title}. :help lists the commands, and Ctrl-D leaves.")


def run_then_prompt(
    session: Session, script: Script, bars: AbstractContextManager[object], always: bool, debug: bool
) -> int:
    """Run a script. Open the prompt if it fails, in the failing call if `debug`; with `always`, if it ends well too."""
    from dslc.interactive.frames import FailedCall, WatchedProgram

    shell, failed, status = _shell(session, script.language, script.arguments), list[FailedCall](), 0
    try:
        with shell.workspace.compiled_by(partial(WatchedProgram, failed, debug)), bars:
            shell.workspace.run(script.unit.source, script.unit.folder)
    except ScriptError as error:
        shell.report(error)
        status = 1
    except BaseException:
        session.close()
        raise
    if session.config.stats:
        session.note(session.engine.statistics.report())
    if failed:
        shell.open_calls(failed if debug else failed[-1:])
    elif not always:
        session.close()
        return status
    moving = " :up and :down go to other calls," if debug and len(failed) > 1 else ""
    return _converse(script.language, lambda: shell, f":vars lists the variables,{moving} and Ctrl-D leaves.") or status


def _shell(session: Session, language: Language, arguments: Mapping[str, Scalar]) -> Shell:
    from dslc.cli._repl.shell import Shell
    from dslc.interactive.workspace import Workspace

    return Shell(Workspace(session, language, arguments))


def _converse(language: Language, open_shell: Callable[[], Shell], greeting: str) -> int:
    if sys.stdin.isatty() and sys.stdout.isatty():
        from dslc.cli._repl.terminal import Terminal

        click.secho(greeting, dim=True)
        Terminal(language, open_shell).read()
        return 0
    from dslc.cli._repl.pipe import read_pipe

    with closing(open_shell()) as shell:
        return read_pipe(shell, sys.stdin)
