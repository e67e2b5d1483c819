"""Follows docs/tutorial.md as a reader would."""

import re
import shlex
from pathlib import Path

from dslc.base.config import Config
from dslc.cli._repl.shell import Shell
from dslc.frontend.languages import DML
from dslc.interactive.workspace import Workspace
from dslc.runtime.session import Session
from tests.pages import assert_shows, blocks

_PROMPT = "dml> "


def entries_in(block):
    """Each entry at the prompt, with the lines that follow it."""
    return [part.splitlines() for part in block.split(_PROMPT)[1:]]


def open_prompt(capsys):
    """Gives a function that types the entries of a block, and checks what they show."""
    shell = Shell(Workspace(Session(Config()), DML))

    def follow(block):
        for entry, *lines in entries_in(block):
            assert shell.enter(entry) == (not any(": error: " in line for line in lines)), capsys.readouterr().err
            assert_shows("".join(capsys.readouterr()), lines)

    return follow


def test_the_tutorial(typed, capsys):
    prompt = open_prompt(capsys)
    for block in blocks("tutorial.md"):
        if block.language == "r":
            Path(re.search(r"`([\w.]+)`:$", block.lead)[1]).write_text(block.text)
        elif block.language == "python":
            exec(block.text, {})
        elif block.language == "text":
            prompt(block.text)
        else:
            assert block.language == "console" and block.text.count("$ dslc") == 1
            command, *lines = block.text.splitlines()
            entries = [entry for entry, *_ in entries_in(block.text)]
            outcome = typed("\n".join(entries), *shlex.split(command.removeprefix("$ dslc")))
            assert outcome.status == 0, outcome.err
            assert_shows(outcome.out, [line for line in lines if not line.startswith(_PROMPT)] or ["..."])


def test_the_sitting_in_the_manual(capsys):
    (sitting,) = [block for block in blocks("repl.md") if block.language == "text"]
    open_prompt(capsys)(sitting.text)
