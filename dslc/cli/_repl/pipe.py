"""Entries from a pipe or a file. There are no prompts, and each entry runs as soon as it is whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dslc.cli._repl.shell import Shell
from dslc.cli._repl.syntax import split_command


def read_pipe(shell: Shell, lines: Iterable[str]) -> int:
    """An error does not end the reading, but makes the exit status 1."""
    status = 0
    for entry in _entries(shell, lines):
        status |= not shell.enter(entry)
        if shell.has_quit:
            break
    return status


def _entries(shell: Shell, lines: Iterable[str]) -> Iterator[str]:
    """An entry that ends in an if statement waits for the next line, which may start with else."""
    language, entry, awaits_else = shell.workspace.language, "", False
    for line in lines:
        if awaits_else and (words := language.code_tokens(line)) and words[0][0] != "else":
            yield entry.rstrip("\n")
            entry = ""
        entry += line
        is_whole = not shell.is_unfinished(entry.removesuffix("\n"))
        code = split_command(entry)[1]
        awaits_else = is_whole and "if" in code and shell.workspace.loader.is_unfinished(code + "\nelse {")
        if is_whole and not awaits_else:
            yield entry.rstrip("\n")
            entry = ""
    if entry:
        yield entry.rstrip("\n")
