"""dslc run."""

from __future__ import annotations

from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import click

from dslc.cli._probes import probe_options, session_maker
from dslc.cli._script import load_script
from dslc.cli.options import PASS_THROUGH, script_options
from dslc.core.program import Program
from dslc.runtime.session import Session


class _Run(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Declared as a short option, -i would also be found inside values such as -Infinity."""
        values = args.index("-args") if "-args" in args else len(args)
        words = ["--interactive" if word == "-i" else word for word in args[:values]]
        return super().parse_args(ctx, words + args[values:])


@click.command(cls=_Run, context_settings=PASS_THROUGH)
@script_options
@click.option("--seed", type=int, help="Fix the random numbers that the script leaves unseeded.")
@click.option(
    "--threads", "--num-threads", type=click.IntRange(1), help="CPU threads to use. The default is one per core."
)
@click.option(
    "--eager", is_flag=True, default=None, help="Run every operation at once, on the CPU, with its reference kernel."
)
@click.option(
    "--explain", is_flag=True, default=None, help="Print each plan, with every operation's device and the reason."
)
@click.option(
    "--stats", is_flag=True, default=None, help="At the end, print the heaviest instructions and the transfers."
)
@click.option("--progress/--no-progress", default=True, help="On a terminal, show a bar for each long loop.")
@click.option("--interactive", is_flag=True, help="Or -i. Afterwards, open the prompt with the script's variables.")
@click.option("--debug", is_flag=True, help="If the script fails, open the prompt in the failing call.")
@probe_options
@click.pass_obj
def run(text: str | None, script: str, words: tuple[str, ...], progress: bool, **settings: Any) -> int:
    """Run a script. NAME=VALUE sets $NAME, and the values after -args set $1, $2 and so on."""
    make_session = session_maker(settings)
    interactive, debug = settings.pop("interactive"), settings.pop("debug")
    unit, loader, arguments, config, dialect = load_script(script, words, settings, text)
    if config.eager and (config.gpu or config.force_gpu):
        click.echo("dslc: --eager runs everything on the CPU, so the GPU is not used", err=True)
    session = make_session(config)
    if interactive or debug:
        from dslc.cli.repl import run_then_prompt

        return run_then_prompt(session, unit, arguments, interactive, debug, dialect, _bars(session, progress))
    with closing(session), session.limiting_blas(), _bars(session, progress):
        Program(session, loader, arguments).run(unit)
    if config.stats:
        session.note(session.engine.statistics.report())
    return 0


def _bars(session: Session, wanted: bool) -> AbstractContextManager[object]:
    if not (wanted and session.output.isatty()):
        return nullcontext()
    from dslc.runtime.progress import showing_progress

    return showing_progress(session)
