"""The exceptions of the Python API."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from dslc.base import errors
from dslc.base.diagnostics import render


class Error(Exception):
    """A fault in a script, in its data or in what was passed to it. As text it is what the command line would print."""

    __module__ = "dslc"

    message: str = ""
    hint: str | None = None
    file: str | None = None
    line: int | None = None
    column: int | None = None
    stack: tuple[str, ...] = ()  # the script's calls that were under way, the innermost first


class ShapeError(Error):
    """Operands whose sizes do not fit."""

    __module__ = "dslc"


class Stopped(Error):
    """The script called stop."""

    __module__ = "dslc"


@contextmanager
def public_errors() -> Iterator[None]:
    try:
        yield
    except errors.ScriptError as cause:
        kinds = {errors.ShapeError: ShapeError, errors.Stopped: Stopped}
        kind = next((public for private, public in kinds.items() if isinstance(cause, private)), Error)
        error = kind(render(cause).removeprefix("dslc: error: "))
        error.message, error.hint, error.stack = cause.message, cause.hint, tuple(cause.stack)
        if cause.place is not None:
            error.file, error.line, error.column = cause.place.source.name, cause.place.line, cause.place.column
        cause.__traceback__ = cause.__context__ = None  # their frames hold the script's matrices
        raise error from None
