"""The entry point: finds the subcommand, and turns errors into messages and exit codes."""

from __future__ import annotations

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from dslc.base.diagnostics import render
from dslc.base.errors import ScriptError
from dslc.base.interrupts import is_kernel_running
from dslc.base.memory import out_of_memory

_INTERRUPTED = 130
_COMMANDS = ("check", "doctor", "examples", "explain", "gradcheck", "lsp", "repl", "run", "test")


class _Commands(click.Group):
    """Each command is defined by the module of its name, which is imported only when asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"dslc.cli.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None


@click.group(cls=_Commands)
@click.version_option(package_name="dslc")
def dslc() -> None:
    """Compile and run DML and DaphneDSL scripts, on the CPU or a GPU.

    Without a command, dslc opens its prompt.
    SystemDS's command line works too, as in `dslc -f script.dml -nvargs n=10 -stats`.
    """


def _failed(error: ScriptError) -> int:
    try:
        sys.stdout.flush()
    except OSError:
        sys.stdout = io.StringIO()  # or Python would try again at exit, and complain
    print(render(error), file=sys.stderr)
    return 1


def _with_command(arguments: Sequence[str]) -> tuple[list[str], str | None]:
    """SystemDS's and DAPHNE's command lines name none. The former may hold the script's text, which comes second."""
    if not arguments:
        return ["repl"], None
    first = arguments[0]
    if first.startswith("--") and not {"-f", "-s"} & set(arguments):
        names_script = any(word.endswith((".dml", ".daph", ".daphne")) for word in arguments)
        return ["run", *arguments] if names_script else list(arguments), None
    if first.startswith("-") or first.endswith(".dml"):
        from dslc.cli._systemds import translate

        return translate(arguments)
    return ["run", *arguments] if first.endswith((".daph", ".daphne")) else list(arguments), None


def run_command(arguments: Sequence[str]) -> int:
    """The exit status: 0, or 1 for an error in a script, or 2 for a wrong command line."""
    try:
        words, text = _with_command(arguments)
        status = dslc.main(words, "dslc", standalone_mode=False, obj=text)
        sys.stdout.flush()
    except ScriptError as error:
        return _failed(error)
    except MemoryError as error:
        return _failed(out_of_memory(error))
    except OSError as error:  # such as a full disk behind standard output
        return _failed(ScriptError(f"{error.filename or 'input or output failed'}: {error.strerror or error}"))
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    return status or 0


def main() -> None:
    # Recording makes many small objects and hardly any cycles, so frequent collections would only cost time.
    gc.set_threshold(100_000)
    # A stream that the shell has closed is None.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115
    sys.stdin.reconfigure(encoding="utf-8-sig", newline=None)  # type: ignore[union-attr]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)  # type: ignore[union-attr]
    status = run_command(sys.argv[1:])
    if status == _INTERRUPTED and is_kernel_running():
        os._exit(status)  # BLAS would wait for that kernel as it shuts down
    gc.freeze()  # or Python would search all its objects for cycles as it ends
    sys.exit(status)
