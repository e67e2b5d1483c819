"""The flags that watch a run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from dslc.base.config import Config
from dslc.runtime.session import Session

TRAP_OPTION = click.Option(["--trap-nan"], is_flag=True, help="Stop at the first operation that makes NaN or Inf.")
PROBE_OPTIONS = (
    TRAP_OPTION,
    click.Option(["--verify"], is_flag=True, help="Stop at the first result that differs from the eager one."),
    click.Option(["--profile"], is_flag=True, help="At the end, print time, calls and memory by line and function."),
    click.Option(
        ["--profile-trace"],
        type=click.Path(dir_okay=False, writable=True, path_type=Path),
        help="As --profile, and write a JSON trace that Perfetto opens.",
    ),
)


def session_maker(flags: dict[str, Any]) -> Callable[[Config], Session]:
    """The kind of session that the flags ask for. It takes its own flags out of them."""
    trace = flags.pop("profile_trace", None)
    chosen = [name for name in ("trap_nan", "verify") if flags.pop(name, False)]
    chosen += ["profile"] if flags.pop("profile", False) or trace else []
    chosen += [name for name in ("interactive", "debug") if "profile" in chosen and flags.get(name)]
    match chosen:
        case []:
            return Session
        case ["trap_nan"]:
            from dslc.probes.nan_trap import TrappingSession

            return TrappingSession
        case ["verify"]:
            from dslc.probes.verifier import VerifyingSession

            return VerifyingSession
        case ["profile"]:
            from dslc.probes.profiler import ProfiledSession

            return partial(ProfiledSession, trace=trace)
    names = " and ".join(f"--{name.replace('_', '-')}" for name in chosen)
    raise click.UsageError(f"{names} cannot be combined, as each changes how the script runs")
