"""Builds the manual's site, if the extra `docs` is installed."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.pages import PAGES, ROOT

pytest.importorskip("mkdocs")


def build(root, *flags):
    command = [sys.executable, "-m", "mkdocs", "build", "-f", "docs/site/mkdocs.yml", *flags]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    outcome = build(ROOT, "--site-dir", str(folder))
    assert outcome.returncode == 0, outcome.stderr
    return folder


def test_the_search_covers_every_page(site):
    entries = json.loads((site / "search" / "search_index.json").read_text(encoding="utf-8"))["docs"]
    assert {entry["location"].partition(".")[0] + ".md" for entry in entries} == PAGES.keys() - {"README.md"}


def test_nothing_is_loaded_from_another_host(site):
    loads = re.compile(r"""(?:\bsrc=|<link[^>]*href=|url\(|@import )["']?(?:https?:)?//""")
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert files and [file.name for file in files if loads.search(file.read_text(encoding="utf-8"))] == []


def test_a_bar_in_a_table_is_shown_without_its_backslash(site):
    assert "<code>a || b</code>" in (site / "language.html").read_text(encoding="utf-8")


def test_a_broken_link_a_broken_anchor_and_an_unlisted_page_fail_the_build(tmp_path):
    shutil.copytree(ROOT / "docs" / "site", tmp_path / "docs" / "site")
    for name in ("CHANGELOG.md", "CONTRIBUTING.md", "docs/unlisted.md"):
        (tmp_path / name).write_text("# Title\n")
    (tmp_path / "docs" / "index.md").write_text("[a](gone.md) [b](../CHANGELOG.md#nowhere)\n")
    outcome = build(tmp_path)
    warnings = outcome.stderr.partition("WARNING")[2]
    assert outcome.returncode != 0 and all(each in warnings for each in ("gone.md", "#nowhere", "unlisted.md"))
