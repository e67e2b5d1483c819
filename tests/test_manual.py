"""Runs the examples of the manual. The tutorial, the prompt, Python and DaphneDSL have tests of their own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
_ELSEWHERE = {"builtins.md", "nn.md", "tutorial.md"}
# What the fragments take for granted.
_GIVEN = """
n = 4; D = matrix(1, n, n); W = rand(rows=n, cols=2); H = t(W); X = D
F = frame([1, "a few words"], rows=1, cols=2)
"""


def scripts():
    for page in sorted((ROOT / "docs").glob("*.md")):
        found = re.findall(r"```r\n(.*?)```\n(?:\n```text\n(.*?)```)?", page.read_text(encoding="utf-8"), re.S)
        for number, (script, output) in enumerate([] if page.name in _ELSEWHERE else found, 1):
            yield pytest.param(script, output, id=f"{page.stem}-{number}")


@pytest.mark.parametrize(("script", "output"), list(scripts()))
def test_a_script_runs_and_prints_what_follows_it(dslc, script, output):
    Path("train.csv").write_text("a,b\n1,2\n")
    Path("people.csv").write_text("name,age,height\nAda,36,1.65\n")
    assert "\n".join(dslc.prints(_GIVEN + script)).startswith(output.rstrip("\n"))
    if "test_" in script:
        assert dslc.command("test", "main.dml").status == 0


def test_the_error_in_the_readme_is_what_a_run_gives(dslc):
    shown = re.search(r"    net.dml:2:9.*?net.dml:4\n", (ROOT / "README.md").read_text(encoding="utf-8"), re.S)[0]
    header = "forward = function(matrix[double] X, matrix[double] W) return (matrix[double] out) {"
    Path("net.dml").write_text(f"{header}\n  out = X %*% W\n}}\nY = forward(matrix(1, 512, 784), matrix(1, 64, 784))")
    assert dslc.command("run", "net.dml").err == re.sub(r"(?m)^    ", "", shown)


def test_every_link_leads_to_a_file_and_the_readme_names_every_page():
    pages, linked = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")], set()
    for page in pages:
        links = re.findall(r"\]\((?!http)([\w./-]+\.\w+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
        assert [link for link in links if not (page.parent / link).exists()] == [], page.name
        linked |= {page.parent / link for link in links if page.name == "README.md"}
    assert set(pages) - linked == {ROOT / "README.md"}


def test_the_additions_in_contributing_work(tmp_path):
    for folder in ("dslc", "grammar", "builtins", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    additions = re.findall(r"```\w+\n# (\S+)\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8"), re.S)
    for name, text in additions:
        with (tmp_path / name).open("a", encoding="utf-8") as file:
            file.write(text)
    (tmp_path / "main.dml").write_text("""
        f = function(matrix[double] X) return (double y) { y = sum(mirror(abs(X ^ 2)) * t(seq(1, 600))) }
        [y, g] = grad("f", matrix(1, 300, 300))
        print(y + " " + min(g) + " " + max(g))
        gradcheck("nn/layers/softplus.dml", X="4x3")""")
    command = [sys.executable, "-m", "dslc", "run", "main.dml", "--explain"]
    run = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert run.stdout.startswith("5.409E7 1202.0 1202.0\ndX is right"), run.stderr
    assert "drop_absolute_of_square x1" in run.stderr
