"""The prompt's own commands, as far as reading them goes. Importing this loads no compiler."""

from __future__ import annotations

import re

# Each with what follows it, and its help.
COMMANDS = {
    "help": ("", "Show this list"),
    "vars": ("", "List the variables, functions and modules"),
    "time": ("CODE", "Run code, and say how long it took"),
    "explain": ("CODE", "Show the plans that the code would use, and do not run it"),
    "gpu": ("[on|off]", "Say whether the GPU is in use, or switch"),
    "load": ("FILE", "Run a script here, keeping its variables and functions"),
    "save": ("FILE", "Write the variables, functions and modules to a file"),
    "restore": ("FILE", "Bring back what :save wrote"),
    "reset": ("", "Forget all variables, functions and modules"),
    "where": ("", "After a script has failed or stopped, list the calls under way"),
    "up": ("", "Go to the variables of the caller"),
    "down": ("", "Go back to those of the function that it called"),
    "continue": ("", "Go on with the script that Ctrl-C stopped"),
    "keep": ("", "Keep what the entry that Ctrl-C stopped had done"),
    "quit": ("", "Leave, as Ctrl-D does"),
}
BRACKET_STEPS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}  # what each adds to the depth
_COMMAND = re.compile(r"(?:\s*(?:#|//)[^\n]*\n)*\s*(:\w*|\?)\s*(.*)", re.S)


def split_command(text: str) -> tuple[str | None, str]:
    """The command with its colon, or "?", or None for plain code; and the rest."""
    match = _COMMAND.fullmatch(text)
    return (match[1], match[2]) if match else (None, text)


def operand_of(command: str | None) -> str:
    return "CODE" if command is None else COMMANDS.get(command[1:], ("",))[0]
