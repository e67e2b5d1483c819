"""dslc gradcheck."""

from __future__ import annotations

from typing import Any

import click

from dslc.base.source import Source
from dslc.cli.options import config_option, configuration, library_option, script_arguments
from dslc.core.program import Program
from dslc.frontend.dml.loader import DmlLoader
from dslc.runtime.session import Session


@click.command()
@click.argument("layer", type=click.Path(dir_okay=False), metavar="LAYER.dml")
@click.argument("words", nargs=-1, metavar="NAME=SHAPE-OR-VALUE...")
@library_option
@config_option
@click.option("--seed", type=click.IntRange(0), help="Draw other random matrices.")
def gradcheck(layer: str, words: tuple[str, ...], **settings: Any) -> None:
    """Hold a layer's hand-written backward against its forward.

    Name each parameter of forward, as in `X=4x3 C=2 mode=train`. 4x3 stands for normal random cells, and
    4x3:0.1:0.9 for uniform ones in that range.
    """
    config = configuration(settings)
    loader = DmlLoader(config.libraries)
    unit = loader.load_module(layer, loader.load_text(Source("<gradcheck>", "")))
    program = Program(Session(config), loader, {})
    with program.running(unit):
        program.call(unit, "gradcheck", [], script_arguments(words))
