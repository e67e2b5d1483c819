"""Entries from a terminal. The prompt comes first, and the compiler is loaded while the user starts to type."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

import platformdirs
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer

from dslc.base.config import Config
from dslc.base.interrupts import raising_on_ctrl_c
from dslc.cli._repl.syntax import COMMANDS, operand_of, split_command
from dslc.frontend.languages import Language

if TYPE_CHECKING:
    from dslc.cli._repl.shell import Shell

_INDENT = "  "
_COLOURS = {"comment": "ansibrightblack", "string": "ansigreen", "number": "ansicyan"}


class Terminal(Completer):
    def __init__(self, language: Language, open_shell: Callable[[], Shell]) -> None:
        self._language, self._open_shell = language, open_shell
        self._loading = Thread(target=self._load_compiler, daemon=True)
        prompt = f"{language.name}> "
        self._prompt: PromptSession[str] = PromptSession(
            [("bold ansiblue", prompt)],
            prompt_continuation=[("ansiblue", "...> ".rjust(len(prompt)))],
            multiline=True,
            lexer=_Colouring(language),
            completer=self,
            complete_while_typing=False,
            history=_history(language),
            key_bindings=self._keys(),
        )
        self._prompt.app.after_render += lambda _: self._start_loading()

    def _load_compiler(self) -> None:
        for module in ("dslc.cli._repl.shell", "dslc.runtime.engine"):
            import_module(module)
        from dslc.interactive.workspace import entry_loader

        entry_loader(self._language, Config(), {}).is_unfinished("")

    def _start_loading(self) -> None:
        if self._loading.ident is None:
            self._loading.start()

    @cached_property
    def _shell(self) -> Shell:
        self._start_loading()
        self._loading.join()
        shell = self._open_shell()
        self._until_the_end.enter_context(shell.interrupted.kept())
        return shell

    def read(self) -> None:
        with suppress(EOFError), ExitStack() as self._until_the_end:
            while self._take_entry():
                pass
        if self._loading.is_alive():  # a thread that runs on while Python shuts down can crash the process
            self._loading.join()

    def _take_entry(self) -> bool:
        try:
            text = self._prompt.prompt()
        except KeyboardInterrupt:
            return True
        try:
            with raising_on_ctrl_c():
                self._shell.enter(text)
        except KeyboardInterrupt:
            offer = " and undone; :keep keeps what it had done" if self._shell.interrupted.take_news() else ""
            print(f"\rinterrupted{offer}", file=sys.stderr)
        return not self._shell.has_ended

    def _keys(self) -> KeyBindings:
        keys, is_typing = KeyBindings(), has_focus("DEFAULT_BUFFER")

        @keys.add("escape", "enter", filter=is_typing)
        def add_line(event: KeyPressEvent) -> None:
            depth = len(self._language.open_brackets(event.current_buffer.document.text_before_cursor))
            event.current_buffer.insert_text("\n" + _INDENT * depth)

        @keys.add("enter", filter=is_typing)
        def enter(event: KeyPressEvent) -> None:
            buffer, document = event.current_buffer, event.current_buffer.document
            is_given_up = document.line_count > 2 and not "".join(document.lines[-2:]).strip()
            if buffer.complete_state and buffer.complete_state.current_completion:
                buffer.complete_state = None
            elif not document.on_last_line:
                add_line(event)
            elif not is_given_up and self._shell.is_unfinished(buffer.text):
                buffer.cursor_position = len(buffer.text)
                add_line(event)
            else:
                buffer.validate_and_handle()

        @keys.add("}", filter=is_typing)
        def close_block(event: KeyPressEvent) -> None:
            margin = event.current_buffer.document.current_line_before_cursor
            if margin.endswith(_INDENT) and margin.isspace():
                event.current_buffer.delete_before_cursor(len(_INDENT))
            event.current_buffer.insert_text("}")

        @keys.add("tab", filter=is_typing)
        def indent_or_complete(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            if buffer.complete_state:
                buffer.complete_next()
            elif buffer.document.current_line_before_cursor.strip():
                buffer.start_completion(insert_common_part=True)
            else:
                buffer.insert_text(_INDENT)

        return keys

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        command, rest = split_command(before)
        if command and command == before.lstrip() != "?":
            for name, (_, text) in COMMANDS.items():
                if name.startswith(command[1:]):
                    yield Completion(f":{name}", -len(command), display_meta=text)
        elif operand_of(command) == "FILE":
            yield from PathCompleter(expanduser=True).get_completions(Document(rest), complete_event)
        else:
            workspace = self._shell.workspace
            from dslc.interactive.help import completions

            for each in completions(workspace, rest):
                yield Completion(each.text, -each.typed, display_meta=each.note)


class _Colouring(Lexer):
    def __init__(self, language: Language) -> None:
        self._language = language

    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        code = split_command(document.text)[1]
        pieces: StyleAndTextTuples = [("bold", document.text.removesuffix(code))]
        end = 0
        for token in self._language.tokens(code):
            style = _COLOURS.get(token.lastgroup or "", "")
            if token[0] in self._language.keywords:
                style = "bold ansimagenta"
            elif token[0] in self._language.constants:
                style = _COLOURS["number"]
            elif token.lastgroup == "name" and code.startswith("(", token.end()):
                style = "ansiblue"
            pieces += [("", code[end : token.start()]), (style, token[0])]
            end = token.end()
        return list(split_lines([*pieces, ("", code[end:])])).__getitem__


def _history(language: Language) -> History:
    file = Path(platformdirs.user_state_dir("dslc"), f"history.{language.name}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(mode=0o600)
        file.open("ab").close()
    except OSError:
        return InMemoryHistory()
    return FileHistory(file)
