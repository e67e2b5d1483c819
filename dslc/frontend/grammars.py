"""Builds the parser of a bundled grammar. Its tables are pickled, so they go through the checked, private cache."""

from __future__ import annotations

import sys
from typing import Any

import lark

from dslc.base import cache as disk_cache
from dslc.base import resources


def lalr_parser(file_name: str, **options: Any) -> lark.Lark:
    grammar = (resources.GRAMMAR / file_name).read_text(encoding="utf-8")
    key = disk_cache.digest(grammar.encode(), f"{lark.__version__} {sys.version} {options.get('start')}".encode())
    with disk_cache.cached_file("grammar", key) as tables:
        return lark.Lark(grammar, parser="lalr", cache=tables, **options)
