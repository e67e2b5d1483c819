"""The generated reference must match the definitions."""

import re
import subprocess
import sys

from dslc.base.resources import ROOT

PAGE = ROOT / "docs" / "builtins.md"


def test_the_pages_are_current_and_need_no_packages_to_make(tmp_path):
    subprocess.run([sys.executable, "-I", "-S", ROOT / "docs" / "reference.py", tmp_path], check=True)
    for name in ("builtins.md", "nn.md"):
        is_current = (tmp_path / name).read_bytes() == (ROOT / "docs" / name).read_bytes()
        assert is_current, "run: python docs/reference.py"


def test_every_public_function_of_the_nn_library_is_listed():
    files = (ROOT / "scripts" / "nn").rglob("[!_]*.dml")
    defined = sum(len(re.findall(r"^\w+ *= *function", file.read_text(encoding="utf-8"), re.M)) for file in files)
    assert len(re.findall(r"^\w+\(", (ROOT / "docs" / "nn.md").read_text(encoding="utf-8"), re.M)) == defined


def test_the_page_shows_script_names_defaults_and_aliases():
    page = PAGE.read_text(encoding="utf-8")
    assert "`order(target, by=1, decreasing=FALSE, index.return=FALSE)`" in page
    assert "Also `ctable`." in page
    assert all(f"### {path.stem}\n" in page for path in (ROOT / "builtins").glob("*.dml"))
