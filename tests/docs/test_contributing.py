"""Makes the additions that CONTRIBUTING.md shows, in a copy of the project."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.pages import ROOT, blocks

*ADDITIONS, GRADCHECK = blocks("CONTRIBUTING.md")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    for folder in ("dslc", "grammar", "builtins", "scripts"):
        shutil.copytree(ROOT / folder, project / folder)
    for addition in ADDITIONS:
        name, _, text = addition.text.removeprefix("# ").partition("\n")
        with (project / name).open("a", encoding="utf-8") as file:
            file.write(text)

    def run(command, script=""):
        (project / "main.dml").write_text(script)
        words, environment = [sys.executable, "-m", *command.split()], os.environ | {"PYTHONPATH": str(project)}
        outcome = subprocess.run(words, cwd=project, env=environment, capture_output=True, text=True)
        assert outcome.returncode == 0, outcome.stderr
        return outcome

    return run


def test_the_op_with_a_kernel_and_the_rewrite(run):
    script = """
        f = function(matrix[double] X) return (double y) { y = sum(mirror(abs(X ^ 2)) * t(seq(1, 600))) }
        [y, g] = grad("f", matrix(1, 300, 300))
        print(y + " " + min(g) + " " + max(g))"""
    explained = run("dslc run main.dml --explain", script)
    assert explained.stdout == "5.409E7 1202.0 1202.0\n"
    assert "drop_absolute_of_square x1" in explained.stderr


def test_the_formula_and_the_layer(run):
    assert run(GRADCHECK.text).stdout.startswith("dX is right")


def test_the_expansion_takes_two_places():
    assert sum("differences" in addition.text for addition in ADDITIONS) == 2


_DENSE = "print(sum(rowDiffs(matrix(seq(1, 400000), 1000, 400)) ^ 2))"
_PATHS = {
    "eager": ("run --eager", _DENSE, "399000.0", ""),
    "fused": ("run --explain", _DENSE, "399000.0", r"subtract.* not stored"),
    "gpu": ("explain --gpu", _DENSE, "", r"gpu  fused loop.*\n(.*not stored.*\n)*.*subtract.* not stored"),
    "sparse": (
        "run",
        "i = seq(1, 1000)\nprint(sum(rowDiffs(table(i, 2 * i, 1, 1000000, 1000000)) ^ 2))",
        "2000.0",
        "",
    ),
    "partitioned": (
        "explain --memory 100MB",
        "print(sum(rowDiffs(rand(rows=1000000, cols=100)) ^ 2))",
        "",
        r"pass over .* runs rand, .*subtract.*merges sum",
    ),
    "hot loop": (
        "run --explain",
        "s = 0.0\nx = t(seq(1, 4))\nfor (i in 1:300000) s = s + sum(rowDiffs(x * i))\nprint(s)",
        "1.3500045E11",
        r"compiled",
    ),
    "gradient": (
        "run",
        """f = function(matrix[double] X) return (double y) { y = sum(rowDiffs(X)) }
        [y, g] = grad("f", matrix(1, 1, 4))
        print(toString(g, decimal=0))""",
        "-1 0 0 1",
        "",
    ),
}


@pytest.mark.parametrize("path", _PATHS)
def test_the_expansion_is_fast_on_every_path(run, path):
    command, script, printed, explained = _PATHS[path]
    outcome = run(f"dslc {command} main.dml", script)
    assert outcome.stdout.startswith(printed)
    assert re.search(explained, outcome.stdout + outcome.stderr), outcome.stdout + outcome.stderr
