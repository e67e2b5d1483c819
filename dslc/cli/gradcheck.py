"""dslc gradcheck."""

from __future__ import annotations

from contextlib import closing
from typing import Any

import click

from dslc.base.source import Source
from dslc.cli._arguments import script_arguments
from dslc.cli._options import configuration, options
from dslc.cli._script import require_dml
from dslc.frontend.assembly import standard_program
from dslc.frontend.loading import ScriptLoader
from dslc.runtime.session import Session


@click.command(params=options())
@click.argument("layer", type=click.Path(dir_okay=False), metavar="LAYER.dml")
@click.argument("words", nargs=-1, metavar="NAME=SHAPE-OR-VALUE...")
@click.option("--seed", type=click.IntRange(0), help="Draw other random matrices.")
def gradcheck(layer: str, words: tuple[str, ...], **settings: Any) -> None:
    """Hold a layer's hand-written backward against its forward.

    Name each parameter of forward, as in `X=4x3 C=2 mode=train`. 4x3 stands for normal random cells, and
    4x3:0.1:0.9 for uniform ones in that range.
    """
    require_dml("dslc gradcheck", layer, "write the layer in DML, which DaphneDSL can import")
    config = configuration(settings)
    loader = ScriptLoader(config)
    unit = loader.load_module(layer, loader.load_text(Source("<gradcheck>", "")))
    session = Session(config)
    program = standard_program(session, loader, {})
    with closing(session), session.limiting_blas(), program.running(unit):
        program.call(unit, "gradcheck", [], script_arguments(words))
