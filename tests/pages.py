"""Finds the examples in the manual. In what a page shows as output, `...` stands for anything."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
GENERATED = ("builtins.md", "nn.md")  # their blocks are signatures, which test_reference.py holds against the code

_COMMAND = re.compile(r'(\$ |eval "\$\()?([A-Z_]+=\S+ )*(dslc|pip|python|pytest|dask|echo|mkdocs)([ )]|$)', re.M)


class Block(NamedTuple):
    page: str
    language: str  # "" if it is indented or has no label
    text: str
    lead: str  # the paragraph before it
    output: str  # the block of `text` that follows at once

    @property
    def is_shell(self):
        return self.language in ("sh", "console") or (not self.language and bool(_COMMAND.match(self.text)))


class Command(NamedTuple):
    line: str
    shown: tuple[str, ...] = ()  # the output below it


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(PAGES[page].read_text(encoding="utf-8"))


def blocks(page):
    """Fenced and indented ones. The output of a script is part of the script's block."""
    found, lead, previous = [], "", None
    for token in _tokens(page):
        if token.type == "inline":
            lead = token.content
        elif token.info == "text" and previous and previous.type == "fence":
            found[-1] = found[-1]._replace(output=token.content)
        elif token.type in ("fence", "code_block"):
            found.append(Block(page, token.info, token.content, lead, ""))
        previous = token
    return found


def commands(page):
    """The lines of its shell blocks, and the commands inside its sentences and tables."""
    for block in blocks(page):
        if block.text.startswith("$ "):
            for line, *shown in map(str.splitlines, re.split(r"(?m)^\$ ", block.text)[1:]):
                yield Command(line, tuple(shown))
        elif block.is_shell:
            yield from map(Command, filter(None, block.text.splitlines()))
    spans = (child.content for token in _tokens(page) for child in token.children or () if child.type == "code_inline")
    yield from map(Command, filter(_COMMAND.match, spans))


def assert_shows(printed, lines):
    pattern = ".*".join(map(re.escape, "\n".join(lines).split("...")))
    assert re.fullmatch(pattern, printed.rstrip("\n"), re.S), f"{printed}\n--- but the page shows:\n" + "\n".join(lines)
