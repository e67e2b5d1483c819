"""Runs what is entered, be it code or a command, and shows the outcome."""

from __future__ import annotations

import os
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from dslc.base.diagnostics import render
from dslc.base.errors import ScriptError, did_you_mean, plural
from dslc.base.source import Source
from dslc.cli._repl.syntax import COMMANDS, operand_of, split_command
from dslc.frontend.languages import language_for
from dslc.interactive import display
from dslc.interactive.frames import CallStack, KeptCall
from dslc.interactive.help import Help, entry_summary, function_help, module_help
from dslc.interactive.interrupted import InterruptedEntries
from dslc.interactive.workspace import Shown, Workspace
from dslc.runtime.progress import showing_progress
from dslc.values.kinds import Value

_INPUT = "<input>"
_LAST_SHOWN = "ans"
_CALLS_LISTED = 15  # on either side of the current one
_REQUIRED = {"CODE": "code", "FILE": "a file"}
_WORDS_FOR_COMMANDS = {"help": ":help", **dict.fromkeys(("exit", "quit", "q"), ":quit")}


class Shell:
    def __init__(self, workspace: Workspace, in_pause: bool = False) -> None:
        """`in_pause` says that a script waits for it to end."""
        self.workspace = workspace
        self.interrupted = InterruptedEntries(workspace)
        self.has_ended = self.continues = False
        self._in_pause = in_pause
        self._stack: CallStack | None = None
        self._last_shown: Value = None
        self._out, self._err = (
            Console(stderr=each, highlight=False, markup=False, emoji=False) for each in (False, True)
        )

    def is_unfinished(self, text: str) -> bool:
        command, code = split_command(text)
        if operand_of(command) != "CODE":
            return False
        language, tokens = self.workspace.language, list(self.workspace.language.tokens(code))
        if tokens and not language.code_tokens(code) and not tokens[-1][0].startswith("/*"):
            return tokens[-1].end() == len(code)  # it may be about the function that follows
        return bool(language.open_brackets(code)) or self.workspace.loader.is_unfinished(code)

    def enter(self, text: str) -> bool:
        """Tells whether all went well. An interrupt is left to the caller."""
        try:
            self._dispatch(text)
        except ScriptError as error:
            self.report(error)
            return False
        except BrokenPipeError:
            raise
        except Exception:  # a fault in dslc itself should not cost the user their variables
            traceback.print_exc()
            self.report(ScriptError("this is a fault in dslc", "please report it, with the lines above"))
            return False
        finally:
            sys.stdout.flush()
        return True

    def report(self, error: ScriptError) -> None:
        sys.stdout.flush()
        text = Text(render(error))
        for pattern, style in ((r"\A.*?error:", "bold red"), (r"(?m)^ +\| .*", "red"), (r"(?m)^  hint:", "bold cyan")):
            text.highlight_regex(pattern, style)
        self._err.print(text, soft_wrap=True)

    def _dispatch(self, text: str) -> None:
        word = text.strip().removesuffix(";").removesuffix("()")
        if word not in self.workspace.variables and word not in self.workspace.scope.routines:
            text = _WORDS_FOR_COMMANDS.get(word, text)
        command, rest = split_command(text)
        if command is None:
            self._show(self._run(text))
        elif command == "?":
            self._describe(rest.strip())
        elif (name := command[1:]) not in COMMANDS:
            hint = did_you_mean(command, [f":{each}" for each in COMMANDS]) or ":help lists the commands"
            raise ScriptError(f"unknown command {command}", hint)
        else:
            self._obey(name, rest.strip())

    def _obey(self, command: str, rest: str) -> None:
        """The method `_name` carries out the command `:name`."""
        operand, method = COMMANDS[command][0], getattr(self, f"_{command}")
        if rest and not operand:
            raise ScriptError(f"nothing may follow :{command}")
        if not rest and operand in _REQUIRED:
            raise ScriptError(f":{command} needs {_REQUIRED[operand]}", f"write :{command} {operand}")
        if operand:
            method(rest)
        else:
            method()

    def _run(self, code: str) -> list[Shown]:
        with self._running():
            return self.workspace.run(Source(_INPUT, code))

    @contextmanager
    def _running(self) -> Iterator[None]:
        with showing_progress(self.workspace.session):
            yield
        if self._in_pause and self._stack:
            own = self._stack.calls[self._stack.depth].variables
            if changed := [name for name in self.workspace.assigned if name in own]:
                self._say(f"only the prompt sees this: the script goes on with its own {', '.join(changed)}", "dim")

    def _say(self, text: str | Text, style: str | None = None) -> None:
        self._out.print(text, style=style, soft_wrap=True)

    def _show(self, shown: list[Shown]) -> None:
        workspace = self.workspace
        for picture in display.pictures(workspace, shown, self._out.width):
            self._out.print(picture, soft_wrap=isinstance(picture, Text))
        if shown and workspace.variables.get(_LAST_SHOWN, self._last_shown) is self._last_shown:
            self._last_shown = shown[0].held.value
            workspace.assign({_LAST_SHOWN: shown[0].held})

    def _describe(self, name: str) -> None:
        workspace, prefix = self.workspace, name.removesuffix(self.workspace.language.separator)
        workspace.reload_edited_files()
        if not name:
            self._help()
        elif file := workspace.loader.module_files(workspace.scope).get(prefix):
            module = workspace.scope.imports.get(prefix) or workspace.loader.load(file)
            self._print_help(module_help(module, language_for(None, file)))
        elif name in workspace.variables:
            self._say(f"{name} is a variable: {display.summary(workspace.variable(name), workspace.language)}")
        elif entry := entry_summary(workspace, name):
            self._say(f"{name} is an entry: {entry}")
        else:
            self._print_help(function_help(name, workspace.function(name), workspace.language))

    def _print_help(self, found: Help) -> None:
        self._say(found.heading, "bold")
        if found.text:
            self._say(found.text)
        if found.origin:
            self._say(f"({found.origin})", "dim")

    def _rows(self, rows: Iterable[tuple[str, ...]], cuts_lines: bool = False) -> None:
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold", no_wrap=True)
        for row in rows:
            table.add_row(*(Text(cell, no_wrap=cuts_lines, overflow="ellipsis") for cell in row))
        for line in self._out.render_lines(table, pad=False):
            text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            text.rstrip()
            self._say(text)

    def _help(self) -> None:
        rows = [("EXPRESSION", "Show its value"), ("?NAME", "Show the help of a function or a module")]
        self._rows([*rows, *((f":{name} {operand}", text) for name, (operand, text) in COMMANDS.items())])
        self._say("Tab completes. Alt-Enter adds a line. Ctrl-R searches the history. Ctrl-C stops an entry.", "dim")

    def _vars(self) -> None:
        workspace, rows = self.workspace, []
        for name in sorted(workspace.variables):
            held, language = workspace.variable(name), workspace.language
            kind, summary = display.scalar_kind(held, language), display.summary(held, language)[:200]
            rows.append((name, f"{kind} {summary}" if kind else summary))
        for name, routine in sorted(workspace.scope.routines.items()):
            rows.append((name, f"function({', '.join(each.name for each in routine.function.parameters)})"))
        rows += [(prefix, f"module {unit.source.name}") for prefix, unit in sorted(workspace.scope.imports.items())]
        self._rows(rows or [("", "nothing is defined")], cuts_lines=True)

    def _time(self, code: str) -> None:
        start = time.perf_counter()
        shown = self._run(code)
        seconds = time.perf_counter() - start
        self._show(shown)
        self._say(f"took {seconds:.2f} s" if seconds >= 1 else f"took {seconds * 1000:.1f} ms", "dim")

    def _explain(self, code: str) -> None:
        from dslc.cli._repl.explaining import explain_entry

        explain_entry(self.workspace, Source(_INPUT, code))

    def _gpu(self, switch: str) -> None:
        if switch not in ("", "on", "off"):
            raise ScriptError(f':gpu takes on or off, not "{switch}"')
        workspace = self.workspace
        if switch and workspace.session.has_gpu != (switch == "on"):
            if self._in_pause:
                raise ScriptError("the device cannot change while a script waits", ":continue goes on with it")
            if self._stack:
                raise ScriptError("the device cannot change while failed calls are open", ":reset closes them")
            if workspace.session.config.eager:
                raise ScriptError("--eager runs everything on the CPU")
            self.interrupted.forget()
            workspace.configure(workspace.session.config._replace(gpu=switch == "on", force_gpu=False))
        config = workspace.session.config
        if not workspace.session.has_gpu:
            self._say("the GPU is off")
        elif config.force_gpu:
            self._say("the GPU is on, for all operations that it can run")
        else:
            self._say(f"the GPU is on, for operations from {config.gpu_threshold:,} cells")

    def _load(self, file: str) -> None:
        with self._running():
            self.workspace.run_file(_path(file))

    def _save(self, file: str) -> None:
        from dslc.interactive.snapshots import save

        save(self.workspace, str(_path(file)))
        self._say(f"saved {plural(len(self.workspace.variables), 'variable')} in {_path(file)}")

    def _restore(self, file: str) -> None:
        from dslc.interactive.snapshots import restore

        self._say(f"restored {plural(len(restore(self.workspace, str(_path(file)))), 'variable')}")

    def _reset(self) -> None:
        self.workspace.reset()
        self.interrupted.forget()
        self._stack = self._last_shown = None

    def _quit(self) -> None:
        self.has_ended = True

    def _continue(self) -> None:
        if not self._in_pause:
            hint = "Ctrl-C stops a script under dslc run -i or --debug, and :keep keeps what a stopped entry had done"
            raise ScriptError("no script waits to go on", hint)
        self.has_ended = self.continues = True

    def _keep(self) -> None:
        self._say(f"kept {', '.join(self.interrupted.keep())}")

    def open_calls(self, calls: list[KeptCall]) -> None:
        self._stack = CallStack(calls, self.workspace)
        self._move(0)

    def _open_stack(self) -> CallStack:
        if self._stack is None:
            raise ScriptError("no failed call is open", "dslc run --debug FILE opens the calls in which a script fails")
        return self._stack

    def _move(self, steps: int) -> None:
        stack = self._open_stack()
        stack.go_to(stack.depth + steps)
        call = stack.calls[stack.depth]
        line = call.place.source.line_around(call.place.span.start)
        self._say(f"in {call}", "bold")
        self._say(f"{call.place.line:5} | {call.place.source.text[line.start : line.end][:160]}")
        if call.lost:
            self._say(f"the error cut short the work on {', '.join(call.lost)}; --eager would keep them", "dim")

    def _where(self) -> None:
        stack = self._open_stack()
        for depth, call in enumerate(stack.calls):
            if abs(depth - stack.depth) < _CALLS_LISTED or depth == len(stack.calls) - 1:
                self._say(f"{'>' if depth == stack.depth else ' '} in {call}")
            elif abs(depth - stack.depth) == _CALLS_LISTED:
                self._say("  ...")

    def _up(self) -> None:
        self._move(1)

    def _down(self) -> None:
        self._move(-1)


def _path(word: str) -> Path:
    is_quoted = len(word) > 1 and word[0] == word[-1] and word[0] in "\"'"
    return Path(os.path.expanduser(word[1:-1] if is_quoted else word))
