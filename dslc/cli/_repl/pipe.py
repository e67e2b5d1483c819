"""Entries from a pipe or a file. There are no prompts, and each entry runs as soon as it is whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dslc.base.errors import ScriptError
from dslc.cli._repl.shell import Shell
from dslc.cli._repl.syntax import BRACKET_STEPS, operand_of, split_command
from dslc.frontend.languages import Language


def read_pipe(shell: Shell, lines: Iterable[str]) -> int:
    """An error does not end the reading, but makes the exit status 1."""
    status = 0
    try:
        for entry in _entries(shell, lines):
            status |= not shell.enter(entry)
            if shell.has_ended:
                break
    except UnicodeDecodeError:
        raise ScriptError("the input is not UTF-8 text") from None
    return status


def _entries(shell: Shell, lines: Iterable[str]) -> Iterator[str]:
    """An entry that ends in an if statement waits for the next line, which may start with else."""
    language, entry, awaits_else = shell.workspace.language, "", False
    for line in _joined_inside_brackets(language, lines):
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


def _joined_inside_brackets(language: Language, lines: Iterable[str]) -> Iterator[str]:
    """No entry ends inside brackets, a string or a comment, and to parse it at each line there takes quadratic time."""
    joined: list[str] = []
    depth, unclosed = 0, ""
    for line in lines:
        joined.append(line)
        if len(joined) > 1 or operand_of(split_command(line)[0]) == "CODE":
            text, unclosed = unclosed + line, ""
            for token in language.tokens(text):
                depth = max(0, depth + BRACKET_STEPS.get(token[0], 0))
                unclosed = token[0] if token.end() == len(text) else ""  # no other token takes in the line break
        if not (depth or unclosed):
            yield "".join(joined)
            joined = []
    if joined:
        yield "".join(joined)
