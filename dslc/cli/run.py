"""dslc run."""

from __future__ import annotations

from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import click

from dslc.cli._arguments import PASS_THROUGH
from dslc.cli._probes import PROBE_OPTIONS, session_maker
from dslc.cli._script import load_script, script_parameters
from dslc.frontend.assembly import standard_program
from dslc.runtime.session import Session


class _Run(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Declared as a short option, -i would also be found inside values such as -Infinity."""
        values = args.index("-args") if "-args" in args else len(args)
        words = ["--interactive" if word == "-i" else word for word in args[:values]]
        return super().parse_args(ctx, words + args[values:])


@click.command(
    cls=_Run,
    context_settings=PASS_THROUGH,
    params=[*script_parameters("seed", "threads", "eager", "explain", "stats"), *PROBE_OPTIONS],
)
@click.option("--progress/--no-progress", default=True, help="On a terminal, show a bar for each long loop.")
@click.option("--interactive", is_flag=True, help="Or -i. Open the prompt at Ctrl-C, and afterwards.")
@click.option("--debug", is_flag=True, help="Open the prompt at Ctrl-C, or in the call that fails.")
@click.pass_obj
def run(text: str | None, progress: bool, **flags: Any) -> int:
    """Run a script. NAME=VALUE sets $NAME, and the values after -args set $1, $2 and so on."""
    make_session = session_maker(flags)
    interactive, debug = flags.pop("interactive"), flags.pop("debug")
    script = load_script(text=text, **flags)
    config = script.config
    if config.eager and (config.gpu or config.force_gpu):
        click.echo("dslc: --eager runs everything on the CPU, so the GPU is not used", err=True)
    session = make_session(config)
    if interactive or debug:
        from dslc.cli._repl.sitting import run_then_prompt

        return run_then_prompt(session, script, _bars(session, progress), always=interactive, debug=debug)
    with closing(session), session.limiting_blas(), _bars(session, progress):
        standard_program(session, script.loader, script.arguments).run(script.unit)
    if config.stats:
        session.note(session.engine.statistics.report())
    return 0


def _bars(session: Session, wanted: bool) -> AbstractContextManager[object]:
    if not (wanted and session.output.isatty()):
        return nullcontext()
    from dslc.runtime.progress import showing_progress

    return showing_progress(session)
