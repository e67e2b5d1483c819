"""Opens the prompt, alone or after a script. Importing this loads no compiler, so that the prompt can come first."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import TYPE_CHECKING

import click

from dslc.base.config import Config
from dslc.base.errors import ScriptError
from dslc.base.interrupts import CtrlC, raising_on_ctrl_c
from dslc.frontend.languages import Language
from dslc.values.scalars import Scalar

if TYPE_CHECKING:
    from dslc.cli._repl.shell import Shell
    from dslc.cli._script import Script
    from dslc.compile.pauses import OpenCall
    from dslc.interactive.workspace import Workspace
    from dslc.runtime.session import Session

_MOVING = " :up and :down go to other calls,"


def prompt(config: Config, language: Language, arguments: Mapping[str, Scalar]) -> int:
    @cache
    def open_shell() -> Shell:
        from dslc.runtime.session import Session

        return _shell(Session(config), language, arguments)

    if config.gpu or config.force_gpu or config.cluster:
        open_shell()  # so that a missing GPU or a wrong address is reported before the prompt
    try:
        return _converse(
            language, open_shell, f"dslc, for {language.title}. :help lists the commands, and Ctrl-D leaves."
        )
    finally:
        if open_shell.cache_info().currsize:
            open_shell().workspace.session.close()


def run_then_prompt(
    session: Session, script: Script, bars: AbstractContextManager[object], always: bool, debug: bool
) -> int:
    """Run a script, which Ctrl-C pauses for a prompt.

    Open the prompt if it fails, in the failing call if `debug`; with `always`, if it ends well too.
    """
    from dslc.interactive.frames import Watch, WatchedProgram

    shell, status = _shell(session, script.language, script.arguments), 0
    workspace = shell.workspace
    watch = Watch(debug, [], CtrlC(), partial(_prompt_in_pause, workspace))
    try:
        try:
            with watch.ctrl_c.counted(), workspace.compiled_by(partial(WatchedProgram, watch)), bars:
                workspace.run(script.unit.source, script.unit.folder)
        except ScriptError as error:
            shell.report(error)
            status = 1
        if session.config.stats:
            session.note(session.engine.statistics.report())
        if watch.failed:
            shell.open_calls(watch.failed if debug else watch.failed[-1:])
        elif not always:
            return status
        moving = _MOVING if debug and len(watch.failed) > 1 else ""
        greeting = f":vars lists the variables,{moving} and Ctrl-D leaves."
        return _converse(script.language, lambda: shell, greeting) or status
    finally:
        workspace.session.close()


def _prompt_in_pause(paused: Workspace, calls: list[OpenCall]) -> None:
    """Returns if the script is to go on."""
    if not _wants_to_go_on(paused, calls):
        raise KeyboardInterrupt
    gc.collect()  # the prompt's objects refer to each other, and hold cells that the script is about to free


def _wants_to_go_on(paused: Workspace, calls: list[OpenCall]) -> bool:
    from dslc.cli._repl.shell import Shell
    from dslc.interactive.copies import copied, session_beside
    from dslc.interactive.frames import kept_calls
    from dslc.runtime.progress import hiding_progress

    with hiding_progress(paused.session), session_beside(paused.session) as session:
        shell = Shell(paused.beside(session), in_pause=True)
        shell.open_calls(kept_calls(session, copied(calls, paused.session, session)))
        greeting = f":continue goes on,{_MOVING if len(calls) > 1 else ''} and Ctrl-D ends the run."
        _converse(paused.language, lambda: shell, greeting)
    return shell.continues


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

    with raising_on_ctrl_c():
        return read_pipe(open_shell(), sys.stdin)
