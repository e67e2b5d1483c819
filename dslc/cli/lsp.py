"""dslc lsp."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from dslc.base.extras import optional_module
from dslc.cli._options import configuration, options


@click.command(params=options())
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors always pass it
def lsp(**settings: Any) -> None:
    """Serve an editor over standard input and output: errors as one types, help on hover, and go-to-definition."""
    optional_module("pygls", "lsp", "dslc lsp")
    from dslc.cli._lsp.server import serve

    # The server moves into the editor's project folder.
    settings["libraries"] = tuple(folder.resolve() for folder in settings["libraries"])
    settings["settings_file"] = settings["settings_file"] and settings["settings_file"].resolve()
    serve(partial(configuration, settings))
