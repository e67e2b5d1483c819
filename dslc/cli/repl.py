"""dslc repl."""

from __future__ import annotations

from typing import Any

import click

from dslc.cli._arguments import PASS_THROUGH, WORDS, script_arguments
from dslc.cli._options import PLACEMENT, configuration, options
from dslc.cli._repl.sitting import prompt
from dslc.frontend.languages import language_for


@click.command(context_settings=PASS_THROUGH, params=[WORDS, *options("dialect", *PLACEMENT, "seed", "threads")])
def repl(words: tuple[str, ...], dialect: str | None, **settings: Any) -> int:
    """Open a prompt whose variables last. It also reads from a pipe. NAME=VALUE sets $NAME."""
    language = language_for(dialect)
    return prompt(configuration(settings), language, script_arguments(words, language))
