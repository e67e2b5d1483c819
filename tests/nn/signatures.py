"""Reads the signatures in DML text, without the compiler."""

import re
from typing import NamedTuple

_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|/\*.*?\*/|#[^\n]*', re.S)
_PARENTHESISED = r"\(((?:[^()]|\([^()]*\))*)\)"
_FUNCTION = re.compile(rf"^(\w+)\s*=\s*function\s*{_PARENTHESISED}\s*(?:return\s*{_PARENTHESISED})?", re.M)
_DECLARATION = re.compile(r"(\w+(?:\[\w+\])?)\s+(\w+)\s*(?:=((?:[^,()]|\([^()]*\))+))?")


class Declaration(NamedTuple):
    kind: str
    name: str
    default: str


class Signature(NamedTuple):
    parameters: list[Declaration]
    results: list[Declaration]


def _declarations(text):
    return [
        Declaration(kind.lower().replace("integer", "int"), name, "".join(default.split()))
        for kind, name, default in _DECLARATION.findall(text)
    ]


def signatures_in(text):
    code = _COMMENT.sub(lambda found: found[1] or "", text)
    return {name: Signature(*map(_declarations, lists)) for name, *lists in _FUNCTION.findall(code)}
