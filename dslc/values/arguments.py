"""The arguments of a script, by name."""

from __future__ import annotations

from collections.abc import Mapping

from dslc.values import scalars
from dslc.values.scalars import Scalar


class CommandLine(dict[str, Scalar]):
    """The values of its words, and the words themselves."""

    def __init__(self, words: Mapping[str, str]) -> None:
        super().__init__({name: _value(word) for name, word in words.items()})
        self.words = words


def as_typed(arguments: Mapping[str, Scalar], name: str) -> str | None:
    if name not in arguments:
        return None
    return arguments.words[name] if isinstance(arguments, CommandLine) else scalars.text(arguments[name])


def _value(word: str) -> Scalar:
    number = scalars.parse_number(word)
    return {"TRUE": True, "FALSE": False}.get(word, word) if number is None else number
