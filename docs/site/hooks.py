"""Lets MkDocs build the pages as they are written for a repository's viewer, such as GitHub's."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[2]
_TOP_LEVEL_PAGES = ("CHANGELOG.md", "CONTRIBUTING.md")


def on_config(config: MkDocsConfig) -> None:
    config.mdx_configs["toc"]["slugify"] = _anchor
    config.nav = ["index.md", *_sections((ROOT / "docs" / "index.md").read_text(encoding="utf-8"))]


def on_files(files: Files, config: MkDocsConfig) -> None:
    for name in _TOP_LEVEL_PAGES:
        files.append(File(name, str(ROOT), config.site_dir, config.use_directory_urls))


def on_page_markdown(markdown: str, **_: Any) -> str:
    """All pages of the site lie in one folder. Python-Markdown would show the backslash of `\\|` in a table's code."""
    markdown = re.sub(r"\]\((\.\./|docs/)", "](", markdown)
    return re.sub(r"(?m)^\|.*", lambda row: re.sub(r"`[^`]*`", _with_bare_bars, row[0]), markdown)


def _with_bare_bars(code: re.Match[str]) -> str:
    return code[0].replace("\\|", "|")


def _anchor(heading: str, separator: str) -> str:
    """GitHub keeps repeated hyphens, as in `--trap-nan`."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", separator)


def _sections(index: str) -> list[dict[str, list[str]]]:
    """Each heading of the index, with the whole pages that its table links to."""
    _, *sections = index.split("\n## ")
    return [{each.partition("\n")[0]: re.findall(r"(?m)^\|.*?\]\((?:\.\./)?([\w-]+\.md)\)", each)} for each in sections]
