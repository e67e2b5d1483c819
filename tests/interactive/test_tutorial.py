"""Follows docs/tutorial.md as a reader would. In what it shows as output, `...` stands for anything."""

import re
import shlex
from pathlib import Path

from dslc.base.config import Config
from dslc.cli._repl.shell import Shell
from dslc.frontend.languages import DML
from dslc.interactive.workspace import Workspace
from dslc.runtime.session import Session

DOCS = Path(__file__).parents[2] / "docs"
_BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?```(\w*)\n(.*?)```", re.S)
_PROMPT = "dml> "


def assert_shows(printed, lines):
    pattern = ".*".join(map(re.escape, "\n".join(lines).split("...")))
    assert re.fullmatch(pattern, printed.rstrip("\n"), re.S), f"{printed}\n--- but the page shows:\n" + "\n".join(lines)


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
    blocks = _BLOCK.findall((DOCS / "tutorial.md").read_text("utf-8"))
    assert {kind for _, kind, _ in blocks} == {"console", "text", "r", "python"}
    for file, kind, block in blocks:
        if kind == "r":
            Path(file).write_text(block)
        elif kind == "python":
            exec(block, {})
        elif kind == "text":
            prompt(block)
        else:
            command, *lines = block.splitlines()
            entries = [entry for entry, *_ in entries_in(block)]
            outcome = typed("\n".join(entries), *shlex.split(command.removeprefix("$ dslc")))
            assert outcome.status == 0, outcome.err
            assert_shows(outcome.out, [line for line in lines if not line.startswith(_PROMPT)] or ["..."])


def test_the_sitting_in_the_manual(capsys):
    (block,) = [block for _, _, block in _BLOCK.findall((DOCS / "repl.md").read_text("utf-8")) if _PROMPT in block]
    open_prompt(capsys)(block)
