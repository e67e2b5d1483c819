"""The generated reference must match the definitions."""

import subprocess
import sys

from dslc.base.resources import ROOT

PAGE = ROOT / "docs" / "builtins.md"


def test_the_page_is_current_and_needs_no_packages_to_make(tmp_path):
    without_packages = [sys.executable, "-I", "-S"]
    subprocess.run([*without_packages, ROOT / "docs" / "builtin_reference.py", tmp_path / "page.md"], check=True)
    is_current = (tmp_path / "page.md").read_text(encoding="utf-8") == PAGE.read_text(encoding="utf-8")
    assert is_current, "run: python docs/builtin_reference.py"


def test_the_page_shows_script_names_defaults_and_aliases():
    page = PAGE.read_text(encoding="utf-8")
    assert "`order(target, by=1, decreasing=FALSE, index.return=FALSE)`" in page
    assert "Also `ctable`." in page
    assert all(f"### {path.stem}\n" in page for path in (ROOT / "builtins").glob("*.dml"))
