"""Arguments that name one of a few options."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from dslc.base.errors import ScriptError, did_you_mean

_Option = TypeVar("_Option")


def chosen(options: Mapping[str, _Option], word: str, role: str) -> _Option:
    """The option of this lower-case name, however `word` is cased. `role` is such as "removeEmpty: margin"."""
    if word.lower() not in options:
        *others, last = (f'"{name}"' for name in options)
        raise ScriptError(
            f'{role} must be {", ".join(others)} or {last}, but it is "{word}"', did_you_mean(word, options)
        )
    return options[word.lower()]
